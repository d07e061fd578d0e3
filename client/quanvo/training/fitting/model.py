"""A network with all that it needs to take raw data: normalisation, class names and target scale."""

import functools
import hashlib
import os
import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from quanvo.data import Cases, DataError, ReadOptions, as_cases, class_indices
from quanvo.data.arrays import as_images
from quanvo.models import FCN, FQN, NarrowFCN, NarrowFQN, NarrowSize
from quanvo.models.lengths import zero_past
from quanvo.training.fitting.optimizing import quantum_layers
from quanvo.training.fitting.own_module import Builder, as_builder, build_own, structure_digest, takes_lengths
from quanvo.training.fitting.randomness import DrawingFrom
from quanvo.training.records.files import RunError, read_json, read_tensors, write_json, write_tensors
from quanvo.training.records.folder import seed_folders
from quanvo.training.records.metrics import Scores
from quanvo.training.records.preparation import Preparation
from quanvo.training.records.settings import BLOCK_FIELDS, FQN_MODELS, OWN_MODEL, Settings
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.gates.seeds import derive_seed

_VALUES_PER_BATCH, _NARROW_VALUES_PER_BATCH = 2**18, 2**23


def _check_pixel_scale(x: Array, preparation: Preparation) -> None:
    usual, brightest = np.max(np.abs(preparation.mean) + preparation.std), float(x.max())
    too_bright = usual < 2 and brightest > 50 * usual and x.mean() > 3 * usual  # not just a few bright spots
    too_dark = usual > 10 and 0 < brightest <= 1 and x.dtype != np.uint8
    if too_bright or too_dark:
        raise DataError(
            f"the model was trained on pixels of about {usual:.2g}, and these reach {brightest:.3g}. "
            "Scale them as the training images were, and save them as .npz."
        )


def _build_network(settings: Settings, preparation: Preparation) -> nn.Module:
    channels, outputs = len(preparation.mean), len(preparation.classes) or 1
    if settings.model not in FQN_MODELS:
        from quanvo.models.vision import build_backbone

        return build_backbone(settings.model, outputs, channels, every=settings.every, unit=settings.unit)
    if settings.is_narrow and settings.circuits:
        narrow, size = NarrowFQN if settings.model == "fqn" else NarrowFCN, preparation.size or 1
        return narrow(channels, outputs, size, circuits=NarrowSize(*settings.circuits))
    network = FQN if settings.model == "fqn" else FCN
    try:
        return network(channels, outputs, **settings.model_dump(include={"recipe", *BLOCK_FIELDS}))
    except ValueError as error:  # a patch too large for a circuit
        raise RunError(str(error)) from error


def _with_device_defaults(settings: Settings, folder: Path) -> Settings:
    """Work out the shots and mitigation of a model from release 0.1, which only run.json recorded."""
    if settings.default_mitigation:
        return settings
    asked = read_json(folder / "run.json")["asked"] if (folder / "run.json").is_file() else {}
    learnt_a_bias = ":" in asked.get("backend", "") and "resilience_level" not in asked
    return settings.replace(
        layer_shots=asked.get("shots") or settings.training_shots or None,
        default_mitigation=asked.get("mitigation", "none") if learnt_a_bias else "response",
    )


class TrainedModel:
    """A trained network, with the normalisation and class names that let it take raw data.

    Get one from `Run.model` or `TrainedModel.load`.

    Attributes:
        network: The plain torch module. `quanvo.set_backend(model.network, backend)` moves it to a backend.
        settings: The `Settings` that it was trained with.

    Examples:
        >>> import numpy as np, quanvo
        >>> _ = quanvo.train("ItalyPowerDemand", "runs/power", epochs=2, controls=False)
        >>> quanvo.TrainedModel.load("runs/power").predict_proba(np.ones((3, 1, 24))).shape
        (3, 2)
    """

    def __init__(self, settings: Settings, preparation: Preparation, build: Builder | None = None) -> None:
        self.settings, self.preparation = settings, preparation
        seed = derive_seed(settings.seed, "weights")
        if (settings.model == OWN_MODEL) != bool(build):
            needed = "Pass the function that built it as model=, or as --model FILE.py:FUNCTION."
            problem = "this run's network is Quanvo's own" if build else "this run's network is your own"
            raise InvalidRequest("model", problem, "Leave this out." if build else needed)
        if build:
            self.network = build_own(build, preparation, seed)
        else:
            with DrawingFrom(torch.Generator(torch.get_default_device()).manual_seed(seed)):
                self.network = _build_network(settings, preparation).float().eval()
        for layer in quantum_layers(self.network).values():
            layer.shots = settings.layer_shots or layer.shots

    def __repr__(self) -> str:
        task = f"{len(self.classes)} classes" if self.classes else "regression"
        return f"TrainedModel({self.settings.model!r}, {self.preparation.kind}, {task})"

    @property
    def has_circuits(self) -> bool:
        """Whether the network has a quantum layer."""
        return bool(quantum_layers(self.network))

    @property
    def predicts_with_circuits(self) -> bool:
        """Whether circuits also run in evaluation, and not only in training."""
        return self.has_circuits and self.settings.predicts_with_circuits

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes, in the order of the outputs. Regression has none."""
        return self.preparation.classes

    @property
    def device(self) -> torch.device:
        """torch's device, on which the network's weights lie."""
        return next(self.network.parameters()).device

    def save(self, folder: Path) -> None:
        """Write model.safetensors and model.json, which suffice to predict, into `folder`."""
        write_tensors(folder / "model.safetensors", self.network.state_dict(), {})
        description = {"settings": self.settings.model_dump(), "preparation": self.preparation.model_dump()}
        structure = {"structure": structure_digest(self.network)} if self.settings.model == OWN_MODEL else {}
        write_json(folder / "model.json", description | structure, digest=True)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], model: object = None) -> Self:
        """Read a run's model. `model` is that of `quanvo.train`, if the network is the user's own."""
        folder, build = Path(folder), as_builder(model) or getattr(folder, "build", None)
        if seeds := seed_folders(folder):
            raise RunError(f"{folder} holds {len(seeds)} runs. Name one of them, such as {seeds[0]}.")
        if not (folder / "model.json").is_file():
            unfinished = (folder / "run.json").is_file()
            remedy = "Repeat its training command to finish it." if unfinished else "Name the --out of a run."
            raise RunError(f"{folder} holds no trained model. {remedy}")
        description = read_json(folder / "model.json")
        settings = _with_device_defaults(Settings.parse(description["settings"]), folder)
        loaded = cls(settings, Preparation.parse(description["preparation"]), build)
        try:
            loaded.network.load_state_dict(read_tensors(folder / "model.safetensors")[0])
        except RuntimeError as error:
            raise RunError(f"the weights in {folder} do not fit the network: {error}") from error
        if build and description["structure"] != structure_digest(loaded.network):
            warnings.warn(f"The network's layers differ from those that {folder} trained.", stacklevel=2)
        return loaded

    @staticmethod
    def digest(folder: str | os.PathLike[str]) -> str:
        """Hash the saved weights, so that work begun with them is never continued with others."""
        return hashlib.sha256(Path(folder, "model.safetensors").read_bytes()).hexdigest()[:12]

    def check_fits(self, cases: Cases) -> None:
        """Raise unless the cases have the kind and shape that the model takes."""
        preparation = self.preparation
        kind, lengths = "images" if cases.lengths is None else "series", np.asarray(cases.lengths)
        expected, found = (len(preparation.mean), preparation.kind), (cases.x.shape[1], kind)
        if found != expected:
            raise DataError("the model takes {}-channel {}, got {}-channel {}".format(*expected, *found))
        if kind == "images" and cases.x.shape[2:] != preparation.size:
            raise DataError(f"the model takes images of size {preparation.size}, got {cases.x.shape[2:]}")
        if kind == "images":
            _check_pixel_scale(np.asarray(cases.x), preparation)
        if (
            isinstance(self.network, FQN)
            and preparation.size
            and np.min(lengths) < self.network.geometry.shortest
        ):
            raise DataError(
                f"the model was trained on series of {preparation.size[0]} steps and needs at least "
                f"{self.network.geometry.shortest}, got {np.min(lengths)}"
            )

    def inputs(self, cases: Cases, rows: Array) -> tuple[Tensor, ...]:
        """Normalise these `rows` of the cases, and give them as the network's arguments."""
        x = cases.x[rows]
        by_channel = (-1,) + (1,) * (x.ndim - 2)
        x = (x - np.reshape(self.preparation.mean, by_channel)) / np.reshape(self.preparation.std, by_channel)
        batch = torch.from_numpy(x).to(self.device, torch.float32).nan_to_num_()
        if cases.lengths is None:
            return (batch,)
        if self.settings.is_narrow and np.ptp(lengths := cases.lengths[rows]) == 0:
            return (batch[..., : lengths[0]],)
        if not isinstance(self.network, FQN):
            steps = torch.from_numpy(cases.lengths[rows]).to(self.device)
            return (zero_past(steps, batch), steps) if self._takes_lengths else (zero_past(steps, batch),)
        lengths, shortest = np.asarray(cases.lengths)[rows], self.network.geometry.shortest
        if lengths.min() == lengths.max() >= shortest:
            return (batch[..., : lengths[0]],)
        # A series too short for the network goes on at its channel's mean, which is now 0.
        steps = torch.from_numpy(lengths).to(self.device)
        batch = zero_past(steps, batch)
        width = max(shortest, int(lengths.max()))
        return nn.functional.pad(batch, (0, width - batch.shape[-1])), steps.clamp(min=shortest)

    @functools.cached_property
    def _takes_lengths(self) -> bool:
        return takes_lengths(self.network)

    def forward(self, x: Tensor, *lengths: Tensor) -> Tensor:
        """Run the network on `inputs`, and give its outputs the shape (cases, classes), or (cases, 1)."""
        outputs, shape = self.network(x, *lengths), (len(x), len(self.classes) or 1)
        found = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        if found != shape and (self.classes or found != shape[:1]):
            problem = f"expected outputs of shape {shape} for inputs of shape {tuple(x.shape)}, got {found}"
            raise InvalidRequest("model", problem, "Return a logit for each class, or one target.")
        return outputs if found == shape else outputs[:, None]

    def truth(self, cases: Cases) -> list[Any] | None:
        """List the labels in the model's spelling, or the targets."""
        if cases.y is None:
            return None
        return (
            np.array(self.classes)[class_indices(cases.y, self.classes)] if self.classes else cases.y
        ).tolist()

    def targets(self, cases: Cases) -> Tensor:
        """Give each case's class number, or its standardised target, with shape (cases,)."""
        if self.classes:
            return torch.from_numpy(class_indices(cases.y, self.classes))
        return torch.from_numpy(
            (np.asarray(cases.y) - self.preparation.target_mean) / self.preparation.target_std
        ).float()

    def loss(self, outputs: Tensor, targets: Tensor, label_smoothing: float = 0) -> Tensor:
        """Compute the cross entropy with any class weights, or for regression the mean squared error."""
        if not self.classes:
            return nn.functional.mse_loss(outputs[:, 0], targets)
        weights = (
            outputs.new_tensor(self.preparation.class_weights) if self.preparation.class_weights else None
        )
        return nn.functional.cross_entropy(outputs, targets, weights, label_smoothing=label_smoothing)

    @torch.no_grad()
    def outputs(self, cases: Cases, least_batch: int = 1) -> Tensor:
        """Run the network on all the cases, in whichever mode it is in, and give its raw outputs."""
        self.check_fits(cases)
        batches = np.array_split(np.arange(len(cases)), self.batch_count(cases, least_batch))
        return torch.cat([self.forward(*self.inputs(cases, rows)).cpu() for rows in batches])

    def batch_count(self, cases: Cases, least_batch: int = 1) -> int:
        """Count the batches that `outputs` makes. Each takes a job for every quantum layer."""
        if isinstance(self.network, NarrowFQN):  # it holds little more than its patches
            values = max(cases.x.size, len(cases) * 8 * self.network.circuits.patch_count(self.network.axes))
            return min(-(-len(cases) // least_batch), -(-values // _NARROW_VALUES_PER_BATCH))
        return min(-(-len(cases) // least_batch), -(-cases.x.size // _VALUES_PER_BATCH))

    def decode(self, outputs: Tensor) -> Array:
        """Convert the network's outputs to class names, or to targets in their own unit."""
        if self.classes:
            return np.array(self.classes)[outputs.argmax(1).numpy()]
        return outputs[:, 0].double().numpy() * self.preparation.target_std + self.preparation.target_mean

    def _as_cases(self, x: Any) -> Cases:
        if isinstance(x, Cases):
            return x
        return as_images(np.asarray(x), ReadOptions()) if self.preparation.kind == "images" else as_cases(x)

    def predict(self, x: Any) -> Array:
        """Predict a class name or a target for each raw case in `x`.

        `x` is an array (cases, channels, time) or (cases, channels, height, width), or a list of series.
        """
        return self.decode(self.outputs(self._as_cases(x)))

    def predict_proba(self, x: Any) -> Array:
        """Give the probabilities (cases, classes) of the raw cases `x`, in the order of `classes`."""
        if not self.classes:
            raise RunError("a regression model has no class probabilities; use predict")
        return self.outputs(self._as_cases(x)).double().softmax(1).numpy()

    def score(self, cases: Cases, outputs: Tensor | None = None) -> Scores:
        """Score the network's `outputs` for labelled cases, and without them run it first."""
        targets = self.targets(cases)  # before the circuits run, since an unknown label is an error
        outputs = self.outputs(cases) if outputs is None else outputs
        from quanvo.training.fitting import (
            scores,  # scikit-learn is slow to import, and predicting does without
        )

        found: Scores = {"test_cases": len(cases), "test_loss": self.loss(outputs, targets).item()}
        if self.classes:
            return found | scores.classification_scores(targets.numpy(), outputs.numpy())
        return found | scores.regression_scores(np.asarray(cases.y), self.decode(outputs))
