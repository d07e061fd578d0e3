"""Settings that suit the data's size and the backend's cost."""

from quanvo._backend import Backend
from quanvo.data import Dataset
from quanvo.training.preparing.block_recipes import block_settings, geometry_of
from quanvo.training.preparing.data_size import training_cases, usual_length, validation_share
from quanvo.training.preparing.narrow_recipe import narrow_settings
from quanvo.training.records.settings import (
    BACKBONE_FIELDS,
    BLOCK_FIELDS,
    FQN_FIELDS,
    FQN_MODELS,
    NARROW_FIELDS,
    OWN_MODEL,
    Settings,
)
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions

_CHOOSING_ROBUST = {*BLOCK_FIELDS, "preset", "training_shots"}
_CHOOSING_STEPS = {"last_layers", "max_steps", "input_gradient", "weight_gradient"}
_BEST_EPOCH_VALIDATION = 0.2
_MEASURED_SHOTS, _STEP_SHOTS = 100, 1000  # for a network that names none
_SCRATCH_CASES, _SCRATCH_EPOCHS = 512, 200


def forward_only(backend: Backend) -> Backend:
    """Sample only the forward pass on `fast`, where sampled gradients cost a hundred times more."""
    options = backend.options
    if options.shots and "input_gradient" not in options.model_fields_set:
        return backend.with_options(input_gradient="ideal")
    return backend


def choose_settings(
    asked: Settings, dataset: Dataset, backend: BackendOptions, start: Settings | None = None
) -> Settings:
    """Fill in what `asked` leaves out. `start` belongs to a saved model that is being fine-tuned."""
    kind = _kind_of_network(asked, dataset) if start is None else start
    on_device = _device_training(asked, kind, dataset, backend, start is not None)
    wanted = asked | on_device | Settings(model=kind.model, recipe=kind.recipe)
    if start:
        chosen = _fine_tuning(asked, start)
    elif kind.model == OWN_MODEL:
        chosen = Settings(epochs=50, validation=validation_share(dataset), refit_cases=256)
    elif kind.is_narrow:
        chosen = narrow_settings(wanted, dataset, backend)
    elif kind.model in FQN_MODELS:
        chosen = block_settings(wanted, dataset, backend)
    else:
        chosen = _images(asked, dataset)
    if asked.keep == "best" and not chosen.validation:
        chosen |= Settings(validation=_BEST_EPOCH_VALIDATION)
    if backend.on_qpu and not on_device.measures_once:
        chosen |= Settings(validation=0, refit_cases=min(32, chosen.refit_cases))
    settings = chosen | on_device | wanted
    _refuse_idle_options(asked, settings, dataset, backend, start is not None)
    if settings.model in FQN_MODELS and not settings.is_narrow:
        geometry_of(settings).check(usual_length(dataset))
    return settings | _for_later_devices(settings, backend) | asked


def _kind_of_network(asked: Settings, dataset: Dataset) -> Settings:
    """Choose the model and the recipe, and refuse options that belong to others."""
    given, images = asked.model_fields_set, dataset.kind == "images"
    model = "resnet18" if images and not given & {"model", "recipe", *NARROW_FIELDS} else asked.model
    if model not in (*FQN_MODELS, OWN_MODEL) and not images:
        raise InvalidRequest("model", f"{model!r} is no model for series", "Series take fqn or fcn.")
    robust = model in FQN_MODELS and not images and "recipe" not in given and given & _CHOOSING_ROBUST
    kind = Settings(model=model, recipe="robust" if robust else asked.recipe)
    if kind.model == OWN_MODEL:
        foreign, owner = {"preset", *FQN_FIELDS, *BACKBONE_FIELDS}, "Quanvo's networks, not to your own"
    elif kind.model not in FQN_MODELS:
        foreign, owner = FQN_FIELDS, f"fqn and fcn, and the model for these images is {model}"
    elif given & BACKBONE_FIELDS:
        foreign, owner = BACKBONE_FIELDS, f"backbones for images, and the model is {model}"
    elif kind.is_narrow:
        foreign, owner = _CHOOSING_ROBUST, "the robust and paper recipes for series, and this one is narrow"
    elif images:
        raise InvalidRequest(
            "recipe", f"{kind.recipe!r} is for series, and the data are images", "Use narrow."
        )
    else:
        foreign, owner = NARROW_FIELDS, f"the narrow recipe, and this one is {kind.recipe}"
    if misplaced := sorted(foreign & given):
        raise InvalidRequest(misplaced[0], f"this applies to {owner}", "Leave it out.")
    return kind


def _device_training(
    asked: Settings, kind: Settings, dataset: Dataset, backend: BackendOptions, fine_tuning: bool
) -> Settings:
    """Choose between measuring each layer once and sending jobs in every step."""
    given = asked.model_fields_set | backend.model_fields_set
    in_steps = fine_tuning or given & _CHOOSING_STEPS or backend.plan == "literal"
    if "device_training" in given:
        mode = asked.device_training
    elif in_steps or not (kind | asked).predicts_with_circuits:
        mode = "steps"
    else:
        saves_much = backend.on_qpu or (backend.device and backend.provider == "fast" and kind.is_narrow)
        mode = "adapt" if saves_much else "steps"
    chosen = Settings(device_training=mode, measured_cases=Settings().measured_cases)
    if mode == "scratch":
        cases = max(_SCRATCH_CASES, training_cases(dataset, asked))
        return chosen | Settings(measured_cases=cases, measured_epochs=_SCRATCH_EPOCHS, freeze_gains="all")
    return chosen


def _for_later_devices(settings: Settings, backend: BackendOptions) -> Settings:
    """Note the shots that the model is trained for, and the mitigation under which it is."""
    shots = settings.layer_shots
    if not settings.is_narrow:
        shots = settings.training_shots or shots or (_MEASURED_SHOTS if settings.measures_once else None)
    if backend.shots == "auto" and not settings.is_narrow:
        shots = shots or _STEP_SHOTS
    if isinstance(backend.shots, int) and not (settings.is_narrow and settings.measures_once):
        shots = backend.shots
    keeps_probes = settings.measures_once or (settings.is_narrow and not backend.on_qpu)
    mitigation = settings.default_mitigation if backend.device else "response"
    if backend.device and "mitigation" in backend.model_fields_set:
        mitigation = backend.mitigation
    elif backend.device and not (keeps_probes or backend.resilience_level):
        # Its norms learn the chip's bias in every step, so probes in every job would only add to the cost.
        mitigation = "none" if mitigation in (None, "response") else mitigation
    return Settings(layer_shots=shots, default_mitigation=mitigation or "response")


def _refuse_idle_options(
    asked: Settings, settings: Settings, data: Dataset, backend: BackendOptions, fine_tuning: bool
) -> None:
    measured_only = settings.device_training == "scratch" or (settings.measures_once and fine_tuning)
    needs = (
        (["unit"], "every", settings.every is not None),
        (["momentum"], "optimizer 'sgd'", settings.optimizer == "sgd"),
        (["milestones"], "schedule 'steps'", settings.schedule == "steps"),
        (["decay"], "schedule 'steps' or 'plateau'", settings.schedule != "cosine"),
        (["angle_rate", "freeze_quantum", "training_shots"], "a quantum layer", settings.has_circuits),
        (["angle_rate"], "angles that learn", not settings.freeze_quantum),
        (["training_shots"], "an exact backend", not backend.shots or settings.measures_once),
        (
            ["measured_cases", "measured_epochs"],
            "device_training 'adapt' or 'scratch'",
            settings.measures_once,
        ),
        (["epochs", "max_steps"], "training in steps; use measured_epochs", not measured_only),
        (
            ["optimizer", "learning_rate", "angle_rate", "weight_decay"],
            "training in steps",
            not measured_only,
        ),
        (["schedule"], "training in steps", not measured_only),
        (["keep"], "training in steps", not measured_only or asked.keep == "last"),
        (["layer_shots", "default_mitigation"], "a quantum layer", settings.has_circuits),
        (["class_weights", "label_smoothing"], "classes", data.classes),
        (["test_share"], "resplit, since the data have a test part", settings.resplit or not data.test),
    )
    if asked.freeze_gains != "none" and not (settings.is_narrow and settings.has_circuits):
        raise InvalidRequest("freeze_gains", "only the narrow network's circuits have gains", "Leave it out.")
    if settings.measures_once and not (
        settings.predicts_with_circuits and (backend.device or backend.shots or backend.noise)
    ):
        problem = (
            "there is nothing to measure without a quantum layer that predicts, and a device, shots or noise"
        )
        raise InvalidRequest("device_training", problem, "Leave it out.")
    for fields, other, met in needs:
        for field in fields:
            if not met and field in asked.model_fields_set and getattr(asked, field):
                raise InvalidRequest(field, f"this has no effect without {other}", "Leave it out.")


def _fine_tuning(asked: Settings, start: Settings) -> Settings:
    asked.refuse_changes(start, {"model", "preset", *FQN_FIELDS, *BACKBONE_FIELDS}, "keeps the network")
    of_that_run = {"max_steps", "last_layers", "freeze_quantum", "measured_epochs", "test_cases", "seed"}
    inherited = start.model_dump(exclude=of_that_run)
    return Settings(**inherited) | Settings(
        epochs=5, learning_rate=start.learning_rate / 5, schedule="cosine"
    )


def _images(asked: Settings, dataset: Dataset) -> Settings:
    from quanvo.models.vision import vision_preset

    chosen, name = Settings(model="resnet18", augment=min(dataset.train.x.shape[2:]) >= 32), asked.preset
    if preset := vision_preset(name or dataset.name):
        fields = ("epochs", "batch_size", "learning_rate", "momentum", "weight_decay", "milestones")
        chosen |= Settings(preset=name or dataset.name, optimizer="sgd", schedule="steps", decay=preset.gamma)
        return chosen.replace(**{field: getattr(preset, field) for field in fields})
    if name:
        raise InvalidRequest("preset", f"unknown preset {name!r}", "Images have cifar10 and cifar100.")
    batch_size, validation = 128 if len(dataset.train) >= 2000 else 32, validation_share(dataset)
    return chosen | Settings(epochs=20, batch_size=batch_size, learning_rate=0.001, validation=validation)
