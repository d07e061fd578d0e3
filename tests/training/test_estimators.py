import numpy as np
import pytest
from aeon.testing.estimator_checking import check_estimator
from sklearn.model_selection import GridSearchCV

import quanvo
from tests.training.conftest import waves


@pytest.mark.parametrize("estimator", [quanvo.FQNClassifier, quanvo.FQNRegressor])
def test_aeons_checks_pass(estimator):
    results = check_estimator(estimator, raise_exceptions=True)
    assert set(results.values()) == {"PASSED"}


def test_scikit_learn_can_choose_a_setting():
    y = np.array([10, 2] * 15)
    classifier = quanvo.FQNClassifier(dim=4, depth=1, epochs=25, random_state=0)
    search = GridSearchCV(classifier, {"learning_rate": [1e-9, 0.05]}, cv=2, scoring="neg_log_loss").fit(
        waves(y), y
    )
    assert search.best_params_ == {"learning_rate": 0.05}
    assert search.best_estimator_.score(waves(y, seed=1), y) > 0.9


def test_the_fitted_model_has_the_users_labels():
    y = np.array([2, 1] * 6)
    classifier = quanvo.FQNClassifier(dim=4, depth=1, epochs=2, backend="fast").fit(waves(y), y)
    assert (
        classifier.to_model().predict(waves(y)).tolist() == classifier.predict(waves(y)).astype(str).tolist()
    )
