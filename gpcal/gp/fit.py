"""`GPFit`: all that Gaussian-process calibration has learned, and what it predicts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from boltons.cacheutils import cachedproperty
from numpy.typing import ArrayLike
from scipy.special import ndtri

from gpcal._data.features import Column, Features, FeatureSchema
from gpcal._data.levels import Levels
from gpcal._fits.fit import BayesianFit
from gpcal._fits.map import CalibrationMap, CommonMap, OrderRepair
from gpcal._numerics.checked_scores import Scores, TracedScores
from gpcal._numerics.groups import Clustering
from gpcal._numerics.softmax import softmax
from gpcal._shift.support import Support, distances_beyond
from gpcal._utils.types import Attributes, Floats, Integers, Record, TableLike, Traced
from gpcal.gp.engine import Options
from gpcal.gp.features.effects import FeatureEffects
from gpcal.gp.increasing import IncreasingMap
from gpcal.gp.model import TEMPERATURE
from gpcal.gp.packing import (
    check_draws,
    packed,
    unpacked,
    with_packed_hessian,
    with_unpacked_hessian,
)
from gpcal.gp.pickled_objects import PickledObject
from gpcal.gp.posterior import Draws, Posterior
from gpcal.gp.stream import Stream
from gpcal.gp.uncertainty import credible_intervals, drawn_changes, for_averaging, moved_intervals
from gpcal.gp.weighting import Weighting


@dataclass(frozen=True)
class PosteriorMap(CommonMap):
    """It predicts at the centre of the posterior, or averages over `draws`."""

    posterior: Posterior
    draws: Draws | None

    def mass(self, scores: Scores) -> Floats:
        if self.draws is None:
            return self.posterior.probabilities(scores)
        return sum(self.posterior.sampled_probabilities(scores, self.draws), np.zeros((1, 1)))

    def trace_mass(self, scores: TracedScores) -> Traced:
        return self.posterior.trace(scores, self.draws)


@dataclass(frozen=True)
class Order(Record):
    """How a fit of two classes deals with the order of the scores."""

    increasing_map: IncreasingMap | None = None  # It replaces the posterior's map, if that dips.
    is_straight: bool = False  # whether that map is a line, which the features' terms build on
    is_decreasing: bool = False  # whether the rows are clearly against the order


@dataclass(frozen=True)
class Unshipped(Record):
    """The parts of a fit that name rare levels or follow single groups."""

    effects: FeatureEffects | None
    clustering: Clustering


@dataclass(frozen=True)
class GPFit(BayesianFit):
    options: Options
    seed: int
    n_rows: int
    weighting: Weighting

    posterior: Posterior
    temperature: float  # the best single one
    elbo: float  # NaN if the fit came from a GPflow model
    n_iter: int
    histogram: tuple[Floats, Floats]  # the shares and the edges of the scores on the curve
    gpflow_model: PickledObject | None = None
    order: Order = Order()
    effects: FeatureEffects | None = None
    seen_range: tuple[float, float] = (-np.inf, np.inf)  # of the scores, as `seen_range` finds it

    # Only `partial_fit` sets these.
    stream: Stream | None = None
    kept_features: Features | None = None  # of the stream's rows, for as long as it keeps them all
    forgetting: float = 0.0  # the rate at which it was last updated
    fits_at_other_rates: tuple["GPFit", ...] = ()  # which `forgetting="auto"` tries
    losses_by_rate: Floats | None = None  # on recent rows
    for_population: float = 0.0  # nats of evidence that new rows have the stated class shares

    def __getstate__(self) -> Attributes:
        """Only the pickle of a stream may hold rows."""
        weighting = self.weighting if self.stream else self.weighting.without_rows()
        return super().__getstate__() | {"weighting": weighting}

    @property
    def random_seed(self) -> int:
        return self.seed

    @cachedproperty
    def map(self) -> CalibrationMap:
        effects = () if self.effects is None else (self.effects,)
        repair = (OrderRepair(),) if self.options.monotone else ()
        common = self.order.increasing_map or self.posterior_map()
        return CalibrationMap(common, (*effects, *self.prior_stages, *repair))

    def posterior_map(self) -> PosteriorMap:
        if (n_draws := self.options.n_draws) is None:
            return PosteriorMap(self.posterior, None)
        return PosteriorMap(self.posterior, for_averaging(self.posterior).draw(n_draws, self.seed))

    def common_logs(self, scores: Scores) -> Floats:
        """Return the (n, K) log-probabilities of the common map, before any stage."""
        return self.map.without_stages().log_probabilities(scores)

    @property
    def reads_one_score(self) -> bool:
        return self.form.n_columns == 1 or not self.posterior.model.curve.reads_logits

    # Features

    @property
    def schema(self) -> FeatureSchema | None:
        return self.effects.schema if self.effects else None

    def feature_totals(self) -> tuple[list[Column], list[Floats]]:
        if self.effects is None or self.effects.evidence is None:
            return [], []
        return self.effects.model.columns, self.effects.evidence.totals

    def required_effects(self) -> FeatureEffects:
        if self.effects is None:
            raise ValueError("This fit had no features. Pass them to fit as features=.")
        return self.effects

    def without_features(self) -> Self:
        return replace(self, effects=None)

    # Uncertainty

    def predict_interval(
        self,
        X: ArrayLike,
        level: float,
        subgroups: TableLike | None = None,
        features: TableLike | None = None,
        class_axis: int = -1,
    ) -> tuple[Floats, Floats]:
        scores, codes, positions = self.check_new_rows(X, subgroups, features, class_axis)
        lower, upper = self.intervals(scores, codes, level)
        return positions.restore(lower), positions.restore(upper)

    def posterior_draws(
        self,
        X: ArrayLike,
        n_draws: int,
        subgroups: TableLike | None = None,
        features: TableLike | None = None,
        class_axis: int = -1,
    ) -> Iterator[Floats]:
        scores, codes, positions = self.check_new_rows(X, subgroups, features, class_axis)
        return map(positions.restore, self.drawn_rows(scores, codes, n_draws))

    def intervals(
        self, scores: Scores, codes: list[Integers], level: float
    ) -> tuple[Floats, Floats]:
        common = self.map.without_stages().probabilities(scores)
        lower, upper = credible_intervals(self.posterior, scores, common, level, self.seed)
        # Beyond the scores that it saw, the map may as well be flat, or twice as steep.
        margins = np.abs(self.overreach(scores))[:, None]
        if not (self.map.stages or margins.any()):
            return lower, upper
        if self.effects is not None:
            spread = self.effects.log_odds_deviations(codes, self.common_logs(scores), self.seed)
            margins = np.hypot(margins, ndtri((1 + level) / 2) * spread)
        return moved_intervals(lower, upper, common, self.map.probabilities(scores, codes), margins)

    def overreach(self, scores: Scores) -> Floats:
        """Return the log-odds that the map adds beyond the scores that the fit saw."""
        model, beta = self.posterior.model, self.posterior.centre[TEMPERATURE]
        slope = max(model.scaling.beta, model.temperature.unit * beta)
        return slope * distances_beyond(self.seen_range, scores)

    def support(self, X: ArrayLike, class_axis: int, event: int) -> Support:
        return self.support_of(self.form.check_scores(X, class_axis)[0], event)

    def support_of(self, scores: Scores, event: int) -> Support:
        p = self.probabilities_at_own_shares(scores)
        return Support.of(self.summary, scores, p, self.overreach(scores), event)

    def drawn_rows(self, scores: Scores, codes: list[Integers], n_draws: int) -> Iterator[Floats]:
        logs = self.map.log_probabilities(scores, codes).T
        sources = [drawn_changes(self.posterior, scores, n_draws, self.seed)]
        if self.effects is not None and self.effects.evidence is not None:
            common = self.common_logs(scores)
            sources.append(self.effects.drawn_changes(codes, common, n_draws, self.seed + 1))
        return (softmax(logs + sum(changes))[0].T for changes in zip(*sources, strict=True))

    # Storage

    def for_predictions(self) -> Self:
        return replace(
            super().for_predictions(),
            weighting=self.weighting.without_rows(),
            effects=self.effects and self.effects.without_rows(),
            stream=None,
            kept_features=None,
            fits_at_other_rates=(),
            losses_by_rate=None,
        )

    def packed(self) -> Self:
        shipped = self.for_predictions()
        must_be_exact = self.options.n_draws is not None or self.stream is not None
        return replace(
            shipped,
            posterior=packed(self.posterior, must_be_exact),
            effects=shipped.effects and with_packed_hessian(shipped.effects),
            stream=self._stream_without_rows(),
            fits_at_other_rates=tuple(fit.packed() for fit in self.fits_at_other_rates),
            losses_by_rate=self.losses_by_rate,
        )

    def unpacked(self) -> Self:
        posterior = unpacked(self.posterior, len(self.form.classes))
        check_draws(self.options.n_draws or 0, posterior)
        return replace(
            super().unpacked(),
            posterior=posterior,
            effects=self.effects and with_unpacked_hessian(self.effects),
            fits_at_other_rates=tuple(fit.unpacked() for fit in self.fits_at_other_rates),
        )

    def unshipped(self) -> list[Unshipped]:
        fits = self, *self.fits_at_other_rates
        columns = (column for fit in fits for column in fit.feature_columns)
        has_rare_levels = any(isinstance(column, Levels) and column.rare for column in columns)
        if not (has_rare_levels or self.weighting.clustering.followed):
            return []
        return [
            Unshipped(fit.effects and with_packed_hessian(fit.effects), fit.weighting.clustering)
            for fit in fits
        ]

    def with_unshipped(self, state: list[Unshipped]) -> Self:
        own, *others = state
        pairs = zip(self.fits_at_other_rates, others, strict=True)
        return replace(
            self,
            effects=own.effects and with_unpacked_hessian(own.effects),
            weighting=replace(self.weighting, clustering=own.clustering),
            fits_at_other_rates=tuple(fit.with_unshipped([its]) for fit, its in pairs),
        )

    def _stream_without_rows(self) -> Stream | None:
        if (stream := self.stream) is None or not len(stream.values):
            return stream
        form, least = self.form, stream.values.min()
        has_zeros = bool(np.isinf(least) if form.logits else least <= 0)
        scores = Scores(stream.values, form.logits, form.n_columns, has_zeros, form.bounds)
        return stream.without_rows(self.posterior, scores, self.options)
