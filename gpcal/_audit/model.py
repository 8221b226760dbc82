"""The calibrated chance of each row's outcome, from a fit to the few that have a label."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, ndtri

from gpcal._audit.rows import REACH
from gpcal._data.features import Features
from gpcal._estimators.gp import GPCalibration
from gpcal._utils.types import Floats, Integers

N_FOLDS, MOST_CROSS_FITTED = 5, 5000
PARAMETERS = 2.0  # that a fit to the scores alone spends, roughly
UPSIDE_DOWN = -2.0  # standard errors of the correlation between the scores and the outcomes
DESCRIBED_ROWS = 500


@dataclass(frozen=True)
class Labelled:
    """The rows of an audit that have a label."""

    rows: Integers
    outcomes: Floats
    groups: Integers  # numbered from 0; each row has its own unless some belong together

    @property
    def n_groups(self) -> int:
        return int(self.groups.max(initial=-1)) + 1


@dataclass(frozen=True)
class OutcomeModel:
    calibrator: GPCalibration
    scores: Floats  # of all rows, as the calibrator reads them
    features: Features | None
    chances: Floats  # of all rows
    errors: Floats  # of the labelled rows, as large as those of rows that the fit has not seen

    @classmethod
    def of(cls, log_odds: Floats, features: Features | None, labelled: Labelled) -> Self:
        rows, outcomes = labelled.rows, labelled.outcomes
        sign = -1 if _agreement(log_odds[rows], outcomes) < UPSIDE_DOWN else 1
        # A probability of exactly 0 or 1 lets the fit choose what a judge's verdict is worth.
        scores = np.where(np.abs(log_odds) < REACH, expit(sign * log_odds), sign * log_odds > 0)

        def fit(kept: Integers) -> GPCalibration:
            calibrator = GPCalibration(classes=[0, 1], increasing=False)
            table = features and features.take(rows[kept])
            groups = labelled.groups[kept] if labelled.n_groups < len(rows) else None
            with warnings.catch_warnings(action="ignore"):  # Few labels may all be of one class.
                labels = outcomes[kept].astype(int)
                return calibrator.fit(scores[rows[kept]], labels, features=table, groups=groups)

        def predict(calibrator: GPCalibration, seen: Integers, new: Integers | slice) -> Floats:
            table = features and features.take(new).with_one_new_level(features.take(rows[seen]))
            return calibrator.predict_proba(scores[new], features=table)[:, 1]

        calibrator = fit(every := np.arange(len(rows)))
        chances = predict(calibrator, every, slice(None))
        errors = (outcomes - chances[rows]) / np.sqrt(max(1 - PARAMETERS / labelled.n_groups, 0.5))
        if features is not None and labelled.n_groups >= N_FOLDS and len(rows) <= MOST_CROSS_FITTED:
            folds = (
                np.random.default_rng(0).permutation(labelled.n_groups)[labelled.groups] % N_FOLDS
            )
            for seen, unseen in ((every[folds != k], every[folds == k]) for k in range(N_FOLDS)):
                errors[unseen] = outcomes[unseen] - predict(fit(seen), seen, rows[unseen])
        return cls(calibrator, scores, features, chances, errors)

    def deviation(self, rows: Integers, seen: Integers) -> float:
        """Return how far the chances of these rows may be off, on average."""
        rows = rows[:: 1 + len(rows) // DESCRIBED_ROWS]
        features = self.features
        table = features and features.take(rows).with_one_new_level(features.take(seen))
        low, high = self.calibrator.predict_interval(self.scores[rows], 0.9, features=table)
        return float(np.mean(high[:, 1] - low[:, 1]) / (2 * ndtri(0.95)))


def _agreement(log_odds: Floats, outcomes: Floats) -> float:
    """Return the correlation of the scores with the outcomes, in standard errors."""
    x, y = (values - values.mean() for values in (expit(log_odds), outcomes))
    return float(x @ y * np.sqrt(len(x) / max(x @ x * (y @ y), 1e-300)))
