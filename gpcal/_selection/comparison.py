"""What `cross_validate` returns, and the statistics on it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gpcal._data.arguments import check_choice, check_level
from gpcal._selection.trial import TIMES, UPDATED
from gpcal._utils.pickles import PlainPickleMixin
from gpcal.metrics._registry import STANDARD_METRICS
from gpcal.plots._style import compare_curves

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAXIMISED = tuple(name for name, metric in STANDARD_METRICS.items() if metric.greater_is_better)
TITLES = tuple((name, metric.title) for name, metric in STANDARD_METRICS.items())
WORTHWHILE = 0.005  # share of the uncalibrated log-loss that a method must save


@dataclass(frozen=True, eq=False)
class Comparison(PlainPickleMixin):
    """The held-out results of several calibrators on the same splits.

    Attributes
    ----------
    table : DataFrame
        One row per `method`, `calibration_size` and `split`: the metrics, `fit_time` and
        `predict_time` in seconds, whether it `failed` and the `reason`, and any `warning`.
    n_rows, n_test : int
        Rows in all, and test rows per split.
    baseline : str or None
        The name of the method that changes nothing, if it was compared.
    greater_is_better : tuple of str
        The metrics by which the highest value ranks first.
    is_forward : bool
        Whether the splits are consecutive periods after the calibration rows.
    """

    table: pd.DataFrame = field(repr=False)
    n_rows: int
    n_test: int
    baseline: str | None
    # The metrics' functions are not kept, since a lambda among them could not be pickled.
    greater_is_better: tuple[str, ...] = field(default=MAXIMISED, repr=False)
    _titles: tuple[tuple[str, str], ...] = field(default=TITLES, repr=False)
    _halves: pd.DataFrame | None = field(default=None, repr=False)  # `table` on half the test rows
    is_forward: bool = False

    def summary(
        self, measure: str = "log_loss", *, level: float = 0.95, against: str | None = None
    ) -> pd.DataFrame:
        """One row per size and method, best first: `mean`, `std` and `rank` of `measure`.

        `difference` is the mean paired difference from the best method, or from `against`, and
        `low` and `high` bound it, allowing for the overlap of the splits. A method that failed on
        any split has no figures, only `n_failed` and a `reason`. Splits on which the metric is
        undefined are left out.

        Splits share rows, so the usual standard error would be far too small. For J splits that
        each test on t of the n rows, the variance s² of the differences is multiplied by
        1/J + t/(n − t), after Nadeau and Bengio. With over 1.5 test rows for each of the m that
        calibrate, every fit is also scored on half of its test rows. If S is the mean squared
        change that this makes, the variance is s²·(1/J + m/n) + S·t/n where that is smaller.

        Parameters
        ----------
        measure : str
            The column of `table` to summarise.
        level : float
            The probability that the interval holds, such as 0.9.
        against : str, optional
            The method from which differences are taken; by default, the best.

        Returns
        -------
        DataFrame
            The columns above, with `method` and `calibration_size`.
        """
        check_choice("measure", measure, list(self.table.select_dtypes(float).columns))
        if against is not None:
            check_choice("against", against, list(self.table["method"].unique()))
        check_level(level)
        sizes = self.table.groupby("calibration_size")
        parts = [self._summarise(rows, measure, level, against) for _, rows in sizes]
        return pd.concat(parts, ignore_index=True)

    def recommend(self) -> str | None:
        """The method to use at the largest size, or None to leave the scores alone.

        It has the lowest log-loss of those that beat no calibration by over 0.5% and, given more
        than one split, by more than the 95% interval. Consecutive periods differ by their drift
        and not by chance, so with `time` it must instead make the later labels 20 times as likely.

        Returns
        -------
        str or None
            The method's name in `table`.
        """
        summary = None if self.baseline is None else self.summary(against=self.baseline)
        if summary is None or summary["difference"].isna().all():
            raise ValueError("A recommendation needs results of 'none' among the calibrators.")
        summary = summary[summary["calibration_size"] == summary["calibration_size"].max()]
        helps = self._helps(summary)
        return next(iter(summary["method"][helps]), None)

    def updating_pays(self) -> bool:
        """In a comparison with `time`: whether going on learning beats one fit.

        Returns
        -------
        bool
            Whether an updated method's log-loss is clearly below that of its own single fit, by
            the rule of `recommend`.
        """
        if not (
            names := [name for name in self.table["method"].unique() if name.endswith(UPDATED)]
        ):
            raise ValueError('No method was updated. Pass time=, and "gp" among the calibrators.')
        summaries = (self.summary(against=name.removesuffix(UPDATED)) for name in names)
        pairs = zip(names, summaries, strict=True)
        return any(self._helps(rows[rows["method"] == name]).iloc[-1] for name, rows in pairs)

    def plot_learning_curve(self, measure: str = "log_loss", ax: "Axes | None" = None) -> "Axes":
        """Draw each method's mean `measure` against the calibration size, ± one deviation.

        Parameters
        ----------
        measure : str
            The column of `table` to draw.
        ax : Axes, optional
            Where to draw; by default, on a new figure.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        summary = self.summary(measure).set_index("calibration_size")
        curves = {
            name: summary[summary["method"] == name] for name in self.table["method"].unique()
        }
        title = (TIMES | dict(self._titles)).get(measure, measure)
        ax = compare_curves(curves, ax=ax, xlabel="Calibration rows", ylabel=title)
        ax.set_xscale("log")
        sizes = summary.index.unique()
        ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
        ax.set_xticks([], minor=True)
        return ax

    def __str__(self) -> str:
        summary = self.summary()
        figures = summary.drop(columns=["n_failed", "reason"]).rename(columns={"mean": "log_loss"})
        return "\n".join([figures.to_string(index=False, float_format="%.4f"), *remarks(self)])

    def _helps(self, summary: pd.DataFrame) -> pd.Series:
        gain, n_later = -summary["difference"], self.n_test * self.table["split"].nunique()
        is_clear = gain * n_later > np.log(20) if self.is_forward else ~(summary["high"] >= 0)
        return is_clear & (gain > WORTHWHILE * (summary["mean"] + gain))

    def _summarise(
        self, rows: pd.DataFrame, metric: str, level: float, against: str | None
    ) -> pd.DataFrame:
        by_method = rows.groupby("method", sort=False)
        n_failed = by_method["failed"].sum()
        values = rows.pivot(index="split", columns="method", values=metric)[n_failed.index]
        values.loc[:, n_failed > 0] = np.nan
        rank = values.mean().rank(method="min", ascending=metric not in self.greater_is_better)
        reference = against or rank.fillna(np.inf).idxmin()
        differences = values.sub(values[reference], axis=0)

        # Nadeau and Bengio (2003): splits share rows, so more of them cannot remove all the noise.
        n_splits = differences.count().where(lambda counts: counts > 0)
        variance = differences.var() * (1 / n_splits + self.n_test / (self.n_rows - self.n_test))
        if self._halves is not None and metric in self._halves:
            # That takes all the spread for the test rows'. Halving them shows their real part.
            halves = rows.assign(half=self._halves[metric])
            halves = halves.pivot(index="split", columns="method", values="half")[values.columns]
            of_test = ((halves.sub(halves[reference], axis=0) - differences) ** 2).mean(
                skipna=False
            )
            size = rows["calibration_size"].iloc[0]
            of_fits = differences.var() * (1 / n_splits + size / self.n_rows)
            variance = variance.combine(of_fits + of_test * self.n_test / self.n_rows, np.fmin)
        margin = stdtrit(n_splits - 1, (1 + level) / 2) * np.sqrt(variance)
        summary = {
            "calibration_size": rows["calibration_size"].iloc[0],
            "mean": values.mean(),
            "std": values.std(),
            "rank": rank.astype("Int64"),
            "difference": differences.mean(),
            "low": differences.mean() - margin,
            "high": differences.mean() + margin,
            "n_failed": n_failed,
            "reason": by_method["reason"].max(),
        }
        return pd.DataFrame(summary).sort_values("rank", kind="stable").reset_index()


def remarks(comparison: Comparison) -> list[str]:
    """Return one line for each method that failed or warned, and one on updating."""
    lines = []
    for name, rows in comparison.table.groupby("method", sort=False):
        for column, verb in (("reason", "failed"), ("warning", "warned")):
            if len(texts := rows[column][rows[column] != ""]):
                lines.append(f"{name} {verb} in {len(texts)} of {len(rows)} fits: {texts.iloc[0]}")
    if comparison.is_forward and comparison.table["method"].str.endswith(UPDATED).any():
        pays = (
            "Updating pays: it"
            if comparison.updating_pays()
            else "Updating does not pay: it hardly"
        )
        lines.append(f"{pays} lowers the log-loss below that of one fit.")
    return lines
