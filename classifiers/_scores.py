"""Scores in the .npz layout that `gpcal compare` reads."""

import os
from typing import Any

import numpy as np
from boltons.fileutils import atomic_save
from numpy.typing import ArrayLike

from classifiers._utils import PathLike
from gpcal import encode_labels


def save_scores(path: PathLike, classifier: Any, X: Any, y: ArrayLike, **others: Any) -> None:
    """Score held-out rows with a fitted classifier, and save `scores`, `labels` and `kind`.

    Networks give logits and the rest probabilities. Labels become column indices.

    Parameters
    ----------
    path : str or path
        The .npz file.
    classifier : fitted estimator
        Any with `predict_logits` or `predict_proba`.
    X : array-like
        The held-out rows.
    y : array-like of shape (n,)
        The true labels.
    **others
        Further arrays to save.
    """
    logits = hasattr(classifier, "predict_logits")
    scores = classifier.predict_logits(X) if logits else classifier.predict_proba(X)
    labels = encode_labels(y, classifier.classes_)
    if len(labels) != len(scores):
        raise ValueError(f"X has {len(scores)} rows but y has {len(labels)}. Pass one label each.")
    kind = "logits" if logits else "probabilities"
    with atomic_save(os.path.realpath(path), overwrite_part=True) as file:
        np.savez_compressed(file, scores=scores, labels=labels, kind=kind, **others)
