"""`Search`: the solvers with the caller running the trials."""

from __future__ import annotations

import copy
import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks, _files
from gar._checks import Array
from gar._files import PathLike
from gar._matching import matched
from gar._parallel import single_threaded_blas
from gar.library import Library
from gar.plants.kinematics import tips
from gar.plants.protocol import Plant, movements
from gar.solvers.base import Proposal
from gar.solvers.problem import Problem, check_options
from gar.solvers.result import Result
from gar.solvers.run import Run
from gar.solvers.solve import model_runner
from gar.tasks import Tasks

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """What to run next, with a row for each unfinished task.

    `expected` is the (A, T + 1, n) movement that the solver expects of `torques`. `reference` is
    the path to give the plant's joint controller, or None if the search has no `feedback`.
    """

    indices: Array
    q0: Array
    v0: Array
    dt: float
    torques: Array
    expected: Array
    reference: Array | None


class Search:
    """Ask for torques, run them yourself, and tell what the joints did.

    Options are those of `solve`, and:

    Parameters
    ----------
    torque_limit : float or (n,) array
        Required, and may be infinite. No trial exceeds it.
    cautious : bool
        Start with a fifth of the movement, and grow as the plant does what was expected.
    kinematics : object, optional
        With `tip`, and `inverse_kinematics` unless the tasks have a start. For Cartesian tasks.
    feedback : (kp, kd), optional
        The gains of the plant's own joint controller, which is then given `Trial.reference`.

    Examples
    --------
    >>> import gar
    >>> arm = gar.TwoLinkArm()
    >>> library = gar.Learner(arm).fit(gar.random_tasks(arm, 100, seed=0)).library
    >>> search = Search(gar.random_tasks(arm, 1, seed=1), library, torque_limit=20.0)
    >>> while not search.done:
    ...     trial = search.ask()
    ...     search.tell(arm.rollout(trial.q0, trial.torques, trial.dt))
    >>> search.result().converged
    array([ True])
    """

    def __init__(
        self,
        tasks: Tasks,
        library: Library,
        *,
        torque_limit: ArrayLike,
        method: str = "newton",
        tol: float | None = None,
        max_trials: int | None = None,
        max_primitives: int | None = None,
        effort: float = 0.0,
        model: Plant | None = None,
        seed: int = 0,
        cautious: bool = True,
        kinematics: Any = None,
        feedback: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> None:
        if torque_limit is None:
            raise ValueError("Search needs a torque_limit; pass float('inf') for none")
        tasks = matched(tasks, model if kinematics is None else kinematics, library)
        options = check_options(
            tasks,
            library,
            kinematics,
            method=method,
            tol=tol,
            max_trials=max_trials,
            torque_limit=torque_limit,
            max_primitives=max_primitives,
            effort=effort,
            feedback=feedback,
            cautious=cautious,
            seed=seed,
        )
        if tasks.steps.min() != tasks.steps.max():
            raise ValueError(
                "a trial is one array, so a Search needs equally long tasks; start one for each "
                "of tasks.chunks(len(tasks))"
            )
        self._pending: Proposal | None = None
        with single_threaded_blas():
            self._run = Run(Problem.of(tasks, kinematics), library.copy(), options)
            if (runner := model_runner(model, tasks, library)) is not None:
                self._run.rehearse_on(runner, np.arange(len(tasks)), None)

    @property
    def done(self) -> bool:
        return not len(self._run.active)

    def ask(self) -> Trial:
        """The next trial. Asking again before `tell` gives the same one."""
        if self.done:
            raise RuntimeError("the search is done; read its result()")
        run, active = self._run, self._run.active
        with single_threaded_blas():
            self._pending = self._pending or run.propose()
            expected = run.solver.expected(active, self._pending)
        return Trial(
            active.copy(),
            run.problem.path[active, 0],
            run.problem.v0[active],
            run.problem.dt,
            self._pending.torques.copy(),
            expected,
            copy.copy(self._pending.reference),
        )

    def tell(self, positions: ArrayLike, aborted: ArrayLike = False) -> None:
        """Report the (A, T + 1, n) joint positions of the trial, with the start as row 0.

        A task whose row holds NaN, or is marked in `aborted`, backs off.
        """
        if self._pending is None:
            raise RuntimeError("tell() needs a trial from ask() first")
        measured = movements("positions", positions, self._pending.torques.shape).copy()
        mask = np.asarray(aborted)
        if mask.dtype != bool:
            raise TypeError(f"aborted must be a mask of booleans, got {mask.dtype}")
        measured[_checks.broadcast("aborted", mask, (len(measured),)), 1:] = np.nan
        with single_threaded_blas():
            self._run.observe(self._pending, measured)
        self._pending = None

    def result(self) -> Result:
        """The best trial of each task so far."""
        if not self._run.rounds:
            raise RuntimeError("there is no result before the first trial")
        with single_threaded_blas():
            return copy.deepcopy(self._run.result())

    def save(self, path: PathLike) -> None:
        """Write the search with its tasks and library, at any point, even between ask and tell."""
        _files.write_archive(path, "search", FORMAT_VERSION, self._to_arrays())

    @classmethod
    def load(cls, path: PathLike, *, kinematics: Any = None) -> Search:
        """Resume a saved search. Cartesian tasks need their `kinematics` again."""
        with _files.read_archive(path, "search", FORMAT_VERSION) as arrays:
            if not (arrays["cartesian"] and kinematics is None):
                return cls._from_arrays(arrays, kinematics)
        raise TypeError("this search has Cartesian tasks, so it needs kinematics=")

    def __reduce__(self) -> tuple[Any, ...]:
        arrays = {name: np.array(value) for name, value in self._to_arrays().items()}
        return self._from_arrays, (arrays, self._run.problem.kinematics)

    def _to_arrays(self) -> dict[str, Any]:
        run, problem = self._run, self._run.problem
        arrays = run.to_arrays() | run.solver.library.to_arrays("library.")
        arrays |= {name: getattr(problem, name) for name in ("targets", "path", "v0", "dt")}
        arrays |= {f"options.{name}": value for name, value in vars(run.options).items()}
        if self._pending is not None:
            arrays |= {f"pending.{name}": value for name, value in self._pending._asdict().items()}
        arrays["cartesian"] = problem.kinematics is not None
        return {name: value for name, value in arrays.items() if value is not None}

    @classmethod
    def _from_arrays(cls, arrays: dict[str, Array], kinematics: Any) -> Search:
        def section(prefix: str) -> dict[str, Any]:
            return {
                name.removeprefix(prefix): value if value.ndim else value.item()
                for name, value in arrays.items()
                if name.startswith(prefix)
            }

        path = Tasks(arrays["path"], float(arrays["dt"]), v0=arrays["v0"])
        problem = Problem.of(path, None)
        library = Library.from_arrays(arrays, "library.")
        saved = section("options.")
        saved["torque_limit"] = saved.pop("limit")
        del saved["teaching"]
        options = check_options(path, library, None, **saved)
        if arrays["cartesian"]:
            shape = tips(kinematics, problem.path).shape
            targets = np.array(_checks.broadcast("targets", arrays["targets"], shape), float)
            problem = dataclasses.replace(problem, targets=targets, kinematics=kinematics)
        search = object.__new__(cls)
        with single_threaded_blas():
            search._run = Run(problem, library, options)
        search._run.restore(arrays)
        search._pending = Proposal(**pending) if (pending := section("pending.")) else None
        if search._pending is not None:
            best, rows = search._run.solver.best, search._run.active
            for name, values in pending.items():
                if values.shape != getattr(best, name)[rows].shape:
                    raise ValueError(f"pending.{name} does not fit the search")
        return search
