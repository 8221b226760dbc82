"""What the classifiers share."""

from abc import ABCMeta, abstractmethod
from typing import Any

from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from classifiers._utils import Floats


class Classifier(ClassifierMixin, BaseEstimator, metaclass=ABCMeta):
    @abstractmethod
    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like
            Rows like those of `fit`.

        Returns
        -------
        ndarray of shape (n, K)
            Probabilities, in the order of `classes_`.
        """

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable label of each row.

        Parameters
        ----------
        X : array-like
            Rows like those of `fit`.

        Returns
        -------
        ndarray of shape (n,)
            Labels from `classes_`.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
