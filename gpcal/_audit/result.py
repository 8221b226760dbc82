"""`Estimate`: what an audit has found, and how many labels would narrow it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from gpcal._audit.estimators import Finding
from gpcal._data.arguments import check_level, preview
from gpcal._data.cells import level_finder, level_text
from gpcal._utils.pickles import PlainPickleMixin
from gpcal._utils.types import Floats, Label
from gpcal.metrics._resampling import Interval

if TYPE_CHECKING:
    import pandas as pd

ASSUMPTIONS = {
    "random": "It takes the labelled rows for a random sample.",
    "drawn": "It takes the labelled rows for those that gpcal drew.",
    "score": "It takes the labelled rows to have been chosen by their scores.",
    "label": "It takes the labelled rows to have been chosen by their labels.",
    "none": "No row has a label, so it only repeats what the scores claim.",
}


@dataclass(frozen=True, eq=False)
class Estimate(PlainPickleMixin):
    """What `estimate` returns. Printing it gives the answer in a few sentences.

    Attributes
    ----------
    estimate, low, high : float
        The quantity over all the rows, and the ends of its interval.
    level : float
        The probability that the interval holds.
    quantity : str
        What was estimated, in words.
    n_rows, n_labels : int
    chosen_by : {"random", "drawn", "score", "label", "none"}
        How it took the labelled rows to have been chosen.
    unlabelled_ranges : list of (float, float)
        The ranges of the scores that lack labels, and may hold anything.
    by_subgroup : DataFrame or None
        For each `level`: its `n_rows`, `n_labels`, `estimate`, `low` and `high`, and whether it
        `is_assumed` to be calibrated like the others because it has no label.
    """

    estimate: float
    low: float
    high: float
    level: float
    quantity: str
    n_rows: int
    n_labels: int
    chosen_by: str
    unlabelled_ranges: list[tuple[float, float]]
    by_subgroup: "pd.DataFrame | None"
    _forecast: tuple[Floats, Floats] = field(repr=False)
    _influences: list[Floats] = field(repr=False)  # of each level

    def labels_needed(self, margin: float) -> int:
        """How many labels in all would bring the interval down to a margin.

        It assumes that further rows come at random if these did, and else from `active.draw_rows`.

        Parameters
        ----------
        margin : float
            Half of the interval's width, such as 0.02.

        Returns
        -------
        int
            The number of labels, those so far included.
        """
        allowed = (check_level(margin, "margin") / ndtri((1 + self.level) / 2)) ** 2
        if self.high - self.low <= 2 * margin:
            return self.n_labels
        sizes, variances = self._forecast
        needed = np.exp(np.interp(-np.log(allowed), -np.log(variances + 1e-300), np.log(sizes)))
        return int(np.clip(np.ceil(needed), min(self.n_labels + 1, self.n_rows), self.n_rows))

    def difference(self, first: Label, second: Label) -> Interval:
        """Compare two levels of the subgroups.

        Parameters
        ----------
        first, second : label
            The levels.

        Returns
        -------
        Interval
            The first one's `estimate` less the second's, with the ends `low` and `high`.
        """
        if self.by_subgroup is None:
            raise ValueError("There are no levels to compare. Pass subgroups= to estimate.")
        levels, pair = self.by_subgroup["level"].tolist(), []
        for name in (first, second):
            if (place := level_finder(levels)(level_text(name))) == len(levels):
                raise ValueError(f"{name!r} is no level. Choose from {preview(np.array(levels))}.")
            ends = self.by_subgroup[["estimate", "low", "high"]].to_numpy()[place].tolist()
            pair.append(Finding(ends[0], ends[1], ends[2], self._influences[place]))
        a, b = pair
        norms = np.linalg.norm(a.influence) * np.linalg.norm(b.influence)
        correlation = float(a.influence @ b.influence / (norms + 1e-300))  # through shared groups

        def joint(x: float, y: float) -> float:  # as in Zou and Donner (2008)
            return float(np.sqrt(max(x**2 + y**2 - 2 * correlation * x * y, 0)))

        middle = a.estimate - b.estimate
        low = middle - joint(a.estimate - a.low, b.high - b.estimate)
        return Interval(middle, low, middle + joint(a.high - a.estimate, b.estimate - b.low))

    def __str__(self) -> str:
        gaps = " or ".join(f"from {low:.4g} to {high:.4g}" for low, high in self.unlabelled_ranges)
        advice = f" No row with a score {gaps} has a label. Label some of those to narrow it."
        return (
            f"The {self.quantity} over {self.n_rows:,} rows is {self.estimate:.1%}, and with a "
            f"probability of {100 * self.level:g}% between {self.low:.1%} and {self.high:.1%}. "
            f"That rests on {self.n_labels:,} labels. "
            f"{ASSUMPTIONS[self.chosen_by]}{advice * bool(gaps)}"
        )
