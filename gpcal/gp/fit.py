"""How a fitted `GPCalibration` turns scores into probabilities, intervals and draws."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from gpcal._data.arguments import (
    check_count,
)
from gpcal._data.features import Column, FeatureSchema, check_features, codes_of
from gpcal._data.positions import Positions
from gpcal._map import OrderRepair, Stage
from gpcal._numerics.checked_scores import Scores, TracedScores
from gpcal._numerics.softmax import softmax
from gpcal._utils.types import Floats, Integers, TableLike
from gpcal.gp.features.effects import FeatureEffects
from gpcal.gp.fitting import GPFitting
from gpcal.gp.posterior import Draws
from gpcal.gp.uncertainty import (
    credible_intervals,
    drawn_changes,
    for_averaging,
    moved_intervals,
)


class GPPredicting(GPFitting):
    """The map, its stages and its uncertainty. None of these methods changes the fit."""

    def _required_effects(self) -> FeatureEffects:
        check_is_fitted(self)
        if self._effects is None:
            raise ValueError("This fit had no features. Pass them to fit as features=.")
        return self._effects

    def _feature_schema(self) -> FeatureSchema | None:
        return None if self._effects is None or self._is_common else self._effects.schema

    def _feature_totals(self) -> tuple[list[Column], list[Floats]]:
        if self._effects is None or self._effects.evidence is None:
            return [], []
        return self._effects.model.columns, self._effects.evidence.totals

    def _codes(
        self, positions: Positions, features: TableLike | None, subgroups: TableLike | None
    ) -> list[Integers]:
        table = check_features(positions.shape[0], features, subgroups)
        return [codes[positions.owners()] for codes in codes_of(self._feature_schema(), table)]

    def _stages(self) -> list[Stage]:
        effects = [] if self._effects is None or self._is_common else [self._effects]
        return [*effects, *super()._stages(), *([OrderRepair()] if self.monotone else [])]

    def _intervals(
        self, scores: Scores, codes: list[Integers], level: float
    ) -> tuple[Floats, Floats]:
        calibration_map = self._calibration_map()
        common = calibration_map.common().probabilities(scores)
        lower, upper = credible_intervals(self.posterior_, scores, common, level, self._seed)
        if not calibration_map.stages:
            return lower, upper
        margins = np.zeros(1)
        if self._effects is not None and codes:
            logs = calibration_map.common().log_probabilities(scores)
            margins = ndtri((1 + level) / 2) * self._effects.log_odds_deviations(
                codes, logs, self._seed
            )
        return moved_intervals(
            lower, upper, common, calibration_map.probabilities(scores, codes), margins
        )

    def _posterior_draws(
        self,
        X: ArrayLike,
        n_draws: int,
        subgroups: TableLike | None = None,
        features: TableLike | None = None,
    ) -> Iterator[Floats]:
        """What `predict_proba` would return under each draw from the posterior."""
        scores, positions = self._check_new_scores(X)
        drawn = self._drawn_rows(scores, self._codes(positions, features, subgroups), n_draws)
        return map(positions.restore, drawn)

    def _drawn_rows(self, scores: Scores, codes: list[Integers], n_draws: int) -> Iterator[Floats]:
        calibration_map = self._calibration_map()
        logs = calibration_map.log_probabilities(scores, codes).T
        sources = [drawn_changes(self.posterior_, scores, n_draws, self._seed)]
        if self._effects is not None and self._effects.evidence is not None:
            common = calibration_map.common().log_probabilities(scores)
            sources.append(self._effects.drawn_changes(codes, common, n_draws, self._seed + 1))
        return (softmax(logs + sum(changes))[0].T for changes in zip(*sources, strict=True))

    def _common_map(self) -> Callable[[Scores], Floats]:
        if self._increasing_map is not None:
            return self._increasing_map
        if not self.monte_carlo:
            return self.posterior_.probabilities
        return partial(self._sum_over_draws, self._draws())

    def _common_log_map(self) -> Callable[[Scores], Floats]:
        rising = self._increasing_map
        return super()._common_log_map() if rising is None else rising.logs

    def _draws(self) -> Draws:
        return for_averaging(self.posterior_).draw(check_count("n_draws", self.n_draws), self._seed)

    def _trace(self, scores: TracedScores) -> Any:
        if self._increasing_map is not None:
            return self._increasing_map.trace(scores.shifted)
        return self.posterior_.trace(scores, self._draws() if self.monte_carlo else None)

    def _reads_one_score(self) -> bool:
        return self.n_features_in_ == 1 or not self.posterior_.model.curve.reads_logits

    def _sum_over_draws(self, draws: Draws, scores: Scores) -> Floats:
        return sum(self.posterior_.sampled_probabilities(scores, draws), np.zeros((1, 1)))
