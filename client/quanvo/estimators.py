"""FQN as aeon estimators, which also work in scikit-learn's model selection."""

from typing import Any, ClassVar, Self

import numpy as np
import torch
from aeon.classification import BaseClassifier
from aeon.regression import BaseRegressor
from sklearn.utils import check_random_state

from quanvo._backend import Backend, as_backend
from quanvo.data import Dataset, as_cases
from quanvo.nn import set_backend
from quanvo.training.fitting.correction import corrected, correction_note
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.fitting.progress import stderr_console
from quanvo.training.planning import planned
from quanvo.training.preparing.study import prepare_run
from quanvo.training.records.settings import Settings
from quanvo.training.spending import Work
from quanvo_circuits.contract.arrays import Array

_TAGS = {
    "capability:multivariate": True,
    "capability:unequal_length": True,
    "capability:missing_values": True,
    "X_inner_type": ["np-list", "numpy3D"],
    "algorithm_type": "convolution",
}


class _FQNEstimator:
    def __init__(
        self,
        recipe: str | None = None,
        dim: int | None = None,
        depth: int | None = None,
        embed_kernel: int | None = None,
        embed_stride: int | None = None,
        kernel_size: int | None = None,
        groups: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        backend: Backend | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        case_qpu_seconds: float | None = None,
    ) -> None:
        self.recipe = recipe
        self.case_qpu_seconds = case_qpu_seconds
        self.dim = dim
        self.depth = depth
        self.embed_kernel = embed_kernel
        self.embed_stride = embed_stride
        self.kernel_size = kernel_size
        self.groups = groups
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.backend = backend
        self.random_state = random_state
        super().__init__()

    def _train(self, dataset: Dataset) -> None:
        given = self.get_params()  # type: ignore[attr-defined]
        backend = as_backend(given.pop("backend"))
        seed = int(check_random_state(given.pop("random_state")).randint(2**31))
        asked = Settings.given(**given, seed=seed, test_share=0, validation=0)
        study = planned(prepare_run(dataset, asked, backend), tested_later=True)
        if backend.options.on_qpu:  # a fit that stops half done would lose what it has paid for
            Work(study.device_backend, study.dry_run).check_budget()
        model = study.fitted()
        for line in correction_note(backend, corrected(backend, model.settings)):
            stderr_console(True).print(line)
        self.settings_, self.preparation_ = model.settings, model.preparation
        self.weights_ = {name: tensor.numpy() for name, tensor in model.network.state_dict().items()}

    def to_model(self) -> TrainedModel:
        """The fitted model, on this estimator's backend."""
        model = TrainedModel(self.settings_, self.preparation_)
        model.network.load_state_dict({name: torch.tensor(array) for name, array in self.weights_.items()})
        set_backend(model.network, corrected(as_backend(self.backend), model.settings))
        return model

    @classmethod
    def _get_test_params(cls, parameter_set: str = "default") -> dict[str, Any]:
        return {"dim": 4, "depth": 1, "epochs": 2}


class FQNClassifier(_FQNEstimator, BaseClassifier):
    """A classifier for aeon and scikit-learn that trains an FQN on all the cases given to `fit`.

    `X` has the shape (cases, channels, time), or is a list of (channels, time) arrays. The arguments are the
    settings of `quanvo.train` with the same names, and None leaves one to suit the data. `backend` is a
    `Backend` or its name, and `random_state` decides the seed.

    Examples:
        >>> import quanvo
        >>> x, y = quanvo.data.load_series("ItalyPowerDemand", split="train")
        >>> quanvo.FQNClassifier(epochs=2, random_state=0).fit(x, y).predict_proba(x).shape
        (67, 2)
    """

    _tags: ClassVar = _TAGS

    def _fit(self, X: Any, y: Array) -> Self:
        # Numbered names keep labels of any type apart, and in the order of `classes_`.
        names = np.arange(self.n_classes_).astype(str)
        cases = as_cases(X, names[np.searchsorted(self.classes_, y)])
        self._train(Dataset("", "series", "classification", tuple(names.tolist()), cases))
        self.preparation_ = self.preparation_.replace(classes=tuple(map(str, self.classes_)))
        return self

    def _predict_proba(self, X: Any) -> Array:
        return self.to_model().predict_proba(X)

    def _predict(self, X: Any) -> Array:
        return self.classes_[self._predict_proba(X).argmax(1)]


class FQNRegressor(_FQNEstimator, BaseRegressor):
    """A regressor for aeon and scikit-learn, with the arguments of `FQNClassifier`.

    Examples:
        >>> import numpy as np, quanvo
        >>> x = np.random.default_rng(0).normal(size=(20, 1, 24))
        >>> quanvo.FQNRegressor(epochs=2, random_state=0).fit(x, x.mean(axis=(1, 2))).predict(x).shape
        (20,)
    """

    _tags: ClassVar = _TAGS

    def _fit(self, X: Any, y: Array) -> Self:
        self._train(Dataset("", "series", "regression", (), as_cases(X, y.astype(np.float64))))
        return self

    def _predict(self, X: Any) -> Array:
        return self.to_model().predict(X)
