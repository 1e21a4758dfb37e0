"""The bases of classifiers and regressors, whose `score` is computed by fastml's metrics."""

from sklearn.base import ClassifierMixin, RegressorMixin

from fastml._core.estimator import Estimator
from fastml._core.types import Data
from fastml.metrics._classification import accuracy_score
from fastml.metrics._regression import r2_score


class Classifier(ClassifierMixin, Estimator):
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the share of rows whose labels are all predicted right."""
        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)


class Regressor(RegressorMixin, Estimator):
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R², the share of the variance of `y` that the predictions explain."""
        return r2_score(y, self.predict(X), sample_weight=sample_weight)
