"""`draw_rows`: the rows whose labels say most about an estimate over all of them."""

import numpy as np
from numpy.typing import ArrayLike

from gpcal._audit.rows import confidence_of, have_labels, read_scores
from gpcal._audit.sampling import Ranking
from gpcal._data.arguments import check_count, check_flag, draw_seed
from gpcal._utils.types import Integers, RandomState


def draw_rows(
    scores: ArrayLike,
    n_rows: int,
    *,
    labels: ArrayLike | None = None,
    logits: bool = False,
    random_state: RandomState = 0,
) -> Integers:
    """Choose the rows to label for `gpcal.estimate`.

    They are spread evenly along the sorted scores, and more densely where those are in doubt.
    `estimate` recognises them, so there are no sampling probabilities to keep.

    Parameters
    ----------
    scores : array-like of shape (n, K), or (n,) for the positive class of two
        The scores of all rows, as for `estimate`.
    n_rows : int
        How many further rows to label.
    labels : array-like of shape (n,), optional
        The labels so far, with NaN or None where a row has none. The new rows fill the gaps that
        those leave.
    logits : bool
        Whether the scores are logits rather than probabilities.
    random_state : int, NumPy generator or None
        Seeds the draw.

    Returns
    -------
    ndarray of shape (n_rows,)
        The positions of the rows, in a random order.
    """
    checked = read_scores(scores, check_flag("logits", logits))
    has_label = have_labels(labels, len(checked))
    if check_count("n_rows", n_rows) > (n_free := int(np.sum(~has_label))):
        raise ValueError(f"Only {n_free:,} rows lack a label. Ask for at most that many.")
    rng = np.random.default_rng(draw_seed(random_state))
    return Ranking.of(confidence_of(checked)).draw(n_rows, has_label, rng)
