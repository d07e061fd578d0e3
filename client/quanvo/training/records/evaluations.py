"""A run's saved evaluations: each case's prediction, and where it came from."""

import contextlib
import functools
import hashlib
import importlib.metadata
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import filelock
from pydantic import ConfigDict

from quanvo.training.records.files import RunError, read_json, write_json
from quanvo.training.records.metrics import Scores
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.contract.values import Value

if TYPE_CHECKING:
    import pandas as pd

BEFORE_ADAPTING = "before adapting"  # the control that is an adapted model as it was trained
_LIBRARIES = ("quanvo", "torch", "numpy", "qiskit", "qiskit-aer", "qiskit-ibm-runtime")
_NO_EFFECT_ON_A_SCORE = {
    "input_gradient",
    "weight_gradient",
    "spsa_directions",
    "mode",
    "max_qpu_seconds",
    "seed",
}


class Evaluation(Value):
    """One model's result on some cases and one backend, as a file in the run's `evaluations` holds it.

    Attributes:
        created: When it was made.
        model: The digest of the run's weights.
        control: The control that was scored, or None for the run's own model.
        data: The name of the data, or None for the run's own test cases.
        backend: The backend's options.
        scores: The `test_*` keys of `Run.metrics`. Cases without labels have none.
        usage: This evaluation's jobs, circuits, shots and charged QPU seconds.
        jobs: On a device, each job's provenance: IBM's job ids, the calibration, the qubits and the charge.
        versions: Those of Quanvo and its main libraries.
        digests: For each case, a digest that identifies its values.
        predictions: For each case, its predicted class or target.
        truth: For each case, its label, if the data has labels.
        ids: For each case, its name in the file, if it has one.
        subjects: For each case, whom it was recorded from, if the file says so.
        outputs: On a QPU, the network's outputs for each case.
    """

    model_config = ConfigDict(extra="ignore", allow_inf_nan=True)  # a later release may add fields

    created: str
    model: str  # the digest of the run's weights
    control: str | None = None  # which control was scored; None for the run's own model
    data: str | None = None  # the name of the data; None for the run's own test cases
    backend: dict[str, Any]  # the fields of `BackendOptions`
    scores: dict[str, Any]  # empty for cases without labels
    usage: dict[str, int | float]  # of this evaluation alone; `qpu_seconds` is IBM's charge
    jobs: list[dict[str, Any]] = []  # noqa: RUF012  (on a device, each job's provenance)
    versions: dict[str, str]

    # A value for each case.
    digests: list[str]
    predictions: list[Any]
    truth: list[Any] | None = None
    ids: list[str] | None = None
    subjects: list[str] | None = None
    outputs: list[list[float]] | None = None  # the network's, kept where they were paid for

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read an evaluation's file."""
        return cls.parse(read_json(path), within=str(path))

    def write(self, path: Path) -> None:
        """Write the evaluation's file, whole or not at all."""
        write_json(path, self.model_dump(), indent=None, digest=True)

    @property
    def test_scores(self) -> Scores:
        """The `scores`, with the types of their keys."""
        return cast(Scores, self.scores)

    def table(self) -> "pd.DataFrame":
        """List each case's id, subject, true label and prediction, as far as the data had them."""
        import pandas as pd

        columns = {"id": self.ids, "subject": self.subjects, "truth": self.truth}
        known = {name: values for name, values in columns.items() if values}
        return pd.DataFrame(known | {"prediction": self.predictions})

    def __repr__(self) -> str:
        score = [
            f"{key}={self.scores[key]:.4g}" for key in ("test_accuracy", "test_rmse") if key in self.scores
        ]
        described = ", ".join(filter(None, [self.control, backend_label(self.backend)]))
        return f"Evaluation({', '.join([repr(described), f'cases={len(self.digests)}', *score])})"

    __str__ = __repr__


def scoring_options(backend: dict[str, Any]) -> dict[str, Any]:
    """Select the options that bear on a score and are off their defaults, so a new option changes nothing."""
    defaults = BackendOptions().model_dump(mode="json")
    chosen = {name: value for name, value in backend.items() if value != defaults.get(name)}
    return {name: value for name, value in chosen.items() if name not in _NO_EFFECT_ON_A_SCORE}


def is_exact(backend: dict[str, Any]) -> bool:
    """Whether these options give noiseless expectations: no shots, no added noise and no device."""
    return not (
        backend.get("shots") or backend.get("noise") or backend.get("target") or ":" in backend["name"]
    )


def backend_label(backend: dict[str, Any]) -> str:
    """Describe a backend's options in a few words, such as "ibm:ibm_fez, 1,000 shots"."""
    if is_exact(backend):
        return "exact"
    parts = [backend["name"]]
    for name, value in scoring_options(backend).items():
        if name == "shots":
            parts.append(f"{value:,} shots" if isinstance(value, int) else f"{value} shots")
        elif name == "most_shots":
            parts.append(f"at most {value:,}")
        elif name == "noise":
            parts += [_noise_label(noise) for noise in value]
        elif isinstance(value, dict):
            parts.append(f"{name} {_short_digest(value)[:6]}")
        elif name != "name":
            parts.append(name.replace("_", " ") + ("" if value is True else f" {value}"))
    return ", ".join(parts)


def _noise_label(noise: dict[str, Any]) -> str:
    if noise["channel"] == "model":
        return f"noise model {_short_digest(noise)[:6]}"
    numbers = "/".join(f"{value:g}" for value in noise.values() if isinstance(value, int | float))
    place = f" at {'+'.join(noise.get('gates') or ['gates'])}" if noise["at"] == "gates" else ""
    return f"{noise['channel'].replace('_', ' ')} {numbers}{place}"


def _short_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def evaluation_path(
    folder: Path, model: str, digests: list[str], options: BackendOptions, control: str | None = None
) -> Path:
    """Name the file after all that decides the predictions, so that the same work finds it again."""
    seed = options.seed if options.shots else None
    # Shots that a cap lowered must not hide the result from the same call.
    work = model, digests, scoring_options(options.model_dump(mode="json", exclude={"most_shots"})), seed
    return folder / "evaluations" / f"{control or options.name.replace(':', '-')}-{_short_digest(work)}.json"


def repeats_of(path: Path) -> tuple[list[Path], Path]:
    """List the files of one piece of work, oldest first, and name the file for its next repeat."""
    found, following = [], path
    while following.exists():
        found.append(following)
        following = path.with_stem(f"{path.stem}-{len(found) + 1}")
    return found, following


def saved_evaluations(folder: Path, model: str) -> list[Evaluation]:
    """Read the evaluations of the weights with the digest `model`, oldest first."""
    evaluations = map(Evaluation.read, folder.glob("evaluations/*.json"))
    return sorted((one for one in evaluations if one.model == model), key=lambda one: one.created)


@contextlib.contextmanager
def writing_results(folder: Path) -> Iterator[None]:
    """Take turns with other threads and processes that add evaluations to `folder` or renew its report."""
    try:
        lock = filelock.FileLock(folder / ".results.lock").acquire()
    except OSError as error:
        raise RunError(f"cannot write in {folder}: {error.strerror}") from error
    with lock:
        yield


@functools.cache
def versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in _LIBRARIES}
