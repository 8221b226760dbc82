"""How `GPCalibration` adds further rows to a fit."""

from dataclasses import replace
from typing import Self, cast

import numpy as np

from gpcal._data.absent_classes import refuse_sorted_stream, warn_of_absent_classes
from gpcal._data.dataset import Dataset, WeightScale
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.repeats import NEGLIGIBLE, Clustering, Tally, row_keys
from gpcal._shift.summary import ScoreSummary
from gpcal._utils.messages import muted
from gpcal._utils.types import Floats
from gpcal.gp.features.fitting import rebased
from gpcal.gp.features.rows import LOWEST_LOG
from gpcal.gp.forgetting import FEWEST_ROWS, RATES, best_rate, recent_losses
from gpcal.gp.predicting import GPPredicting
from gpcal.gp.stream import KEPT_ROWS, Stream, faded_weights, recent_rows, update


class GPUpdating(GPPredicting):
    """The steps of `partial_fit`. They keep the weights of all rows in one unit."""

    def _add_rows(self, given: Dataset, shares: Floats | None, rate: float) -> None:
        """With their weights as they were given, and any soft labels."""
        rows = replace(given, scores=given.scores.with_bounds(self._bounds))
        self._update(rows.with_weights(self._rescaled(rows.weights)).with_soft_labels(shares), rate)

    def _add_rows_at_the_best_rate(self, given: Dataset, shares: Floats | None) -> None:
        """Each rate's fit predicts the rows, and then learns them. This one becomes the best."""
        if self._n_rows < FEWEST_ROWS:
            self._add_rows(given, shares, 0.0)
            return
        fits = [self._at_rate(rate) for rate in RATES]
        row_losses = [fit._row_losses(given, shares) for fit in fits]
        for fit, rate in zip(fits, RATES, strict=True):
            with muted(rate != self._rate):
                fit._add_rows(given, shares, rate)
        weights = (
            cast(WeightScale, fits[0]._weight_scale).in_rows(given.weights) / fits[0]._discount
        )
        losses = recent_losses(self._losses, np.array(row_losses), weights)
        best = fits.pop(best_rate(losses))
        self.__dict__ = vars(best) | {"_rivals": fits, "_losses": losses}

    def _at_rate(self, rate: float) -> Self:
        """A copy of the fit at that rate, with today's parameters. It may start from this fit."""
        source = next((fit for fit in self._rivals if fit._rate == rate), self)
        fit = self._snapshot()
        fit.__dict__ = vars(source) | self.get_params(deep=False) | {"_rivals": [], "_losses": None}
        if source._rate < rate:
            # Going on from the posterior alone limits the earlier rows' weight.
            fit._stream = fit._kept_features = None
        if fit._summary is not None:
            fit._set_class_prior(
                fit._summary, None if self._prior_ratio is None else self.class_prior_
            )
        return fit

    def _row_losses(self, rows: Dataset, shares: Floats | None) -> Floats:
        """At the class shares of the stream's own rows, whatever prior was stated."""
        schema, whole = self._feature_schema(), self._calibration_map()
        codes = schema.matched(rows.features).codes(schema.columns) if schema else []
        scores = rows.scores.with_bounds(self._bounds)
        logs = whole.without_class_prior().log_probabilities(scores, codes).clip(LOWEST_LOG)
        return -(
            logs[np.arange(len(rows)), rows.labels]
            if shares is None
            else np.sum(shares * logs, axis=1)
        )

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

    def _update(self, dataset: Dataset, forgetting: float) -> None:
        if (schema := self._feature_schema()) is not None:
            dataset = replace(dataset, features=schema.matched(dataset.features))
        earlier, self._rate = self._on_rows(), forgetting
        self._update_discount(dataset)
        self._is_straight &= self._kept_features is None
        new = dataset.with_weights(dataset.weights / self._discount)
        reweighting = earlier._discount / self._discount
        recent = self._update_common_map(new, forgetting, reweighting)

        # While a stream keeps all its rows, the features' bins and terms are chosen anew from them.
        kept = new.features if earlier._n_rows == 0 else None
        if self._kept_features is not None and new.features is not None:
            kept = self._kept_features.followed_by(new.features)
        if kept is not None and len(kept) == len(recent):
            self._effects = self._fit_features(replace(recent, features=kept))
            self._kept_features = None if self._stream and self._stream.approximation else kept
            return
        effects, self._kept_features = self._effects, None
        if effects is not None:
            evidence = effects.required_evidence()
            fading = reweighting * (1 - forgetting) ** new.weights.sum()
            # A batch fit may hold more rows than the stream would remember.
            fading /= max(1, forgetting * evidence.totals[0].sum())
            before = earlier._calibrate(recent.scores.with_bounds(earlier._bounds))
            now = self._calibration_map().common().log_probabilities(recent.scores)
            effects = replace(effects, evidence=evidence.weighted(fading))
            effects = rebased(effects, before, now, recent.weights)
        faded = new.with_weights(faded_weights(new.weights, forgetting))
        self._effects = self._fit_features(faded, effects)

    def _update_discount(self, dataset: Dataset) -> None:
        tally = Tally.of(*dataset.arrays, row_keys(dataset.scores.values))
        tally = tally if self._tally is None else self._tally.joined(tally)
        if dataset.scores.examples is not None:
            # A fit on one image alone would hide the error that its pixels share.
            predicted = self._calibrate(dataset.scores) if hasattr(self, "posterior_") else None
            self._clustering = self._clustering.joined(Clustering.of(*dataset.arrays, predicted))
        self._discount = max(self._discount_with_untallied(tally), self._clustering.design_effect())
        self._tally = tally.sample(KEPT_ROWS)

    def _update_common_map(self, new: Dataset, forgetting: float, reweighting: float) -> Dataset:
        """Return the rows that the update read exactly: the kept ones and the `new`."""
        before, stream = getattr(self, "posterior_", None), self._stream
        if before is not None and stream is None:
            totals = None if self._summary is None else self._summary.totals
            stream = Stream.after(before, self.elbo_, forgetting, totals)
        stream = stream and stream.reweighted(reweighting)
        rows, weight = recent_rows(stream, new, forgetting), new.weights.sum()
        if stream is not None and stream.approximation is not None and not forgetting:
            past, may_drift = stream.past_totals, self.forgetting == "auto"
            refuse_sorted_stream(
                past, rows.labels, rows.weights, len(new), self.classes_, may_drift
            )
        fit, self._stream = update(stream, before, rows, weight, forgetting, self._options())
        was_exact = stream is None or stream.approximation is None
        if was_exact and self._stream.approximation and not forgetting:
            # The first approximation is only good near the fit at which it is made.
            warn_of_absent_classes(rows.scores, rows.labels, self.classes_)
        self._bounds = rows.scores.bounds
        if before is None or self._summary is not None:
            summary = ScoreSummary.of(new.scores.with_bounds(self._bounds), new.labels, new.weights)
            if self._summary is not None:
                summary = self._summary.joined(summary, (1 - forgetting) ** weight)
            self._set_class_prior(summary, None if self._prior_ratio is None else self.class_prior_)
        self._store_fit(fit, rows, new.n_items or len(new))
        self.temperature_ = self._bounds.unit * float(np.exp(-self._stream.placement.log_beta))
        return rows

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
