"""How `GPCalibration` learns from a dataset, and what that sets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpcal._batches import RowSample
from gpcal._data.arguments import (
    check_choice,
    check_count,
    check_flag,
    draw_seed,
)
from gpcal._data.dataset import Dataset
from gpcal._data.features import Features
from gpcal._numerics.binned_rows import MOST_UNBINNED, binned_rows
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.repeats import Clustering, Tally, count_repeats
from gpcal._numerics.rows import Rows, compact_rows, exact_rows
from gpcal._shift.summary import ScoreSummary
from gpcal._utils.messages import warn
from gpcal._utils.types import Floats, Integers, RandomState
from gpcal.base import Calibrator
from gpcal.gp.engine import Options, fit_posterior
from gpcal.gp.features.effects import FeatureEffects
from gpcal.gp.features.fitting import fit_features
from gpcal.gp.forgetting import check_forgetting
from gpcal.gp.increasing import CLEAR_EVIDENCE, IncreasingMap, find_increasing_map, nearest_line
from gpcal.gp.kernel import MaternCurve
from gpcal.gp.pooled_sample import PooledSample
from gpcal.gp.posterior import Fit, Posterior
from gpcal.gp.storage import deserialise, serialise
from gpcal.gp.stream import Stream
from gpcal.gp.uncertainty import DECISIVE

TALLIED_BY_FIT = 80  # clusters of rows


class GPFitting(Calibrator):
    """What a fit sets, and the steps that set it. `GPCalibration` documents the parameters."""

    n_classes: int | None
    classwise: bool
    monotone: bool
    engine: str
    kernel: Any
    mean_function: Any
    n_inducing_points: int
    monte_carlo: bool
    n_draws: int
    forgetting: float | str
    max_iter: int
    random_state: RandomState

    # Fits of release 0.1.0 lack these.
    exact = False
    increasing: bool | str = "auto"
    _increasing_map: IncreasingMap | None = None  # which replaces the posterior's, if that dips
    _is_straight = (
        False  # whether that is a line, which a stream then leaves to the features' terms
    )
    _falls = False  # whether the rows are clearly against the order
    _tally: Tally | None = None  # a sample of the rows, by which a stream recognises copies
    _untallied = 1.0, 0.0  # the discount and the given weight of the rows before that sample
    _clustering = Clustering()  # of the rows of dense outputs within their examples
    _discount = 1.0  # by which the weights were divided
    _effects: FeatureEffects | None = None  # of the features, on top of the common map
    _kept_features: Features | None = None  # of a stream's rows, for as long as it keeps them all
    _rate = 0.0  # of forgetting, at which it was last updated
    _rivals: Sequence[Self] = ()  # the fits at the other rates that "auto" tries
    _losses: Floats | None = None  # of each rate, on recent rows
    posterior_: Posterior
    _stream: Stream | None
    _private_state = (
        "_n_rows",
        "_seed",
        "_histogram",
        "_gpflow_model",
        "_stream",
        "_weight_scale",
        "_clustering",
        "_discount",
        "_increasing_map",
        "_is_straight",
        "_falls",
        "_effects",
        "_rate",
        "_rivals",
        "_losses",
    )

    def _fit_dataset(self, dataset: Dataset) -> None:
        super()._fit_dataset(dataset)
        self._n_rows = dataset.n_items or len(dataset)
        effects = self._fit_features(dataset.with_weights(dataset.weights / self._discount))
        self._effects = effects and effects.without_rows()

    def _fit(self, scores: Scores, labels: Integers, weights: Floats) -> None:
        self._begin()
        rows = Dataset(scores, labels, self._discounted(scores, labels, weights))
        exact = check_flag("exact", self.exact)
        can_bin = scores.n_classes == 2 and len(scores) > MOST_UNBINNED
        if can_bin and self._is_on_numpy() and not exact:
            rows = Dataset(*binned_rows(*rows.arrays))
        blocks = (exact_rows if exact else compact_rows)(*rows.arrays)
        self._store_fit(self._run_engine(blocks, rows.scores), rows, len(scores))

    def _discounted(self, scores: Scores, labels: Integers, weights: Floats) -> Floats:
        """The weights in independent rows."""
        of_copies, self._tally = count_repeats(scores, labels, weights, TALLIED_BY_FIT)
        self._clustering = Clustering.of(scores, labels, weights)
        self._discount = max(of_copies, self._clustering.design_effect())
        return weights if self._discount == 1 else weights / self._discount

    def _is_on_numpy(self) -> bool:
        return self.engine != "gpflow" and self.kernel is None and self.mean_function is None

    def _new_samples(self, max_scores: int) -> list[RowSample]:
        pooled = PooledSample(max_scores // 2, check_flag("logits", self.logits))
        pooled.is_complete = self._is_on_numpy() and not self.exact
        return [RowSample(max_scores), pooled]

    def _fit_samples(self, sample: RowSample, *others: PooledSample) -> None:
        """Whole rows describe the scores. If they are not all the rows, pooled ones are fitted."""
        (pooled,), given = others, sample.rows()
        rows = self._check_first_rows(given, None, None, self.classes)
        if len(given.X) == sample.n_seen or not pooled.suits(self._bounds, self.classes_):
            self._fit_dataset(rows)
            return
        self._set_class_prior(ScoreSummary.of(*rows.arrays).blurred(), None)
        self._begin()
        entries = pooled.entries()
        weights = self._discounted(entries, np.zeros(len(entries), int), np.ones(len(entries)))
        self._tally = None  # Its hashes are those of pooled rows.
        self._store_fit(self._run_engine(pooled.blocks(weights), rows.scores), rows, len(entries))

    def _fit_features(
        self, rows: Dataset, earlier: FeatureEffects | None = None
    ) -> FeatureEffects | None:
        """Their effects on top of the present common map."""
        if rows.features is None:
            return None
        rows = replace(rows, scores=rows.scores.with_bounds(self._bounds))
        common = self._calibration_map().common().log_probabilities
        effects = fit_features(rows, common, self._options(), earlier)
        may_straighten = earlier is None and rows.scores.n_classes == 2 and not self.monotone
        if not may_straighten or (line := nearest_line(common, rows)) is None:
            return effects
        # Levels whose scores have unlike scales bend the common map, though their slopes are the
        # better explanation. If so, the terms fit clearly better on top of a straight line.
        on_line = fit_features(rows, line.log_probabilities, self._options())
        if on_line.required_evidence().bound < effects.required_evidence().bound + DECISIVE:
            return effects
        self._increasing_map, self._is_straight, self._falls = line, True, False
        return on_line

    def _begin(self) -> None:
        if self.n_classes is not None and self.n_classes != len(self.classes_):
            raise ValueError(
                f"n_classes is {self.n_classes!r}, but the scores have {len(self.classes_)} "
                "classes. Pass one column per class, or leave n_classes out."
            )
        check_flag("monte_carlo", self.monte_carlo)
        check_count("n_draws", self.n_draws)
        check_choice("engine", self.engine, ("auto", "numpy", "gpflow"))
        check_forgetting(self.forgetting)
        self._seed, self._n_rows = draw_seed(self.random_state), 0
        self._gpflow_model: Any = None
        self._stream, self._effects, self._kept_features = None, None, None
        self._falls = self._is_straight = False
        self._rate, self._rivals, self._losses = 0.0, [], None
        self._tally, self._untallied = None, GPFitting._untallied

    def _store_fit(self, fit: Fit, rows: Dataset, n_new: int) -> None:
        lacks_bound = self._n_rows and np.isnan(getattr(self, "elbo_", 0))
        self.posterior_, elbo, self.n_iter_, converged = fit
        self.elbo_ = np.nan if lacks_bound and self._stream else elbo
        self.temperature_ = rows.scores.bounds.unit / self.posterior_.model.scaling.beta
        self._histogram = self.posterior_.input_histogram(rows.scores, rows.weights)
        if not self._is_straight:
            self._keep_order(rows)
        self._n_rows += n_new
        if not converged:
            warn(
                f"The fit did not converge in {self.n_iter_} steps. The probabilities are valid "
                "but may not be the best; raise max_iter if it was reached, and otherwise look for "
                "scores or weights of extreme size.",
                ConvergenceWarning,
            )

    def _keep_order(self, rows: Dataset) -> None:
        model, self._increasing_map = self.posterior_.model, None
        required = self.increasing != "auto" and check_flag(
            'increasing, if not "auto",', self.increasing
        )
        if required and model.n_classes > 2:
            raise ValueError("increasing=True needs two classes. Among more, see monotone=True.")
        is_default_curve = isinstance(model.curve, MaternCurve) and not self.monotone
        if not (
            required or (self.increasing == "auto" and model.n_classes == 2 and is_default_curve)
        ):
            return
        found, cost = find_increasing_map(self._common_map(), model, rows, always=required)
        fell, self._falls = self._falls, bool(cost > CLEAR_EVIDENCE and not required)
        self._increasing_map = None if self._falls else found
        if self._falls and not fell:
            warn(
                f"Higher scores do not always mean a higher probability of the class "
                f"{self.classes_.tolist()[1]!r} here, and the fit follows that ({cost:.0f} nats of "
                "evidence). Check the classes' order, or set increasing to True or False."
            )

    def _options(self) -> Options:
        monotone = check_flag("monotone", self.monotone)
        return Options(
            classwise=check_flag("classwise", self.classwise) and not monotone,
            monotone=monotone,
            n_inducing=check_count("n_inducing_points", self.n_inducing_points, minimum=2),
            max_iter=check_count("max_iter", self.max_iter),
            exact=check_flag("exact", self.exact),
        )

    def _run_engine(self, blocks: list[Rows], scores: Scores) -> Fit:
        options = self._options()
        parts = {
            "kernel": deserialise(self.kernel),
            "mean_function": deserialise(self.mean_function),
        }
        given = [name for name, part in parts.items() if part is not None]
        if self.engine == "numpy" and given:
            raise ValueError(f"{given[0]} needs GPflow. Leave it out, or pass engine='gpflow'.")
        if self._is_on_numpy():
            return fit_posterior(blocks, scores.n_classes, options)
        if check_forgetting(self.forgetting):
            raise ValueError("forgetting needs partial_fit, which GPflow lacks. Leave it out.")

        from gpcal.gp.gpflow_bridge import fit_gpflow

        fit, model = fit_gpflow(blocks, scores, options, seed=self._seed, **parts)
        if not options.classwise:
            self._gpflow_model = serialise(model)
        return fit
