"""How `GPCalibration` learns from validated rows, at once or as a stream."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpcal._batches.sample import RowSample
from gpcal._data.absent_classes import refuse_sorted_stream, warn_of_absent_classes
from gpcal._data.arguments import (
    check_choice,
    check_count,
    check_flag,
    draw_seed,
)
from gpcal._data.inputs import Checked
from gpcal._data.subgroups import Subgroups
from gpcal._data.weights import WeightScale
from gpcal._numerics.binned_rows import MOST_UNBINNED, binned_rows
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.clustering import Clustering
from gpcal._numerics.repeats import NEGLIGIBLE, Tally, count_repeats, row_keys
from gpcal._numerics.rows import Rows, compact_rows, exact_rows
from gpcal._shift.summary import ScoreSummary
from gpcal._utils.messages import warn
from gpcal._utils.types import Floats, Integers
from gpcal.base import Calibrator
from gpcal.gp.engine import Options, fit_posterior
from gpcal.gp.increasing import CLEAR_EVIDENCE, IncreasingMap, find_increasing_map
from gpcal.gp.kernel import MaternCurve
from gpcal.gp.level_terms import LevelRows
from gpcal.gp.pooled_sample import PooledSample
from gpcal.gp.posterior import Fit, Posterior
from gpcal.gp.storage import deserialise, serialise
from gpcal.gp.stream import KEPT_ROWS, Stream, check_forgetting, recent_rows, update
from gpcal.gp.subgroups import SubgroupEffects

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
    forgetting: float
    max_iter: int
    random_state: Any

    # Fits of release 0.1.0 lack these.
    exact = False
    increasing: bool | str = "auto"
    _increasing_map: IncreasingMap | None = None  # which replaces the posterior's, if that dips
    _falls = False  # whether the rows are clearly against the order
    _tally: Tally | None = None  # a sample of the rows, by which a stream recognises copies
    _untallied = 1.0, 0.0  # the discount and the given weight of the rows before that sample
    _clustering = Clustering()  # of the rows of dense outputs within their examples
    _discount = 1.0  # by which the weights were divided
    _subgroups: SubgroupEffects | None = None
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
        "_falls",
        "_subgroups",
    )

    def _fit(self, scores: Scores, labels: Integers, weights: Floats) -> None:
        self._begin()
        rows = scores, labels, self._discounted(scores, labels, weights)
        exact = check_flag("exact", self.exact)
        if (
            scores.n_classes == 2
            and len(scores) > MOST_UNBINNED
            and self._is_on_numpy()
            and not exact
        ):
            rows = binned_rows(*rows)
        fit = self._run_engine((exact_rows if exact else compact_rows)(*rows), rows[0])
        self._store_fit(fit, rows, len(scores))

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
            self._fit_checked(rows)
            return
        self._set_class_prior(ScoreSummary.of(*rows).blurred(), None)
        self._begin()
        entries = pooled.entries()
        weights = self._discounted(entries, np.zeros(len(entries), int), np.ones(len(entries)))
        self._tally = None  # Its hashes are those of pooled rows.
        self._store_fit(self._run_engine(pooled.blocks(weights), rows[0]), rows, len(entries))

    def _rescaled(self, weights: Floats) -> Floats:
        """Further weights in rows. If their mean changes the unit, the earlier rows follow it."""
        earlier = self._weight_scale or WeightScale(self._n_rows, self._n_rows)
        if self._tally is None:
            self._untallied = self._discount, earlier.total
        self._weight_scale = earlier.joined(WeightScale.of(weights))
        if (factor := earlier.unit / self._weight_scale.unit) != 1:
            self._tally = self._tally and self._tally.scaled(factor)
            self._clustering = self._clustering.scaled(factor)
            self._discount *= factor
            self._untallied = factor * self._untallied[0], self._untallied[1]
        return self._weight_scale.in_rows(weights)

    def _update(
        self, scores: Scores, labels: Integers, weights: Floats, forgetting: float
    ) -> Checked:
        """Update the common map. Return the rows that it read exactly: the kept and the new."""
        before, stream = getattr(self, "posterior_", None), self._stream
        if before is not None and stream is None:
            totals = None if self._summary is None else self._summary.totals
            stream = Stream.after(before, self.elbo_, forgetting, totals)
        tally = Tally.of(scores, labels, weights, row_keys(scores.values))
        tally = tally if self._tally is None else self._tally.joined(tally)
        if scores.examples is not None:  # A fit on one image alone would hide its common error.
            predicted = None if before is None else self._calibrate(scores)
            later = Clustering.of(scores, labels, weights, predicted)
            self._clustering = self._clustering.joined(later)
        discount = max(self._discount_with_untallied(tally), self._clustering.design_effect())
        stream = stream and stream.reweighted(self._discount / discount)
        self._tally, self._discount, weights = tally.sample(KEPT_ROWS), discount, weights / discount
        rows = recent_rows(stream, scores, labels, weights, forgetting)
        if stream is not None and stream.approximation is not None and not forgetting:
            refuse_sorted_stream(stream.past_totals, *rows[1:], len(scores), self.classes_)
        options = self._options()
        fit, self._stream = update(stream, before, rows, weights.sum(), forgetting, options)
        was_exact = stream is None or stream.approximation is None
        if was_exact and self._stream.approximation and not forgetting:
            # The first approximation is only good near the fit at which it is made.
            warn_of_absent_classes(rows[0], rows[1], self.classes_)
        self._bounds = rows[0].bounds
        if before is None or self._summary is not None:
            summary = ScoreSummary.of(scores.with_bounds(self._bounds), labels, weights)
            if self._summary is not None:
                summary = self._summary.joined(summary, (1 - forgetting) ** weights.sum())
            self._set_class_prior(summary, None if self._prior_ratio is None else self.class_prior_)
        self._store_fit(fit, rows, len(scores))
        self.temperature_ = self._bounds.unit * float(np.exp(-self._stream.placement.log_beta))
        return rows

    def _with_rows(self, levels: Subgroups, rows: Checked, fading: float = 1.0) -> SubgroupEffects:
        """The subgroups' corrections after these rows, on top of the present common map."""
        scores, labels, weights = rows
        effects = self._subgroups or SubgroupEffects.before_any_rows(levels, scores.n_classes)
        targets = np.equal.outer(labels, np.arange(scores.n_classes))
        fitted = self._level_rows(scores, targets, weights / self._discount)
        return effects.updated(levels, fitted, not self.monotone, fading)

    def _update_subgroups(
        self,
        levels: Subgroups,
        rows: Checked,
        earlier: "GPFitting",
        recent: Checked,
        forgetting: float,
        reweighting: float,
    ) -> None:
        """Follow an update of the common map from that of `earlier`, and add the new `rows`."""
        scores, labels, weights = rows
        in_rows = weights / self._discount
        fading = reweighting * (1 - forgetting) ** in_rows.sum()
        if self._subgroups is not None:
            old = earlier._calibrate(recent[0].with_bounds(earlier._bounds))
            change = self._level_rows(recent[0], old, recent[2])
            self._subgroups = self._subgroups.rebased(change, not self.monotone)
            fading /= max(1, forgetting * self._subgroups.total_weight())  # as after a batch fit
        weights = weights * (1 - forgetting) ** (in_rows.sum() - np.cumsum(in_rows))
        self._subgroups = self._with_rows(levels, (scores, labels, weights), fading)

    def _level_rows(self, scores: Scores, targets: Floats, weights: Floats) -> LevelRows:
        common = self._calibration_map().common()
        logs = common.log_probabilities(scores.with_bounds(self._bounds))
        return LevelRows(logs, targets, weights)

    def _discount_with_untallied(self, tally: Tally) -> float:
        """A design effect is a mean over the rows, so that of saved rows counts by their weight.

        If later rows repeat more, as many of the saved ones may be among their copies.
        """
        discount, weight = self._untallied
        share = weight / self._weight_scale.total if self._weight_scale else 0.0
        if (later := tally.discount()) > discount:
            share = max(2 * share - 1, 0)
        mean = share * discount + (1 - share) * later
        return mean if mean > NEGLIGIBLE else 1.0

    def _stream_without_rows(self) -> Stream | None:
        if (stream := self._stream) is None or not len(stream.values):
            return stream
        has_zeros = np.isinf(stream.values.min()) if self._logits else stream.values.min() <= 0
        form = self._logits, self.n_features_in_, bool(has_zeros), self._bounds
        return stream.without_rows(self.posterior_, Scores(stream.values, *form), self._options())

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
        self._stream, self._subgroups, self._falls = None, None, False
        self._tally, self._untallied = None, GPFitting._untallied

    def _store_fit(self, fit: Fit, rows: Checked, n_new: int) -> None:
        self.posterior_, self.elbo_, self.n_iter_, converged = fit
        self.temperature_ = rows[0].bounds.unit / self.posterior_.model.scaling.beta
        self._histogram = self.posterior_.input_histogram(rows[0], rows[2])
        self._keep_order(rows)
        self._n_rows += n_new
        if not converged:
            warn(
                f"The fit did not converge in {self.n_iter_} steps. The probabilities are valid "
                "but may not be the best; raise max_iter if it was reached, and otherwise look for "
                "scores or weights of extreme size.",
                ConvergenceWarning,
            )

    def _keep_order(self, rows: Checked) -> None:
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
        if self.forgetting:
            raise ValueError("forgetting needs partial_fit, which GPflow lacks. Leave it out.")

        from gpcal.gp.gpflow_bridge import fit_gpflow

        fit, model = fit_gpflow(blocks, scores, options, seed=self._seed, **parts)
        if not options.classwise:
            self._gpflow_model = serialise(model)
        return fit
