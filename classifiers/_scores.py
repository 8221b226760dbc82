"""Scores in the .npz layout that `gpcal compare` reads."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpcal._utils.files import PathLike, write_atomically
from gpcal._validation.labels import check_labels


def save_scores(path: PathLike, classifier: Any, X: Any, y: ArrayLike, **others: Any) -> None:
    """Score held-out rows with a fitted classifier, and save `scores`, `labels` and `kind`.

    Networks give logits and the rest probabilities. Labels become column indices. `others` are
    further arrays to save.
    """
    logits = hasattr(classifier, "predict_logits")
    scores = classifier.predict_logits(X) if logits else classifier.predict_proba(X)
    labels, _ = check_labels(y, scores.shape, classes=classifier.classes_)
    kind = "logits" if logits else "probabilities"
    with write_atomically(path) as file:
        np.savez_compressed(file, scores=scores, labels=labels, kind=kind, **others)
