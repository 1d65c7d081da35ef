"""The semi-supervised classifier for many related tasks."""

from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.validation import check_is_fitted, check_random_state

from gar.multitask._base import PAPER_SETTINGS, WalkClassifier
from gar.multitask._labels import UNLABELLED, encode_tasks, rows_by_task
from gar.multitask._likelihood import Likelihood, base_probabilities
from gar.multitask._links import (
    Links,
    feature_links,
    ordered_links,
    summarize_tasks,
    symmetric_links,
)
from gar.multitask._posterior import cross_validate, first_unless_beaten
from gar.multitask._prior import IndependentPrior, Prior, SharingPrior
from gar.multitask._transduction import Transduction

_SHARING = ("auto", "features", "symmetric", "ordered", "pooled", "none")
_CANDIDATES = (("features", 0.3), ("symmetric", 0.3), ("symmetric", 1.0), ("none", 1.0))


class MultitaskClassifier(WalkClassifier):
    """A `NeighborhoodClassifier` for each task, fitted together so that like tasks share labels.

    This is the semi-supervised multitask learner of Liu, Liao and Carin (2007). Each task has its
    own graph. A soft Dirichlet-process prior draws each task's parameters either from a
    zero-mean base or from near another task's.

    Parameters
    ----------
    sharing : str
        Which tasks a task may be drawn near. "ordered": those before it in `tasks_`.
        "symmetric": all others. "features": all others, favouring those whose rows look alike.
        "pooled": all tasks have one model. "none": each task is on its own. "auto" chooses
        the prior and `eta` by cross-validation on the labels.
    eta : float
        Standard deviation of a task's parameters about a task that it shares with.
    alpha : float
        Weight of the base in the prior, where another task weighs 1.
    shrink : bool
        Also hold the tasks' common model to the base prior. The paper does not, which lets
        parameters grow without bound when the labels are separable.
    random_state : int, RandomState or None
        Seeds the folds of "auto".
    n_neighbors, n_steps, bandwidth, weight_scale, intercept_scale, standardize, tol, max_iter
        As in `NeighborhoodClassifier`. All tasks are scaled together.

    Attributes
    ----------
    classes_, tasks_ : arrays
        The sorted labels and task ids.
    coef_, intercept_ : (tasks, outputs, features) and (tasks, outputs) arrays
        Each task's logistic model, in the units of `X`. Two classes have one output.
    sharing_, eta_ : str and float
        The prior that was used.
    task_similarity_ : (tasks, tasks) array
    label_distributions_, transduction_ : (rows, classes) and (rows,) arrays
        Probabilities and classes of the training rows, computed on first use.
    n_iter_ : int

    Examples
    --------
    >>> X = [[0.0], [1.0], [0.1], [0.9]]
    >>> model = MultitaskClassifier(n_steps=0).fit(X, [0, 1, -1, -1], tasks=["a", "a", "b", "b"])
    >>> model.predict([[0.0], [1.0]], tasks=["b", "b"])
    array([0, 1])
    """

    # Task ids are never optional for a model fitted with them, so routing need not be asked for.
    __metadata_request__fit = {"tasks": True}  # noqa: RUF012
    __metadata_request__predict = __metadata_request__fit
    __metadata_request__predict_proba = __metadata_request__fit
    __metadata_request__score = __metadata_request__fit

    def __init__(
        self,
        *,
        sharing: str = "auto",
        eta: float = 0.3,
        alpha: float = 0.3,
        shrink: bool = True,
        n_neighbors: int = 10,
        n_steps: int | str = 1,
        bandwidth: float | str = "auto",
        weight_scale: float = 1.0,
        intercept_scale: float = 2.0,
        standardize: bool = True,
        tol: float = 1e-5,
        max_iter: int = 2000,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.sharing = sharing
        self.eta = eta
        self.alpha = alpha
        self.shrink = shrink
        self.random_state = random_state
        super().__init__(
            n_neighbors=n_neighbors,
            n_steps=n_steps,
            bandwidth=bandwidth,
            weight_scale=weight_scale,
            intercept_scale=intercept_scale,
            standardize=standardize,
            tol=tol,
            max_iter=max_iter,
        )

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """Return a classifier with the settings of the paper's landmine experiment."""
        model = cls(sharing="ordered", eta=1.0, shrink=False, n_steps="half")
        return model.set_params(**{**PAPER_SETTINGS, **changes})

    @property
    def task_similarity_(self) -> NDArray:
        """``exp(-|theta_m - theta_l|^2 / 2)`` for each pair of `tasks_`, on scaled features."""
        check_is_fitted(self)
        return rbf_kernel(self._theta.reshape(len(self._theta), -1), gamma=0.5)

    def fit(self, X: ArrayLike, y: ArrayLike, tasks: ArrayLike | None = None) -> Self:
        """Fit to `X`, (rows, features). In `y`, -1, None and NaN mark unlabelled rows.

        `tasks` holds each row's task id, a number or a string. Without it there is one task.
        """
        rows, codes = self._prepare(X, y)
        ids = np.zeros(len(rows), int) if tasks is None else tasks
        self.tasks_, task_codes = encode_tasks(ids, len(rows))
        task_rows = rows_by_task(task_codes, len(self.tasks_))
        graphs = [self._graph(rows if len(task_rows) == 1 else rows[own]) for own in task_rows]
        taught = np.bincount(task_codes[codes != UNLABELLED], minlength=len(graphs)) > 0
        likelihood = self._likelihood(
            list(compress(graphs, taught)), [codes[own] for own in compress(task_rows, taught)]
        )
        n_taught, links = likelihood.shape[0], None
        if self.sharing in ("auto", "features") and n_taught > 1:
            summaries = summarize_tasks([graph.X for graph in graphs])
            links = feature_links(summaries[taught])

        self.sharing_, self.eta_ = self._choose_prior(likelihood, links)
        if self.sharing_ == "pooled":
            likelihood = likelihood.pooled()
        prior = self._prior(self.sharing_, self.eta_, n_taught, links)
        self._theta = np.empty((len(graphs), *likelihood.shape[1:]))
        self._theta[taught] = self._maximize(likelihood, prior)

        # Without labels, a task's posterior is its prior, whose mean stands for it.
        fitted = self._theta[taught]
        total_weight = n_taught + (0 if self.sharing_ == "pooled" else self.alpha)
        self._theta[~taught] = self._shared_theta = fitted.sum(axis=0) / total_weight
        if self.sharing_ == "features" and not taught.all():
            partners, weights = feature_links(summaries[taught], summaries[~taught])
            self._theta[~taught] = (
                np.einsum("ml,mlfo->mfo", weights, fitted[partners]) / total_weight
            )

        self.coef_, self.intercept_ = self._in_original_units(self._theta)
        self._transduction = Transduction(graphs, task_rows, self._theta, codes)
        return self

    def predict_proba(self, X: ArrayLike, tasks: ArrayLike | None = None) -> NDArray:
        """Return each row's class probabilities under its task's model, (rows, classes).

        A task that was not seen in training gets the mean of the sharing prior.
        """
        rows = self._scaled(X)
        if tasks is None:
            if len(self.tasks_) > 1:
                raise ValueError(
                    f"The model has {len(self.tasks_)} tasks: pass tasks=, the task id of each "
                    "row. In a search or cross-validation, first call "
                    "sklearn.set_config(enable_metadata_routing=True)."
                )
            return base_probabilities(rows, self._theta[0])
        ids, task_codes = encode_tasks(tasks, len(rows))
        if (ids.dtype.kind in "UT") != (self.tasks_.dtype.kind in "UT") and len(self.tasks_) > 1:
            raise ValueError(
                f"tasks holds ids such as {ids[0].item()!r}, but the model was fitted with ids "
                f"such as {self.tasks_[0].item()!r}: strings and numbers never match."
            )
        known = dict(zip(self.tasks_.tolist(), self._theta, strict=True))
        result = np.empty((len(rows), len(self.classes_)))
        for task, own in zip(ids.tolist(), rows_by_task(task_codes, len(ids)), strict=True):
            result[own] = base_probabilities(rows[own], known.get(task, self._shared_theta))
        return result

    def predict(self, X: ArrayLike, tasks: ArrayLike | None = None) -> NDArray:
        """Return the most probable class of each row."""
        probabilities = self.predict_proba(X, tasks)
        return self.classes_[probabilities.argmax(axis=1)]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        tasks: ArrayLike | None = None,
    ) -> float:
        """Return the accuracy on the labelled rows."""
        return self._accuracy(y, self.predict(X, tasks), sample_weight)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check_choice("sharing", _SHARING)
        self._check_positive("eta", "alpha")

    def _choose_prior(self, likelihood: Likelihood, links: Links | None) -> tuple[str, float]:
        n_tasks = likelihood.shape[0]
        if n_tasks == 1:
            return "none", self.eta
        if self.sharing != "auto":
            return self.sharing, self.eta
        priors = [self._prior(*candidate, n_tasks, links) for candidate in _CANDIDATES]
        rng = check_random_state(self.random_state)
        losses = cross_validate(likelihood, priors, max_iter=self.max_iter, rng=rng)
        return _CANDIDATES[first_unless_beaten(losses)]

    def _prior(self, sharing: str, eta: float, n_tasks: int, links: Links | None) -> Prior:
        scales, start_eta = self._prior_scales(), None
        if sharing in ("none", "pooled"):
            return IndependentPrior(scales)
        if sharing == "ordered":
            links = ordered_links(n_tasks)
        elif sharing == "symmetric" or links is None:
            links = symmetric_links(n_tasks)
            start_eta = self.weight_scale if eta < self.weight_scale else None
        return SharingPrior(scales, links, self.alpha, eta, self.shrink / n_tasks, start_eta)
