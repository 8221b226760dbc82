"""The `GPCalibration` estimator: its public methods, and what of it is stored."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpcal._data.arguments import (
    check_level,
    preview,
    to_numpy,
)
from gpcal._data.dense import FlatRows
from gpcal._data.features import feature_arguments
from gpcal._data.positions import flatten_scores
from gpcal._data.scores import as_float_matrix, check_scores
from gpcal._utils.pickles import to_plain
from gpcal._utils.snapshots import reads_one_state
from gpcal._utils.types import Floats, IgnoreIndex, TableLike
from gpcal.gp.features.report import describe_effects, effect_table
from gpcal.gp.forgetting import check_forgetting
from gpcal.gp.storage import (
    PickledObject,
    check_draws,
    is_gpflow_object,
    packed,
    serialise,
    unpacked,
    with_packed_hessian,
    with_unpacked_hessian,
)
from gpcal.gp.uncertainty import (
    describe,
)
from gpcal.gp.updating import GPUpdating

if TYPE_CHECKING:
    import gpflow
    import pandas as pd
    from matplotlib.axes import Axes


def _can_stream(calibrator: "GPCalibration") -> bool:
    if not calibrator._is_on_numpy():
        raise AttributeError("partial_fit needs the NumPy engine. Use fit, or GPCalibration().")
    return True


def _are_some_columns(classes: Any, rows: ArrayLike) -> bool:
    """Whether `classes` only repeats column indices, as scikit-learn's callers may."""
    listed, width = list(classes), as_float_matrix(rows, "X").shape[1]
    return len(listed) < width and listed == sorted(set(listed) & set(range(width)))


class GPCalibration(GPUpdating):
    """Gaussian-process calibration of a classifier's scores. The defaults need no tuning.

    Each score passes through a temperature, a curve with a Gaussian-process prior and terms for
    its class; the softmax of the results is the calibrated probability. Terms that the data do
    not support shrink away.

    Parameters
    ----------
    n_classes : int, optional
        Only checked against the scores.
    logits : bool
        Whether the scores are logits rather than probabilities.
    classes : array-like of shape (K,), optional
        The label of each column of scores.
    class_axis, ignore_index
        For dense outputs and padding, as in `Calibrator`.
    classwise : bool
        Whether classes may be corrected one against another. False keeps the shared curve alone.
    monotone : bool
        Guarantee that the order of classes within every row, and so accuracy, is unchanged.
        This leaves out the class terms, whatever `classwise` says.
    engine : {"auto", "numpy", "gpflow"}
        "auto" is GPflow if `kernel` or `mean_function` is given, else NumPy.
    kernel, mean_function : GPflow objects, optional
        The prior of a curve on the raw scores; they default to the published ones. The fit
        trains copies.
    n_inducing_points : int
        Inducing points of the shared curve.
    monte_carlo : bool
        Predict by averaging over the posterior instead of at its mean.
    n_draws : int
        Draws in that average.
    forgetting : float or "auto"
        For `partial_fit` under drift: the share of its weight that a row loses with each later
        row. With 0.001, about the last 1,000 rows count. "auto" follows whichever of 0, 0.001 and
        0.01 has lately predicted best.
    max_iter : int
        Limit on the optimiser's steps.
    random_state : int, NumPy generator or None
        Seeds the draws for `monte_carlo` and `predict_interval`, once per fit.
    exact : bool
        Whether `fit` reads every score. By default it bins or samples very many rows, pools
        each row's smallest scores when there are more than 24 classes, and computes a large fit in
        single precision. That is many times faster. `partial_fit` always pools.
    increasing : {"auto", True, False}
        For two classes, whether a higher score never gets a lower probability. "auto" keeps the
        order on the NumPy engine unless the rows are clearly against it, and then warns.

    Attributes
    ----------
    temperature_ : float
        The best single temperature, from which the fit starts; above 1 if the classifier was
        overconfident.
    elbo_ : float
        The variational bound on the labels' log-likelihood, summed over rows.
    forgetting_ : float
        The rate of forgetting that it now follows.
    n_iter_ : int
    classes_ : ndarray of shape (K,)

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> truth = 2 * rng.normal(size=(2000, 3))
    >>> labels = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)
    >>> calibrator = GPCalibration(logits=True).fit(3 * truth, labels)
    >>> round(calibrator.temperature_)
    3
    """

    def __init__(
        self,
        n_classes: int | None = None,
        *,
        logits: bool = False,
        classes: ArrayLike | None = None,
        classwise: bool = True,
        monotone: bool = False,
        engine: str = "auto",
        kernel: Any = None,
        mean_function: Any = None,
        n_inducing_points: int = 16,
        monte_carlo: bool = False,
        n_draws: int = 100,
        forgetting: float | str = "auto",
        max_iter: int = 1000,
        random_state: Any = 0,
        exact: bool = False,
        increasing: bool | str = "auto",
        class_axis: int = -1,
        ignore_index: IgnoreIndex = None,
    ) -> None:
        super().__init__(
            logits=logits, classes=classes, class_axis=class_axis, ignore_index=ignore_index
        )
        self.n_classes = n_classes
        self.classwise = classwise
        self.monotone = monotone
        self.engine = engine
        self.kernel = kernel
        self.mean_function = mean_function
        self.n_inducing_points = n_inducing_points
        self.monte_carlo = monte_carlo
        self.n_draws = n_draws
        self.forgetting = forgetting
        self.max_iter = max_iter
        self.random_state = random_state
        self.exact = exact
        self.increasing = increasing

    @property
    def forgetting_(self) -> float:
        """The rate of forgetting that it now follows."""
        check_is_fitted(self)
        return self._rate

    @classmethod
    def published(cls, logits: bool = False, **options: Any) -> Self:
        """Create the configuration of Wenger et al., on GPflow.

        It has one curve on the raw scores with ten inducing points, and predicts by Monte Carlo.

        Parameters
        ----------
        logits : bool
            Whether the scores are logits rather than probabilities.
        **options
            Parameters to override. `monte_carlo=False` gives the paper's mean approximation.

        Returns
        -------
        GPCalibration
            An unfitted calibrator.
        """
        paper: dict[str, Any] = {"classwise": False, "n_inducing_points": 10, "monte_carlo": True}
        return cls(logits=logits, **{"engine": "gpflow", **paper, **options})

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
    ) -> Self:
        """Learn the calibration map. If this raises, an earlier fit stays intact.

        Parameters
        ----------
        X, y, sample_weight
            As in `Calibrator.fit`.
        subgroups : data frame, series or array-like of shape (n,) or (n, columns), optional
            Features that are all categories, whatever their type, such as a hospital's number.
        features : data frame, series, dict of columns or array-like of shape (n, columns), optional
            What else is known of each row: numbers, text, booleans or dates, with or without gaps.
            The probabilities then depend on them, as far as the rows support that. Dense outputs
            take one row per example.

        Returns
        -------
        self
            The fitted calibrator.
        """
        with self._all_or_nothing() as trial:
            given = trial._flatten(X, y, sample_weight)
            trial._fit_anew(given.with_features(features, subgroups), None, None)
        return self

    @reads_one_state
    def predict_proba(
        self, X: ArrayLike, subgroups: TableLike | None = None, *, features: TableLike | None = None
    ) -> Floats:
        """Calibrate scores.

        Parameters
        ----------
        X : array-like
            Scores in the form that `fit` was given.
        subgroups, features : optional
            The columns that `fit` was given, if any. A new level gets no correction.

        Returns
        -------
        float64 array
            Probabilities, as from `Calibrator.predict_proba`.
        """
        scores, positions = self._check_new_scores(X)
        codes = self._codes(positions, features, subgroups)
        return positions.restore(self._calibration_map().probabilities(scores, codes))

    @reads_one_state
    def predict_log_proba(
        self, X: ArrayLike, subgroups: TableLike | None = None, *, features: TableLike | None = None
    ) -> Floats:
        """Calibrate scores, and return the logarithms of the probabilities.

        Parameters
        ----------
        X, subgroups, features
            As in `predict_proba`.

        Returns
        -------
        float64 array
            As from `Calibrator.predict_log_proba`.
        """
        scores, positions = self._check_new_scores(X)
        codes = self._codes(positions, features, subgroups)
        return positions.restore(self._calibration_map().log_probabilities(scores, codes))

    @reads_one_state
    def predict(
        self, X: ArrayLike, subgroups: TableLike | None = None, *, features: TableLike | None = None
    ) -> NDArray[Any]:
        """The most probable label of each row after calibration.

        Parameters
        ----------
        X, subgroups, features
            As in `predict_proba`.

        Returns
        -------
        ndarray
            Labels from `classes_`, in X's shape without the class axis.
        """
        return self._most_probable(self.predict_proba(X, **feature_arguments(features, subgroups)))

    @reads_one_state
    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
    ) -> float:
        """The accuracy after calibration. `gpcal.metrics` judges the probabilities.

        Parameters
        ----------
        X, y, sample_weight, subgroups, features
            As in `fit`.

        Returns
        -------
        float
            The share of the labelled rows that `predict` gets right.
        """
        return self._accuracy(self._flatten(X, y, sample_weight).with_features(features, subgroups))

    @available_if(_can_stream)
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
    ) -> Self:
        """Update the fit with more rows, at a cost that does not grow with those seen before.

        It may start from nothing, from `fit` or from a loaded file, on the NumPy engine. If this
        raises, the fit stays as it was. Several threads may call it, and predict meanwhile.

        Parameters
        ----------
        X : array-like of shape (n, K), (n,) or (n, 1)
            The new rows' scores.
        y : array-like of shape (n,)
            The true labels, hard or soft as in `fit`.
        classes : array-like of shape (K,), optional
            The label of each column. Give it here or to the constructor if the first rows may lack
            some.
        sample_weight : array-like of shape (n,), optional
            As in `fit`.
        subgroups, features : optional
            As in `fit`; required once the calibrator has any. New levels join the known ones.

        Returns
        -------
        self
            The updated calibrator.
        """
        forgetting = check_forgetting(self.forgetting)
        if classes is not None and _are_some_columns(
            classes, flatten_scores(X, self.class_axis)[0]
        ):
            classes = None
        with self._all_or_nothing() as trial:
            rows = trial._flatten(X, y, sample_weight).with_features(features, subgroups)
            if not hasattr(self, "classes_"):
                given = self.classes if classes is None else classes
                dataset = trial._check_first_rows(rows, None, None, given)
                trial._begin()
                trial._update(dataset, forgetting or 0.0)
            elif classes is not None and not np.array_equal(classes, trial.classes_):
                raise ValueError(f"classes must stay {preview(trial.classes_)}. Leave it out.")
            elif forgetting is None:
                trial._add_rows_at_the_best_rate(*trial._check_further_rows(rows))
            else:
                trial._rivals, trial._losses = [], None
                trial._add_rows(*trial._check_further_rows(rows), forgetting)
        return self

    @reads_one_state
    def predict_interval(
        self,
        X: ArrayLike,
        level: float = 0.9,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
    ) -> tuple[Floats, Floats]:
        """Compute a credible interval for every probability.

        It is Gaussian in log-odds, and always contains the value of `predict_proba`. It assumes
        that the model can express the true map. Among more than two classes, the model reads only
        the differences between logits, so it cannot undo a distortion of each raw logit.

        Parameters
        ----------
        X : array-like
            Scores in the form that `fit` was given.
        level : float
            The probability that the interval holds, such as 0.9.
        subgroups, features : optional
            As in `predict_proba`.

        Returns
        -------
        lower, upper : ndarray
            The ends of the intervals, shaped like the probabilities.
        """
        level, (scores, positions) = check_level(level), self._check_new_scores(X)
        lower, upper = self._intervals(scores, self._codes(positions, features, subgroups), level)
        return positions.restore(lower), positions.restore(upper)

    @reads_one_state
    def latent(self, z: ArrayLike) -> tuple[Floats, Floats]:
        """Evaluate the shared curve, temperature included.

        The softmax ignores the curve's level, so the variance keeps the prior's uncertainty of it.

        Parameters
        ----------
        z : array-like
            One class's probability or, with `logits=True`, its log-odds (on the GPflow engine, its
            raw logit).

        Returns
        -------
        mean, variance : ndarray
            The posterior's moments, shaped like `z`.
        """
        check_is_fitted(self)
        values = to_numpy(z, "z")
        if self._logits:  # not through check_scores, which would refuse a grid on [0, 1]
            log_odds = values.astype(np.float64).ravel() / self._bounds.unit
            if not np.isfinite(log_odds).all():
                raise ValueError("z contains NaN or infinity. Pass finite log-odds.")
        else:
            scores = check_scores(values.ravel(), logits=False, name="z").with_bounds(self._bounds)
            log_odds = np.diff(scores.shifted_logits(), axis=0)[0]
        mean, variance = self.posterior_.shared_curve(log_odds)
        return mean.reshape(values.shape), variance.reshape(values.shape)

    @reads_one_state
    def plot_latent(self, ax: "Axes | None" = None, *, level: float = 0.9) -> "Axes":
        """Draw the shared curve with its credible band, its prior mean and where the data lie.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default, on a new figure.
        level : float
            The probability that the interval holds, such as 0.9.

        Returns
        -------
        Axes
            The axes that were drawn on.
        """
        from gpcal.plots import LatentDisplay

        return LatentDisplay.from_estimator(self, level=level).plot(ax)

    @reads_one_state
    def summary(self) -> str:
        """What the fit found: the temperature, and which other terms and features mattered.

        Returns
        -------
        str
            A line for each term, with its evidence.
        """
        check_is_fitted(self)
        title = f"GP calibration of {len(self.classes_)} classes on {self._n_rows:,} rows"
        if self._discount > 1:
            is_dense = self._discount == self._clustering.design_effect()
            cause = "correlation within examples" if is_dense else "copies and weights"
            title += f", discounted by {self._discount:.4g} for {cause}"
        lines = [title, *describe(self.posterior_, self.temperature_)]
        if self._rate:
            lines.append(f"{'forgetting':20} about the last {1 / self._rate:,.0f} rows count")
        if self._falls:
            lines.append(f"{'order':20} not increasing: the rows are clearly against it")
        if not np.isnan(self.elbo_):
            lines.append(f"{'ELBO':20} {self.elbo_:.1f}")
        return "\n  ".join(lines + (describe_effects(self._effects) if self._effects else []))

    @reads_one_state
    def feature_effects(self) -> "pd.DataFrame":
        """Which features matter. `gpcal.plots.FeatureEffectDisplay` shows how.

        Returns
        -------
        DataFrame
            A row for each `feature` with its `kind`, the largest `effect` first. That is the
            standard deviation, over the calibration rows, of what it adds to the log-odds. It is
            made up of the `shift` of the log-odds, of the `sharpness`, which is a relative change
            of their slope, and of what it does together with the features that it `acts_with`.
        """
        return effect_table(self._required_effects())

    @reads_one_state
    def to_gpflow(self) -> "gpflow.models.BayesianModel":
        """Convert the fit to a GPflow model, which GPflow's optimisers can train further.

        Returns
        -------
        gpflow.models.BayesianModel
            A new model, which reads rows of scores as they are. It is a `SharedSVGP` if the fit
            has no class terms and no changed class shares. Its `num_data` is that of the fit, so
            its bound suits minibatches of those rows; set it anew to train on others. With features
            or subgroups it holds their terms, reads the rows that its method `inputs` makes, and
            has the model of the scores alone as `common`.
        """
        check_is_fitted(self)
        from gpcal.gp.gpflow_bridge import to_gpflow

        return to_gpflow(self)

    @classmethod
    def from_gpflow(
        cls,
        model: "gpflow.models.BayesianModel",
        *,
        logits: bool | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Convert a GPflow model, as it is now, to a fitted calibrator.

        Parameters
        ----------
        model : gpflow.models.BayesianModel
            One that `to_gpflow` made, or a `SharedSVGP` of your own.
        logits : bool, optional
            Whether a model of your own reads logits. Its mean function says so if it is
            `Identity`, and says probabilities if it is `Log`.
        classes : array-like of shape (K,), optional
            The label of each column, for a model of your own.

        Returns
        -------
        GPCalibration
            A new calibrator. The model holds no rows, so its `elbo_` is NaN.
        """
        from gpcal.gp.from_gpflow import from_gpflow

        return from_gpflow(cls, model, logits, classes)

    @reads_one_state
    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        for name in ("kernel", "mean_function"):
            state[name] = to_plain(serialise(state[name]))
        if state.get("_stream") is None:  # Only a stream's pickle may hold rows.
            state.pop("_tally", None)
        return state

    def _get_state(self) -> dict[str, Any]:
        exact = self.monte_carlo or self._stream is not None
        stored = {
            "posterior_": self.posterior_ and packed(self.posterior_, exact),
            "_stream": self._stream_without_rows(),
            "_effects": self._effects and with_packed_hessian(self._effects.without_rows()),
        }
        return super()._get_state() | stored

    def _set_state(self, state: dict[str, Any]) -> None:
        posterior, effects = state["posterior_"], state.get("_effects")
        restored = {
            "posterior_": posterior and unpacked(posterior, len(self.classes_)),
            "_effects": effects and with_unpacked_hessian(effects),
        }
        super()._set_state(state | restored)
        if self.monte_carlo:
            check_draws(self.n_draws, self.posterior_)

    def _get_unshipped_state(self) -> list[Any]:
        fits: list[Self] = [self, *self._rivals]
        effects = [fit._effects for fit in fits if fit._effects is not None]
        has_rare = any(getattr(c, "rare", ()) for each in effects for c in each.model.columns)
        return list(map(with_packed_hessian, effects)) if has_rare else []

    def _set_unshipped_state(self, state: list[Any]) -> None:
        fits: list[Self] = [self, *self._rivals]
        for fit, effects in zip(fits, state, strict=True):
            fit._effects = with_unpacked_hessian(effects)

    def _get_saved_parameters(self) -> dict[str, Any]:
        parameters = {
            name: PickledObject(type(value).__name__) if is_gpflow_object(value) else value
            for name, value in super()._get_saved_parameters().items()
        }
        if isinstance(parameters.get("random_state"), np.random.Generator | np.random.RandomState):
            parameters["random_state"] = self._seed
        return parameters

    def _flatten(self, X: Any, y: Any, sample_weight: Any) -> FlatRows:
        if hasattr(self.n_classes, "fit"):  # then X holds features, and its errors would mislead
            raise ValueError(
                "GPCalibration takes scores, not a classifier. Use CalibratedClassifier to wrap it."
            )
        return super()._flatten(X, y, sample_weight)

    def _for_predictions(self) -> Self:
        fit = self._snapshot()
        dropped = dict.fromkeys(["_stream", "_tally", "_kept_features", "_losses"])
        effects = self._effects and self._effects.without_rows()
        fit.__dict__ = (
            vars(super()._for_predictions()) | dropped | {"_rivals": [], "_effects": effects}
        )
        return fit
