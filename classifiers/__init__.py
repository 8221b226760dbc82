"""Models that produce scores, behind scikit-learn's interface. docs/classifiers.md lists them.

Each loads on first use, and says which extra it needs if that is missing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from classifiers._adaboost import AdaBoost
    from classifiers._by_name import NAMES, make_classifier
    from classifiers._cnn._images import imagenet_folder
    from classifiers._cnn._pretrained import PretrainedCNN
    from classifiers._cnn._trained import TrainedCNN
    from classifiers._mondrian._forest import MondrianForest
    from classifiers._scores import save_scores
    from classifiers._xgboost import XGBoost

__all__ = [
    "NAMES",
    "AdaBoost",
    "MondrianForest",
    "PretrainedCNN",
    "TrainedCNN",
    "XGBoost",
    "imagenet_folder",
    "make_classifier",
    "save_scores",
]
_HOMES = {
    "NAMES": "_by_name",
    "AdaBoost": "_adaboost",
    "MondrianForest": "_mondrian._forest",
    "PretrainedCNN": "_cnn._pretrained",
    "TrainedCNN": "_cnn._trained",
    "XGBoost": "_xgboost",
    "imagenet_folder": "_cnn._images",
    "make_classifier": "_by_name",
    "save_scores": "_scores",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'classifiers' has no attribute {name!r}")
    return getattr(import_module(f"classifiers.{_HOMES[name]}"), name)
