"""`GPCalibration`: it validates its input, calls the functions of `gp/`, and keeps their result."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from gpcal._batches import RowSample
from gpcal._data.arguments import (
    check_choice,
    check_count,
    check_flag,
    check_level,
    draw_seed,
    preview,
)
from gpcal._data.dense import FlatRows
from gpcal._data.inputs import FirstRows
from gpcal._data.positions import flatten_scores
from gpcal._data.scores import as_float_matrix
from gpcal._fits.accuracy import accuracy, most_probable
from gpcal._fits.fit import Fit
from gpcal._summaries.partitions import Given
from gpcal._utils.locks import lock_of
from gpcal._utils.pickles import to_plain
from gpcal._utils.types import (
    Arguments,
    Array,
    Attributes,
    Floats,
    IgnoreIndex,
    RandomState,
    TableLike,
)
from gpcal.base import Calibrator, stored_fit, with_fit
from gpcal.gp.engine import Options
from gpcal.gp.features.report import effect_table
from gpcal.gp.fit import GPFit
from gpcal.gp.fitting import Engine, fit_pooled_rows, fit_rows
from gpcal.gp.forgetting import check_forgetting
from gpcal.gp.pickled_objects import deserialise, serialise
from gpcal.gp.pooled_sample import PooledSample
from gpcal.gp.report import describe_fit, shared_curve
from gpcal.gp.updating import add_rows, start_stream

if TYPE_CHECKING:
    import gpflow
    import pandas as pd
    from matplotlib.axes import Axes

GPFLOW_PARTS = ("kernel", "mean_function")


def _is_on_numpy(calibrator: "GPCalibration") -> bool:
    has_gpflow_parts = calibrator.kernel is not None or calibrator.mean_function is not None
    return calibrator.engine != "gpflow" and not has_gpflow_parts


def _can_stream(calibrator: "GPCalibration") -> bool:
    if not _is_on_numpy(calibrator):
        raise AttributeError("partial_fit needs the NumPy engine. Use fit, or GPCalibration().")
    return True


def _are_some_columns(classes: Any, X: ArrayLike, class_axis: int) -> bool:
    """Return whether `classes` only repeats column indices, as scikit-learn's callers may."""
    listed, width = list(classes), as_float_matrix(flatten_scores(X, class_axis)[0], "X").shape[1]
    return len(listed) < width and listed == sorted(set(listed) & set(range(width)))


class GPCalibration(Calibrator):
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
        random_state: RandomState = 0,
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
    def fit_(self) -> GPFit:
        """All that was learned, as one frozen value. Its contents are no public interface."""
        fit = cast(GPFit, stored_fit(self))
        # These parameters may be set after the fit, and then change its predictions.
        n_draws = check_count("n_draws", self.n_draws) if self.monte_carlo else None
        if (n_draws, self.monotone) == (fit.options.n_draws, fit.options.monotone):
            return fit
        return replace(fit, options=replace(fit.options, n_draws=n_draws, monotone=self.monotone))

    @fit_.setter
    def fit_(self, fit: Fit) -> None:
        self._fitted = fit

    @property
    def temperature_(self) -> float:
        """The best single temperature."""
        return self.fit_.temperature

    @property
    def elbo_(self) -> float:
        """The variational bound on the labels' log-likelihood."""
        return self.fit_.elbo

    @property
    def n_iter_(self) -> int:
        """The steps that the optimiser took."""
        return self.fit_.n_iter

    @property
    def forgetting_(self) -> float:
        """The rate of forgetting that it now follows."""
        return self.fit_.forgetting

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
        paper: Arguments = {"classwise": False, "n_inducing_points": 10, "monte_carlo": True}
        return cls(logits=logits, **{"engine": "gpflow", **paper, **options})

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        subgroups: TableLike | None = None,
        *,
        features: TableLike | None = None,
        groups: ArrayLike | None = None,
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
        groups : array-like of shape (n,), optional
            As in `Calibrator.fit`. A correction then rests on at least five groups. By default,
            rows that agree in two fine-grained numeric features form a group.

        Returns
        -------
        self
            The fitted calibrator.
        """
        self._fit_rows(self._rows(Given(X, y, sample_weight, features, subgroups, groups)))
        return self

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
        return self.fit_.predict_proba(X, subgroups, features, self.class_axis)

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
        return self.fit_.predict_log_proba(X, subgroups, features, self.class_axis)

    def predict(
        self, X: ArrayLike, subgroups: TableLike | None = None, *, features: TableLike | None = None
    ) -> Array:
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
        return most_probable(self.fit_, X, subgroups, features, self.class_axis)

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
        rows = self._rows(Given(X, y, sample_weight, features, subgroups))
        return accuracy(self.fit_, rows)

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
        groups: ArrayLike | None = None,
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
        groups : array-like of shape (n,), optional
            As in `fit`. A group may return in later batches.

        Returns
        -------
        self
            The updated calibrator.
        """
        if classes is not None and _are_some_columns(classes, X, self.class_axis):
            classes = None
        rows = self._rows(Given(X, y, sample_weight, features, subgroups, groups))
        with lock_of(self):
            self.fit_ = self._with_further_rows(rows, classes)
        return self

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
        level = check_level(level)
        return self.fit_.predict_interval(X, level, subgroups, features, self.class_axis)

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
        return shared_curve(self.fit_, z)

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

    def summary(self) -> str:
        """What the fit found: the temperature, and which other terms and features mattered.

        Returns
        -------
        str
            A line for each term, with its evidence.
        """
        return describe_fit(self.fit_)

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
        return effect_table(self.fit_.required_effects())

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

        Notes
        -----
        The model does not enforce `monotone` or `increasing`, but the calibrator that comes back
        from it does. The safeguards for few rows, and the temperature's uncertainty, stay those of
        this fit. `NaturalGradient` needs a full covariance. Fits with over 24 classes, or with
        features and over two, have a partly diagonal one, so use Adam or L-BFGS for those.
        """
        fit = self.fit_
        from gpcal.gp.gpflow_bridge import to_gpflow

        return to_gpflow(fit, partial(with_fit, self))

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
        from gpcal.gp.from_gpflow import blank_fit, check_model, form_of, trained_fit

        check_model(model)
        if (origin := model.origin) is None:
            form = form_of(model, cls.__name__, logits, classes)
            n_draws = model.likelihood.num_monte_carlo_points
            new = cls.published(form.logits, classes=classes, n_draws=n_draws)
            before = blank_fit(model, form, _options(new), draw_seed(new.random_state))
        else:
            new, before = object.__new__(cls), origin.fit_
            new.__dict__.update(vars(origin))
            has_other_classes = classes is not None and not np.array_equal(classes, new.classes_)
            if logits not in (None, before.form.logits) or has_other_classes:
                raise ValueError("The model's fit had other logits or classes. Leave both out.")
        new.fit_ = fit = trained_fit(before, model)
        if fit.gpflow_model is not before.gpflow_model:  # It now has one of GPflow's curves.
            new.engine, new.increasing = "gpflow", fit.options.increasing or new.increasing
        return new

    def __getstate__(self) -> Attributes:
        state = super().__getstate__()
        return state | {name: to_plain(serialise(state[name])) for name in GPFLOW_PARTS}

    def _flatten(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> FlatRows:
        if hasattr(self.n_classes, "fit"):  # Then X holds features, and its errors would mislead.
            raise ValueError(
                "GPCalibration takes scores, not a classifier. Use CalibratedClassifier to wrap it."
            )
        return super()._flatten(X, y, sample_weight)

    def _check_first_rows(self, rows: FlatRows, classes: ArrayLike | None) -> FirstRows:
        first = super()._check_first_rows(rows, classes)
        if self.n_classes not in (None, n_classes := len(first.form.classes)):
            raise ValueError(
                f"n_classes is {self.n_classes!r}, but the scores have {n_classes} classes. Pass "
                "one column per class, or leave n_classes out."
            )
        return first

    def _fit_rows(self, rows: FlatRows) -> None:
        first, options = self._check_first_rows(rows, self.classes), _options(self)
        seed = draw_seed(self.random_state)
        self.fit_ = fit_rows(first, options, seed, self._gpflow_engine(seed))

    def _with_further_rows(self, rows: FlatRows, classes: ArrayLike | None) -> GPFit:
        options = _options(self)
        if self._fitted is None:
            first = self._check_first_rows(rows, self.classes if classes is None else classes)
            # scikit-learn's callers pass the classes sorted, so these do not tell the event.
            form = replace(first.form, are_classes_listed=self.classes is not None)
            return start_stream(first._replace(form=form), options, draw_seed(self.random_state))
        fit = self.fit_
        if classes is not None and not np.array_equal(classes, fit.form.classes):
            raise ValueError(f"classes must stay {preview(fit.form.classes)}. Leave it out.")
        return add_rows(fit, fit.form.check_further_rows(rows), options)

    def _new_samples(self, max_scores: int) -> list[RowSample]:
        pooled = PooledSample(max_scores // 2, check_flag("logits", self.logits))
        pooled.is_complete = _is_on_numpy(self) and not self.exact
        return [RowSample(max_scores), pooled]

    def _fit_samples(self, *samples: RowSample) -> None:
        """If the whole rows are not all the rows, the pooled ones are fitted."""
        whole, pooled = samples[0].rows, cast(PooledSample, samples[1])
        if not samples[0].has_every_row and pooled.is_complete:
            first = self._check_first_rows(whole, self.classes)
            if pooled.suits(first.form.bounds, first.form.classes):
                seed = draw_seed(self.random_state)
                self.fit_ = fit_pooled_rows(first, pooled, _options(self), seed)
                return
        self._fit_rows(whole)

    def _gpflow_engine(self, seed: int) -> Engine | None:
        if _is_on_numpy(self):
            return None
        parts = {name: deserialise(getattr(self, name)) for name in GPFLOW_PARTS}
        if self.engine == "numpy":
            given = next(name for name, part in parts.items() if part is not None)
            raise ValueError(f"{given} needs GPflow. Leave it out, or pass engine='gpflow'.")
        if check_forgetting(self.forgetting):
            raise ValueError("forgetting needs partial_fit, which GPflow lacks. Leave it out.")

        from gpcal.gp.gpflow_bridge import fit_gpflow

        return partial(fit_gpflow, seed=seed, **parts)


def _options(calibrator: GPCalibration) -> Options:
    check_choice("engine", calibrator.engine, ("auto", "numpy", "gpflow"))
    monotone = check_flag("monotone", calibrator.monotone)
    n_draws, is_auto = check_count("n_draws", calibrator.n_draws), calibrator.increasing == "auto"
    return Options(
        classwise=check_flag("classwise", calibrator.classwise) and not monotone,
        monotone=monotone,
        n_inducing=check_count("n_inducing_points", calibrator.n_inducing_points, minimum=2),
        max_iter=check_count("max_iter", calibrator.max_iter),
        exact=check_flag("exact", calibrator.exact),
        increasing=None
        if is_auto
        else check_flag('increasing, if not "auto",', calibrator.increasing),
        forgetting=check_forgetting(calibrator.forgetting),
        n_draws=n_draws if check_flag("monte_carlo", calibrator.monte_carlo) else None,
    )
