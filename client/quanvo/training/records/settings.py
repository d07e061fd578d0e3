"""Everything that decides a run's result, apart from its data and backend."""

from typing import Any, Literal, Self

from pydantic import PositiveInt

from quanvo_circuits.contract.documenting import option
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.values import Value

OWN_MODEL = "own"  # stands for a network that the user's function builds
FQN_MODELS = ("fqn", "fcn")
NARROW_FIELDS = {"case_qpu_seconds", "circuits"}
BLOCK_FIELDS = {"dim", "depth", "embed_kernel", "embed_stride", "kernel_size", "groups"}  # robust and paper
FQN_FIELDS = {"recipe", *NARROW_FIELDS, *BLOCK_FIELDS}
BACKBONE_FIELDS = {"every", "unit"}


class Settings(Value):
    """The settings of a training run. Each is an argument of `quanvo.train` and an option of `quanvo train`.

    A setting that is left out is chosen to suit the data and the backend, as its description says. The value
    on the field is only the last resort. In `a | b`, the settings that were given in `b` override `a`.

    Examples:
        >>> (Settings(epochs=5, seed=1) | Settings(epochs=9)).model_dump(exclude_unset=True)
        {'epochs': 9, 'seed': 1}
    """

    model: str = option(
        "fqn",
        "The network: fqn, its classical twin fcn, a backbone for images such as resnet18, or "
        "FILE.py:FUNCTION for a function that builds your own.",
        "fqn for series, and resnet18 for images",
        examples=["fqn", "fcn", "resnet18", "network.py:build"],
    )
    recipe: Literal["narrow", "robust", "paper"] = option(
        "narrow",
        "The design of fqn and fcn. narrow is accurate and cheap on a QPU, robust is deeper and wider, "
        "and paper is the published network.",
        "narrow, or robust if one of its sizes, a preset or training_shots is given",
    )
    case_qpu_seconds: float | None = option(
        None,
        "Size the narrow network and its shots so that a case costs this many QPU seconds on IBM's Fez.",
        "0.5, or less under a small cap",
        gt=0,
    )
    circuits: tuple[PositiveInt, ...] | None = option(
        None,
        "Size the narrow network by hand, as groups,bins,patches,shots,head_groups,head_shots.",
        "from case_qpu_seconds",
        min_length=6,
        max_length=6,
    )
    preset: str | None = option(
        None,
        "Take the papers' settings for the data set of this name.",
        "the data's own name, for the paper recipe and for backbones",
        examples=["ItalyPowerDemand", "cifar10"],
    )
    dim: int = option(
        16,
        "The channels of each block.",
        "32, or 4 on a costly backend (aer, a device, noisy gates or the literal plan)",
        ge=1,
        le=4096,
    )
    depth: int = option(
        4,
        "The number of dilated blocks.",
        "4 if the series is long enough, or 1 on a costly backend",
        ge=0,
        le=64,
    )
    embed_kernel: int = option(
        9,
        "The kernel size of the first layer.",
        "about three strides, or one on a costly backend",
        ge=1,
        le=4096,
    )
    embed_stride: int = option(
        1, "The stride of the first layer.", "one that leaves about 64 steps, or 6 on a costly backend", ge=1
    )
    kernel_size: int = option(
        3, "The kernel size of the blocks.", "3, or 2 on a costly backend", ge=1, le=256
    )
    groups: int = option(
        1,
        "The narrower circuits that each layer runs side by side.",
        "up to 4, or 1 on a costly backend",
        ge=1,
    )
    every: int | None = option(
        None,
        "Make one in this many of a backbone's max poolings quantum.",
        "none, which keeps max pooling",
        ge=1,
    )
    unit: Literal["window", "step"] = option(
        "window", "What every counts: the windows of a sample, or training steps."
    )

    epochs: int = option(
        200,
        "The passes over the training cases.",
        "suits the data's size and the backend's cost; 5 in fine-tuning",
        ge=1,
    )
    max_steps: int | None = option(None, "Stop training after this many batches.", "no limit", ge=0)
    batch_size: int = option(
        32,
        "The most cases in a batch.",
        "32; about 16 on a costly backend, and 128 for a backbone on many images",
        ge=2,
    )
    optimizer: Literal["adam", "sgd"] = option(
        "adam", "The optimiser.", "adam, or sgd with a preset for images"
    )
    learning_rate: float = option(
        0.01,
        "The highest learning rate of the schedule.",
        "0.1 for narrow, 0.05 for robust, 0.01 for paper or your own network, and 0.001 for a backbone; "
        "doubled for narrow and robust on a costly backend, and a fifth of the saved one in fine-tuning",
        gt=0,
    )
    angle_rate: float = option(
        1,
        "The learning rate of the circuits' angles, as a share of learning_rate.",
        "0.3 for narrow and robust (0.5 for robust on a costly backend), and otherwise 1",
        gt=0,
    )
    momentum: float = option(0.9, "The momentum of sgd.", ge=0, lt=1)
    weight_decay: float = option(
        0, "The weight decay, which spares the circuits' angles.", "0, or the preset's", ge=0
    )
    schedule: Literal["cosine", "plateau", "steps"] = option(
        "cosine",
        "How the learning rate falls: along a cosine, at each plateau of the loss, or in steps at the "
        "milestones.",
        "cosine; plateau for paper, and steps with a preset for images",
    )
    decay: float = option(
        0.1,
        "The factor on the learning rate at a plateau or milestone.",
        "0.1, or the preset's; 0.85 for paper",
        gt=0,
        lt=1,
    )
    milestones: tuple[int, ...] = option(
        (), "The epochs at which the schedule steps lowers the learning rate.", "none, or the preset's"
    )
    keep: Literal["last", "best"] = option(
        "last",
        "The epoch whose weights are saved: the last, or the best in validation.",
        "last, or best for paper",
    )
    class_weights: bool = option(
        False, "Weigh each class's loss by its inverse frequency.", "off, or on for paper"
    )
    label_smoothing: float = option(
        0,
        "The label smoothing of the training loss.",
        "0.1 for narrow and full-sized robust, and otherwise 0",
        ge=0,
        lt=1,
    )
    augment: bool = option(
        False,
        "Shift or distort each training case a little, at random.",
        "on for narrow, full-sized robust and backbones, unless the cases are very small",
    )
    training_shots: int = option(
        0,
        "Imitate the noise of this many shots or more while training on an exact backend; 0 turns it off. "
        "The narrow network imitates its own shots.",
        "100 for robust (300 on a costly backend), and otherwise 0",
        ge=0,
    )
    refit_cases: int = option(
        0,
        "Refit BatchNorm's statistics on this many training cases before scoring; 0 turns it off.",
        "256, or fewer on a costly backend; 0 for paper and backbones",
        ge=0,
    )
    last_layers: int | None = option(
        None,
        "Train only from the N-th last quantum layer on, which saves the earlier layers' gradient jobs.",
        "all layers",
        ge=1,
    )
    freeze_quantum: bool = option(False, "Leave the circuits' angles as they start.")
    freeze_gains: Literal["none", "first", "all"] = option(
        "none",
        "The narrow network's layers whose input gains and levels stay as they start.",
        "none, or first where every gradient takes circuits",
    )

    device_training: Literal["adapt", "scratch", "steps"] = option(
        "steps",
        "How a device takes part in training. adapt trains on a simulator and adapts to one measurement "
        "of each layer; scratch trains on such measurements alone; steps sends jobs in every step.",
        "adapt on a QPU and for narrow on fast:DEVICE; steps elsewhere, and with init, max_steps, "
        "last_layers, a gradient option or the literal plan",
    )
    measured_cases: int = option(
        128,
        "The most cases that adapt or scratch measures.",
        "128; for scratch all, as far as the cap allows",
        ge=2,
    )
    measured_epochs: int = option(
        20, "The passes over each layer's measurement.", "20, or 200 for scratch", ge=0
    )
    layer_shots: int | None = option(
        None,
        "The shots that a backend with shots auto gives every quantum layer.",
        "those that each layer was trained for",
        ge=1,
    )
    default_mitigation: Literal["none", "readout", "response"] | None = option(
        None,
        "The mitigation that the saved model gets on a device whose backend names none.",
        "response, unless it was trained on a device without it",
    )

    resplit: bool = option(
        False, "Merge the data's training and test parts, and split them anew.", "off, or on for paper"
    )
    test_share: float = option(
        0.2,
        "The share of the cases that is held out for the test, if there is no test part or with resplit.",
        ge=0,
        lt=1,
    )
    validation: float = option(
        0,
        "The share of the training cases that is held out for validation.",
        "0.1 for a large data set and 0 for a small one; 0.2 where the best epoch is kept",
        ge=0,
        lt=1,
    )
    test_on_copies: bool = option(
        False, "Also score test cases that equal a training case.", "off, or on for paper"
    )
    test_cases: int | None = option(
        None, "Score on a seeded subset of this many test cases.", "all, as far as a cap allows", ge=1
    )
    seed: int = option(0, "Decides the split, the first weights and the noise.", ge=0, lt=2**63)

    @classmethod
    def given(cls, **values: object) -> Self:
        """Validate a user's arguments, in which None stands for one that is left out."""
        return cls.parse({name: value for name, value in values.items() if value is not None})

    def __or__(self, other: "Settings") -> Self:
        return self.replace(**{name: getattr(other, name) for name in other.model_fields_set})

    def refuse_changes(self, saved: "Settings", fields: set[str], reason: str) -> None:
        """Raise if one of `fields` is given, and differs from that of the `saved` run being fine-tuned."""
        for field in sorted(fields & self.model_fields_set):
            if (now := getattr(self, field)) != (then := getattr(saved, field)):
                problem = f"the saved run has {then!r}, got {now!r}"
                raise InvalidRequest(field, problem, f"Fine-tuning {reason}; leave this out.")

    @property
    def is_narrow(self) -> bool:
        """Whether the model is the narrow network or its classical twin."""
        return self.model in FQN_MODELS and self.recipe == "narrow"

    @property
    def measures_once(self) -> bool:
        """Whether a device measures each layer once, and does not run every step."""
        return self.device_training != "steps"

    @property
    def has_circuits(self) -> bool:
        """Whether the model may have quantum layers."""
        return self.model in ("fqn", OWN_MODEL) or self.every is not None

    @property
    def predicts_with_circuits(self) -> bool:
        """Whether circuits also run in evaluation, which those of `unit="step"` usually do not."""
        return self.has_circuits and (self.unit == "window" or self.every == 1)

    def relevant(self) -> dict[str, Any]:
        """The settings without those of the other kind of model."""
        own = {"recipe", *(NARROW_FIELDS if self.is_narrow else BLOCK_FIELDS)}
        if self.model not in FQN_MODELS:
            own = set() if self.model == OWN_MODEL else BACKBONE_FIELDS
        idle = set() if self.measures_once else {"measured_cases", "measured_epochs"}
        return self.model_dump(exclude=idle | (FQN_FIELDS | BACKBONE_FIELDS) - own)
