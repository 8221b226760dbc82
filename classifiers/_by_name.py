"""Classifiers by name, set up as in the two papers."""

from typing import Any

from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier

import classifiers
from classifiers._cnn._recipes import IMAGENET_NETWORKS, RECIPES

OWN = {"adaboost": "AdaBoost", "xgboost": "XGBoost", "mondrian-forest": "MondrianForest"}
SCIKIT_LEARN = {"random-forest": RandomForestClassifier, "mlp": MLPClassifier}
NAMES = (*OWN, *SCIKIT_LEARN, *IMAGENET_NETWORKS, *RECIPES)


def make_classifier(name: str, **options: Any) -> Any:
    """Create a classifier by name. Whatever is random is seeded unless `options` say otherwise.

    Parameters
    ----------
    name : str
        One of `NAMES`, or any timm network as "timm/NAME".
    **options
        Arguments of its constructor.

    Returns
    -------
    estimator
        A new, unfitted classifier.
    """
    if name in OWN:
        return getattr(classifiers, OWN[name])(**options)
    if name in SCIKIT_LEARN:
        return SCIKIT_LEARN[name](**{"random_state": 0, **options})
    if name in RECIPES:
        return classifiers.TrainedCNN(name, **options)
    if name in IMAGENET_NETWORKS or name.startswith("timm/"):
        return classifiers.PretrainedCNN(name, **options)
    raise ValueError(f"There is no classifier {name!r}. Choose timm/NAME or {', '.join(NAMES)}.")
