"""Everything that decides a run's result, apart from its data and backend."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveInt

from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.values import Value

OWN_MODEL = "own"  # stands for a network that the user's function builds
FQN_MODELS = ("fqn", "fcn")
NARROW_FIELDS = {"case_qpu_seconds", "circuits"}
BLOCK_FIELDS = {"dim", "depth", "embed_kernel", "embed_stride", "kernel_size", "groups"}  # robust and paper
FQN_FIELDS = {"recipe", *NARROW_FIELDS, *BLOCK_FIELDS}
BACKBONE_FIELDS = {"every", "unit"}


class Settings(Value):
    """Each field is an argument of `quanvo.train` and an option of `quanvo train`.

    Settings know which of their fields were given, and `a | b` lets those given in `b` override `a`. What a
    user leaves out comes from `defaults.choose_settings`, and only failing that from here.
    """

    model: str = Field(
        "fqn", description="fqn, fcn (the same with Conv1d), a backbone such as resnet18, or FILE.py:FUNCTION"
    )
    recipe: Literal["narrow", "robust", "paper"] = Field(
        "narrow", description="FQN's recipe: narrow, or robust if one of that recipe's sizes is given"
    )
    case_qpu_seconds: float | None = Field(
        None, gt=0, description="Sizes the narrow network and its shots for this cost a case on Fez; 0.5"
    )
    circuits: tuple[PositiveInt, ...] | None = Field(
        None,
        min_length=6,
        max_length=6,
        description="The narrow network's groups,bins,patches,shots,head_groups,head_shots",
    )
    preset: str | None = Field(None, description="Take a paper's settings for this data set")
    dim: int = Field(16, ge=1, le=4096, description="FQN's channels")
    depth: int = Field(4, ge=0, le=64, description="FQN's dilated blocks")
    embed_kernel: int = Field(9, ge=1, le=4096, description="The kernel of FQN's first layer")
    embed_stride: int = Field(1, ge=1, description="The stride of FQN's first layer")
    kernel_size: int = Field(3, ge=1, le=256, description="The kernel of FQN's blocks")
    groups: int = Field(1, ge=1, description="The circuits that each of FQN's layers runs side by side")
    every: int | None = Field(None, ge=1, description="Images: one in this many poolings is quantum")
    unit: Literal["window", "step"] = Field("window", description="What --every counts")

    epochs: int = Field(200, ge=1, description="Passes over the training cases")
    max_steps: int | None = Field(None, ge=0, description="Stop after this many batches")
    batch_size: int = Field(32, ge=2, description="The most cases in a batch")
    optimizer: Literal["adam", "sgd"] = Field("adam", description="The optimiser")
    learning_rate: float = Field(0.01, gt=0, description="The highest learning rate")
    angle_rate: float = Field(1, gt=0, description="The circuits' learning rate, as a share of the rest's")
    momentum: float = Field(0.9, ge=0, lt=1, description="SGD's momentum")
    weight_decay: float = Field(0, ge=0, description="On classical weights only")
    schedule: Literal["cosine", "plateau", "steps"] = Field(
        "cosine", description="How the learning rate falls"
    )
    decay: float = Field(0.1, gt=0, lt=1, description="The learning rate's factor at a plateau or milestone")
    milestones: tuple[int, ...] = Field((), description="The epochs at which schedule 'steps' decays")
    keep: Literal["last", "best"] = Field("last", description="The epoch to keep; best goes by validation")
    class_weights: bool = Field(False, description="Weigh each class's loss by its inverse frequency")
    label_smoothing: float = Field(0, ge=0, lt=1, description="Of the training loss")
    augment: bool = Field(False, description="Change each training case a little, at random")
    training_shots: int = Field(
        0, ge=0, description="Imitate this many shots or more while training exactly; 0 is off"
    )
    refit_cases: int = Field(
        0, ge=0, description="Refit BatchNorm on this many cases before scoring; 0 is off"
    )
    last_layers: int | None = Field(None, ge=1, description="Train from the N-th last quantum layer on")
    freeze_quantum: bool = Field(False, description="Leave the circuits' weights as they start")
    freeze_gains: Literal["none", "first", "all"] = Field(
        "none", description="The narrow network's layers whose gains and levels stay as they start"
    )

    device_training: Literal["adapt", "scratch", "steps"] = Field(
        "steps",
        description="On a device: adapt a simulated training to one measurement of each layer, train from "
        "scratch on such measurements, or send jobs in all steps",
    )
    measured_cases: int = Field(128, ge=2, description="The cases that adapt and scratch measure")
    measured_epochs: int = Field(20, ge=0, description="Each layer's passes over its measurement")
    layer_shots: int | None = Field(None, ge=1, description="What --shots auto gives every quantum layer")
    default_mitigation: Literal["none", "readout", "response"] | None = Field(
        None, description="What the model gets on a device when --mitigation is left out"
    )

    resplit: bool = Field(False, description="Merge TRAIN and TEST, and split them anew")
    test_share: float = Field(0.2, ge=0, lt=1, description="Held out where no test set is used")
    validation: float = Field(0, ge=0, lt=1, description="The share held out for validation")
    test_on_copies: bool = Field(False, description="Also score test cases that equal a training case")
    test_cases: int | None = Field(None, ge=1, description="Score on a seeded subset of this size")
    seed: int = Field(
        0, ge=0, lt=2**63, description="Decides the split, the weights and the noise; 0 by default"
    )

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
        return self.model in FQN_MODELS and self.recipe == "narrow"

    @property
    def measures_once(self) -> bool:
        return self.device_training != "steps"

    @property
    def has_circuits(self) -> bool:
        return self.model in ("fqn", OWN_MODEL) or self.every is not None

    @property
    def predicts_with_circuits(self) -> bool:
        return self.has_circuits and (self.unit == "window" or self.every == 1)

    def relevant(self) -> dict[str, Any]:
        """The settings without those of the other kind of model."""
        own = {"recipe", *(NARROW_FIELDS if self.is_narrow else BLOCK_FIELDS)}
        if self.model not in FQN_MODELS:
            own = set() if self.model == OWN_MODEL else BACKBONE_FIELDS
        idle = set() if self.measures_once else {"measured_cases", "measured_epochs"}
        return self.model_dump(exclude=idle | (FQN_FIELDS | BACKBONE_FIELDS) - own)
