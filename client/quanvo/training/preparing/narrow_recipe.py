"""The settings of the `narrow` recipe: one rule for all series and images."""

import math

from quanvo.data import Dataset
from quanvo.models.narrow_size import CASE_QPU_SECONDS, NarrowSize
from quanvo.training.preparing.data_size import training_cases, usual_length, validation_share
from quanvo.training.records.settings import Settings
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions

_BATCH_SIZE, _FRUGAL_BATCH_SIZE = 32, 16
_FRUGAL = NarrowSize(groups=12, bins=4, patches=3, shots=256, head_groups=16, head_shots=256)
_MOST_WEIGHTED = 50  # so few cases say little about how common each class is
_STEPWISE_CASE_QPU_SECONDS = 0.35  # in steps on a QPU, each case is paid for again in every epoch
_LEAST_WARPED = 10  # in a shorter series, every step has a meaning of its own
_CASES_IN_A_CAP, _LEAST_CASE_QPU_SECONDS = 190, 0.1  # 150 or so are measured or tested, within the margin


def narrow_settings(asked: Settings, dataset: Dataset, backend: BackendOptions) -> Settings:
    """Choose the circuits and the training of a narrow network."""
    if asked.circuits and asked.case_qpu_seconds:
        raise InvalidRequest("circuits", "case_qpu_seconds would choose these", "Give one of the two.")
    channels, cases = dataset.train.x.shape[1], training_cases(dataset, asked)
    size = dataset.train.x.shape[2:] if dataset.kind == "images" else (usual_length(dataset),)
    # There every gradient takes shifted circuits that cost real time or money.
    frugal = not asked.measures_once and (backend.provider != "fast" or backend.plan == "literal")
    batch_size = _FRUGAL_BATCH_SIZE if frugal else _BATCH_SIZE
    batches = math.ceil(cases / (asked.batch_size if "batch_size" in asked.model_fields_set else batch_size))
    chosen = Settings(
        recipe="narrow",
        batch_size=batch_size,
        epochs=math.ceil(_steps(cases, frugal) / batches),
        learning_rate=0.2 if frugal else 0.1,
        angle_rate=0.3,
        freeze_gains="first" if frugal and asked.model == "fqn" else "none",
        label_smoothing=0.1,
        class_weights=bool(dataset.classes) and cases <= _MOST_WEIGHTED,
        augment=min(size) >= _LEAST_WARPED,
        refit_cases=64 if frugal else 256,
        validation=validation_share(dataset, least_cases=5000),
    )
    if asked.circuits:
        return chosen
    # Where the shots are meant for a QPU's bill, the network gets as many circuits as they leave room for.
    billed = backend.on_qpu or (backend.device and not asked.measures_once)
    shots = backend.shots if billed and isinstance(backend.shots, int) else None
    if frugal and not (asked.case_qpu_seconds or shots):
        bins, patches = min(_FRUGAL.bins // len(size), *size), 3 if len(size) == 1 else 2
        return chosen.replace(circuits=tuple(_FRUGAL._replace(bins=bins, patches=patches)))
    least = NarrowSize.smallest(size, shots).case_qpu_seconds(len(size))
    usual = _STEPWISE_CASE_QPU_SECONDS if shots and not asked.measures_once else _affordable(backend)
    seconds = asked.case_qpu_seconds or max(least, usual)
    circuits = NarrowSize.fitting(channels, size, seconds, shots)
    return chosen.replace(case_qpu_seconds=seconds, circuits=tuple(circuits))


def _steps(cases: int, frugal: bool) -> float:
    """Choose the length of the training. A larger set gets more steps, but fewer epochs."""
    root = math.sqrt(cases)
    return 10 * root if frugal else max(60 * root, min(35 * cases ** (2 / 3), 5000))


def _affordable(backend: BackendOptions) -> float:
    """Lower the default cost of a case where the cap would leave too few cases for a score worth having."""
    cap = backend.max_qpu_seconds if backend.on_qpu and backend.max_qpu_seconds else math.inf
    return round(max(_LEAST_CASE_QPU_SECONDS, min(CASE_QPU_SECONDS, cap / _CASES_IN_A_CAP)), 2)
