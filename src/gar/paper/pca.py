"""The PCA library, which Chhabra and Jacobs (2008) compare their own with."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gar import _checks, _parallel
from gar.library import Library
from gar.paper.feedback import feedback_error_learning
from gar.plants.protocol import Plant
from gar.plants.rigid.simulated import SimulatedArm
from gar.settings import SETTINGS
from gar.solvers.problem import Problem, joint_count
from gar.tasks import DEFAULT_TOLERANCE, Tasks

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def pca_library(
    plant: Plant,
    examples: Tasks | ArrayLike,
    components: int = 30,
    *,
    dt: float | None = None,
    start: ArrayLike | None = None,
) -> Library:
    """A library of the leading principal components of some torque sequences.

    The mean is not removed, since a library has no offset: the components span the examples as
    well as any `components` sequences can. Each is scaled to its RMS score, and run once on the
    plant to record what it does.

    Parameters
    ----------
    plant : Plant
    examples : Tasks, or (B, T, n) torques with their `dt`
        Tasks are taught by feedback-error learning, which needs one of gar's own arms.
    components : int
        The library is smaller if the examples span fewer.
    dt : float, optional
        The time step of torques.
    start : (n,) array, optional
        The posture that components are run from. The default is the plant's `home`, or zero.

    Examples
    --------
    >>> import gar
    >>> arm = gar.TwoLinkArm()
    >>> pca_library(arm, gar.random_tasks(arm, 200, seed=0), 20).torques.shape
    (20, 100, 2)
    """
    components = _checks.count("components", components)
    library = Library.for_plant(plant)
    if library.gravity == "on":
        raise ValueError("no component would hold the plant up; use gravity='compensated'")
    if isinstance(examples, Tasks):
        if dt is not None:
            raise ValueError("dt= is for torques: tasks have their own")
        dt, examples = examples.dt, _taught(plant, examples)
    torques, dt = _checks.finite_array("examples", examples), _checks.positive("dt", dt)
    if torques.ndim != 3 or not torques.any():
        raise ValueError(f"examples must be (B, T, n) torques, not all zero; got {torques.shape}")
    with _parallel.single_threaded_blas():
        _, sizes, axes = np.linalg.svd(torques.reshape(len(torques), -1), full_matrices=False)
    kept = np.flatnonzero(sizes > 1e-10 * sizes[0])[:components]
    # The sign of a singular vector depends on the LAPACK build.
    signs = np.sign(axes[kept, np.abs(axes[kept]).argmax(axis=1)])
    sequences = axes[kept] * (signs * sizes[kept] / np.sqrt(len(torques)))[:, None]
    sequences = sequences.reshape(-1, *torques.shape[1:])
    start = getattr(plant, "home", 0.0) if start is None else start
    q0 = _checks.broadcast("start", _checks.finite_array("start", start), sequences[:, 0].shape)
    return library.add(sequences, plant.rollout(q0.copy(), sequences, dt), dt)


def _taught(arm: Plant, tasks: Tasks) -> _checks.Array:
    if not isinstance(arm, SimulatedArm):
        raise TypeError("only gar's own arms can be taught tasks; pass torques and dt= instead")
    joint_count(tasks, arm.n_joints, 0, arm)
    if tasks.steps.min() != tasks.steps.max():
        raise ValueError("principal components need equally long tasks")
    tol = DEFAULT_TOLERANCE[tasks.space]
    lesson = feedback_error_learning(arm, Problem.of(tasks, arm), SETTINGS.teaching_aim * tol)
    if lesson.rmse.min() > tol:
        raise ValueError("feedback-error learning followed none of the tasks")
    return lesson.torques[lesson.rmse <= tol]
