"""The classifier for many related tasks."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.validation import check_is_fitted, check_random_state, check_scalar

from gar.multitask._base import PAPER_SETTINGS, WalkClassifier
from gar.multitask._columns import Columns
from gar.multitask._hierarchy.model import HierarchicalModel
from gar.multitask._hierarchy.terms import Settings
from gar.multitask._labels import encode_tasks
from gar.multitask._paper.model import PaperModel
from gar.multitask._problem import Problem

# The kinds of sharing that each estimate offers.
_SHARING = {
    "average": ("auto", "features", "symmetric", "pooled"),
    "mode": ("ordered", "symmetric", "pooled", "none"),
}
_PAPER_ETA = 1.0


class MultitaskClassifier(WalkClassifier):
    """Classify many related tasks at once, so that each needs few labels.

    By default, a row's log-odds add up terms that all tasks share, terms that tasks with like rows
    share, and its task's own. The labels decide how large each kind is, and predictions average
    over what they leave uncertain. `paper` gives the model of Liu, Liao and Carin (2007) instead.

    Parameters
    ----------
    task_column : str or int, optional
        The name or position of the column of `X` that holds the task ids, in place of `tasks`.
        With it, any scorer, search or calibration of scikit-learn works.
    unlabelled : label, None or "auto"
        The label that marks an unlabelled row; None, NaN and "" always do. "auto" is -1, unless
        numeric labels also hold blanks or other negative numbers: then -1 is a class.
    sharing : str
        How tasks depart from their common model. "features": together, if their rows look alike.
        "symmetric": each in its own way. "auto": both. "pooled": not at all. "ordered": each is
        drawn near one before it in `tasks_`, as in the paper. "none": there is no common model.
    estimate : "auto", "average" or "mode"
        "average" is the default model. "mode" is the paper's: a logistic model for each task, at
        its most probable parameters. "auto" is "mode" only for "ordered" and "none".
    eta : float, optional
        Standard deviation of a task's parameters about those that it shares, on scaled features.
        By default "average" learns it, and "mode" takes 1.
    intercept_eta : float, optional
        The same for the intercept alone, under "average". By default it follows `eta`.
    nonlinear : bool
        Under "average", also share curves, interactions and a random forest.
    alpha : float
        Under "mode", the weight of the zero-mean base in the prior, where another task weighs 1.
    shrink : bool
        Under "mode", also hold the tasks' common model to the base prior. The paper does not,
        which lets parameters grow without bound when the labels are separable.
    n_neighbors : int
        How many of its nearest rows in its task each row is joined to.
    n_steps : int or "half"
        Length of the walk by which a label speaks for the rows around it. 0 is no walk.
    bandwidth : float, "auto" or "nearest"
        The walk's step size, as in `NeighborhoodClassifier`.
    weight_scale, intercept_scale : float
        Standard deviations of the base prior on each weight and on the intercept. Under
        "average", `weight_scale` only multiplies the first guess of the shared weights' size.
    standardize : bool
        Give each feature zero mean and unit variance over all rows of all tasks. "average"
        always does, since its priors assume it.
    tol : float
        Under "mode", the fit ends when no component of the gradient per label exceeds this.
    max_iter : int
        The most iterations.
    random_state : int, RandomState or None
        Seeds the nonlinear terms.

    Attributes
    ----------
    classes_, tasks_ : arrays
        The sorted labels and task ids.
    coef_, intercept_ : (tasks, outputs, features) and (tasks, outputs) arrays
        Each task's linear terms, in the units of `X`. Two classes have one output. Only under
        "mode" are they the whole model.
    sharing_, estimate_ : str
        The model that was fitted.
    eta_, intercept_eta_ : float
        As given, or else how far the fitted tasks' slopes and intercepts lie from their mean.
    task_similarity_ : (tasks, tasks) array
    label_distributions_, transduction_ : (rows, classes) and (rows,) arrays
        Probabilities and classes of the training rows, computed on first use.
    encoded_features_ : (features,) array
        The names of the features after text is one-hot encoded and gaps are marked.
    unlabelled_ : label or None
        What `unlabelled` came to.
    n_iter_ : int

    Examples
    --------
    >>> X = [[0.0], [1.0], [0.1], [0.9]]
    >>> model = MultitaskClassifier().fit(X, [0, 1, -1, -1], tasks=["a", "a", "b", "b"])
    >>> model.predict([[0.0], [1.0]], tasks=["b", "b"])
    array([0, 1])
    """

    # Task ids are never optional for a model fitted with them, so routing need not be asked for.
    __metadata_request__fit = {"tasks": True}  # noqa: RUF012
    __metadata_request__predict = __metadata_request__fit
    __metadata_request__predict_proba = __metadata_request__fit
    __metadata_request__decision_function = __metadata_request__fit
    __metadata_request__score = __metadata_request__fit

    def __init__(
        self,
        *,
        task_column: str | int | None = None,
        unlabelled: Any = "auto",
        sharing: str = "auto",
        estimate: str = "auto",
        eta: float | None = None,
        intercept_eta: float | None = None,
        nonlinear: bool = True,
        alpha: float = 0.3,
        shrink: bool = True,
        n_neighbors: int = 10,
        n_steps: int | str = 0,
        bandwidth: float | str = "auto",
        weight_scale: float = 1.0,
        intercept_scale: float = 2.0,
        standardize: bool = True,
        tol: float = 1e-5,
        max_iter: int = 2000,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.task_column = task_column
        self.unlabelled = unlabelled
        self.sharing = sharing
        self.estimate = estimate
        self.eta = eta
        self.intercept_eta = intercept_eta
        self.nonlinear = nonlinear
        self.alpha = alpha
        self.shrink = shrink
        self.n_neighbors = n_neighbors
        self.n_steps = n_steps
        self.bandwidth = bandwidth
        self.weight_scale = weight_scale
        self.intercept_scale = intercept_scale
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """Return a classifier with the model and settings of the paper's landmine experiment.

        Parameters
        ----------
        **changes
            Parameters to set otherwise.
        """
        model = cls(sharing="ordered", estimate="mode", shrink=False, n_steps="half")
        return model.set_params(**{**PAPER_SETTINGS, **changes})

    @property
    def task_similarity_(self) -> NDArray:
        """``exp(-|theta_m - theta_l|^2 / 2)`` for each pair of `tasks_`, on scaled features."""
        check_is_fitted(self, "_model")
        return rbf_kernel(self._model.theta.reshape(len(self.tasks_), -1), gamma=0.5)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        tasks: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit to labelled and unlabelled rows.

        Parameters
        ----------
        X : (rows, columns) array or data frame
            Numbers, text, categories or dates. Values may be missing.
        y : (rows,) array
            The classes, as numbers or strings. See `unlabelled`.
        tasks : (rows,) array, optional
            Each row's task id, a number or a string. By default there is one task.
        sample_weight : (rows,) array, optional
            How many labels each row counts as. A row of weight 0 is unlabelled.
        """
        columns = self._columns(X, reset=True)
        self._task_at = None if self.task_column is None else columns.position(self.task_column)
        features = [at for at in range(self.n_features_in_) if at != self._task_at]
        if not features:
            raise ValueError("X has no column of features besides task_column.")
        ids = self._task_ids(columns, tasks)
        self.tasks_, codes = encode_tasks(
            np.zeros(columns.n_rows, int) if ids is None else ids, columns.n_rows
        )
        self.sharing_, self.estimate_ = self.sharing, self._chosen_estimate()
        self._warn_of_unused_parameters()
        standardize = self.standardize or self.estimate_ == "average"
        problem = self._prepare(columns, features, y, codes, sample_weight, standardize)
        model = self._fit_mode(problem) if self.estimate_ == "mode" else self._fit_average(problem)
        self.coef_, self.intercept_ = self._adopt(problem, model)
        return self

    def predict_proba(self, X: ArrayLike, tasks: ArrayLike | None = None) -> NDArray:
        """Return each row's class probabilities, (rows, classes).

        Parameters
        ----------
        X : (rows, columns) array or data frame
            As in `fit`.
        tasks : (rows,) array, optional
            As in `fit`. A task that was not seen there is predicted as an average task.
        """
        columns = self._columns(X, reset=False)
        codes = self._task_codes(self._task_ids(columns, tasks), columns.n_rows)
        return self._model.probabilities(self._encoder.transform(columns), codes)

    def predict(self, X: ArrayLike, tasks: ArrayLike | None = None) -> NDArray:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : (rows, columns) array or data frame
            As in `fit`.
        tasks : (rows,) array, optional
            As in `fit`. A task that was not seen there is predicted as an average task.
        """
        return self._most_probable(self.predict_proba(X, tasks))

    def decision_function(self, X: ArrayLike, tasks: ArrayLike | None = None) -> NDArray:
        """Return the log-odds of the second of two classes, or else each log-probability.

        Parameters
        ----------
        X : (rows, columns) array or data frame
            As in `fit`.
        tasks : (rows,) array, optional
            As in `fit`. A task that was not seen there is predicted as an average task.
        """
        return self._decisions(self.predict_proba(X, tasks))

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        tasks: ArrayLike | None = None,
    ) -> float:
        """Return the accuracy on the labelled rows.

        Parameters
        ----------
        X : (rows, columns) array or data frame
            As in `fit`.
        y : (rows,) array
            The true classes, where known.
        sample_weight : (rows,) array, optional
            The weight of each row in the mean.
        tasks : (rows,) array, optional
            As in `fit`. A task that was not seen there is predicted as an average task.
        """
        return self._accuracy(y, self.predict(X, tasks), sample_weight)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check_choice("estimate", ("auto", *_SHARING))
        self._check_choice("sharing", tuple(dict.fromkeys(_SHARING["average"] + _SHARING["mode"])))
        offered = _SHARING[self._chosen_estimate()]
        if self.sharing not in offered:
            raise ValueError(
                f"With estimate={self.estimate!r}, sharing must be one of {offered}, got "
                f"{self.sharing!r}. estimate='auto' allows any."
            )
        given = [name for name in ("eta", "intercept_eta") if getattr(self, name) is not None]
        self._check_positive("alpha", *given)
        check_scalar(self.nonlinear, "nonlinear", (bool, np.bool_))

    def _chosen_estimate(self) -> str:
        if self.estimate != "auto":
            return self.estimate
        return "average" if self.sharing in _SHARING["average"] else "mode"

    def _warn_of_unused_parameters(self) -> None:
        unused = {"alpha", "shrink", "standardize", "tol"}
        if self.estimate_ == "mode":
            unused = {"intercept_eta"}
        if self.sharing in ("pooled", "none"):
            unused |= {"eta", "intercept_eta"}
        defaults = MultitaskClassifier()
        for name in sorted(unused):
            if getattr(self, name) != getattr(defaults, name):
                warnings.warn(
                    f"{name} has no effect with sharing={self.sharing!r} and "
                    f"estimate={self.estimate_!r}.",
                    stacklevel=3,
                )

    def _fit_mode(self, problem: Problem) -> PaperModel:
        self.eta_ = self.intercept_eta_ = self.eta or _PAPER_ETA
        return PaperModel(
            problem,
            self._prior_scales(problem),
            tol=self.tol,
            max_iter=self.max_iter,
            sharing=self.sharing,
            eta=self.eta_,
            alpha=self.alpha,
            shrink=self.shrink,
        )

    def _fit_average(self, problem: Problem) -> HierarchicalModel:
        settings = Settings(
            sharing=self.sharing,
            eta=self.eta,
            intercept_eta=self.intercept_eta or self.eta,
            nonlinear=self.nonlinear,
            weight_scale=self.weight_scale,
            intercept_scale=self.intercept_scale,
            max_iter=self.max_iter,
            seed=check_random_state(self.random_state).randint(2**31 - 1),
        )
        model = HierarchicalModel(problem, settings)
        slopes, intercepts = model.task_spread()
        self.eta_, self.intercept_eta_ = self.eta or slopes, settings.intercept_eta or intercepts
        return model

    def _task_ids(self, columns: Columns, tasks: ArrayLike | None) -> ArrayLike | None:
        if self._task_at is None:
            return tasks
        if tasks is not None:
            raise ValueError(f"Pass no tasks=: task_column={self.task_column!r} holds them.")
        return columns.values(self._task_at)

    def _task_codes(self, tasks: ArrayLike | None, n_rows: int) -> NDArray:
        """Return each row's index into `tasks_`, or their number for an unseen task."""
        if tasks is None:
            if len(self.tasks_) > 1:
                raise ValueError(
                    f"The model has {len(self.tasks_)} tasks: pass tasks=, the task id of each "
                    "row. Scorers, cross_val_predict and calibration cannot: for those, put the "
                    "ids in a column of X and name it in task_column=."
                )
            return np.zeros(n_rows, int)
        ids, codes = encode_tasks(tasks, n_rows)
        if (ids.dtype.kind in "UT") != (self.tasks_.dtype.kind in "UT") and len(self.tasks_) > 1:
            raise ValueError(
                f"tasks holds ids such as {ids[0].item()!r}, but the model was fitted with ids "
                f"such as {self.tasks_[0].item()!r}: strings and numbers never match."
            )
        known = {task: code for code, task in enumerate(self.tasks_.tolist())}
        return np.array([known.get(task, len(known)) for task in ids.tolist()])[codes]
