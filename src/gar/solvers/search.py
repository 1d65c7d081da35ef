"""`Search`: the solvers with the caller running the trials."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks, _files
from gar._checks import Array
from gar._files import PathLike
from gar._matching import matched
from gar._parallel import single_threaded_blas
from gar.errors import MeasurementError
from gar.library import Library
from gar.limits import Limits
from gar.plants.description import Description, describe, gain_matrices
from gar.plants.protocol import Plant, blank_after, movements
from gar.solvers import migrations, search_file
from gar.solvers.options import check_options
from gar.solvers.problem import Problem
from gar.solvers.rehearsal import rehearse
from gar.solvers.result import Result
from gar.solvers.search_file import Saved
from gar.solvers.solve import checked_commands, model_runner
from gar.tasks import Tasks
from gar.trials import Role, Trial

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Search:
    """Ask for commands, run them yourself, and tell what the joints did.

    Parameters
    ----------
    tasks : Tasks
        All equally long.
    library : Library or None
        It is not changed. `search.library` is a copy with all that the trials taught.
    command : "torque", "position", "velocity" or "signal", optional
        The default is the library's, or "torque".
    limits : Limits, optional
        The commands must be bounded: by `command`, which may be infinite, or for setpoints by
        `position` or `velocity`.
    torque_limit : float or (n,) array, optional
        The short form of symmetric command limits.
    feedback : (kp, kd) or True, optional
        The gains of the plant's own controller, or True if they are not known. That controller is
        to be given `Trial.reference`.
    rest_command : (m,) array or callable, optional
        The command that the machine is being sent while it waits at `q0`, or a function of `q0`.
    gravity : "none", "on" or "compensated", optional
        What the machine does about its weight. A library that was learned otherwise is refused.
    cautious : bool
        Check the library first: where a changed load could carry a whole trial past the limits,
        the first one is short.
    kinematics : object, optional
        With `tip` or `pose`, for tasks in those spaces. Its joints, with their limits of
        position and velocity, and any `feedback` count as the machine's.
    method, tol, peak, max_trials, max_primitives, effort, co_contraction, first_commands, model
        As in `gar.solve`.
    seed : int
        For probes, and for the perturbations of policy gradient.

    Examples
    --------
    >>> import gar
    >>> arm = gar.TwoLinkArm()
    >>> search = Search(gar.random_tasks(arm, 1, seed=1), None, torque_limit=20.0)
    >>> while not search.done:
    ...     trial = search.ask()
    ...     search.tell(arm.rollout(trial.q0, trial.commands, trial.dt))
    >>> search.result().converged
    array([ True])
    """

    def __init__(
        self,
        tasks: Tasks,
        library: Library | None = None,
        *,
        command: str | None = None,
        limits: Limits | None = None,
        torque_limit: ArrayLike | None = None,
        feedback: tuple[ArrayLike, ArrayLike] | bool | None = None,
        rest_command: ArrayLike | Callable[[Array], ArrayLike] | None = None,
        gravity: str = "unknown",
        cautious: bool = True,
        kinematics: Any = None,
        method: str = "newton",
        tol: ArrayLike | None = None,
        peak: ArrayLike | None = None,
        max_trials: int | None = None,
        max_primitives: int | None = None,
        effort: float = 0.0,
        co_contraction: float = 0.0,
        first_commands: ArrayLike | None = None,
        model: Plant | None = None,
        seed: int = 0,
    ) -> None:
        if not isinstance(tasks, Tasks):
            raise TypeError(f"tasks must be gar.Tasks(targets, dt), got {type(tasks).__name__}")
        stated, own_limits = describe(kinematics)
        if library is None:
            library = Library(command=command or stated.command)
        elif not isinstance(library, Library):
            raise TypeError(f"library must be a gar.Library or None, got {type(library).__name__}")
        command, limits = command or library.command, Limits.given(limits, torque_limit)
        if limits.command is None and getattr(limits, command, None) is None:
            other = f" or {command}=" * (command in ("position", "velocity"))
            raise TypeError(
                f"Search needs its commands bounded: pass limits=gar.Limits(command={other}...), "
                "or torque_limit=, which may be float('inf')"
            )
        # The trials will run on another machine than `kinematics`, of which it has only the shape.
        gains = stated.feedback if feedback is None else None
        if not isinstance(feedback, bool | None):
            gains = gain_matrices(feedback, stated.n_joints)
        shape = "n_joints", "joint_names", "joint_types", "link_lengths"
        known = {name: getattr(stated, name) for name in shape}
        plant = Description(
            command, gravity=gravity, feedback=gains, controlled=feedback is True, **known
        )
        tasks = matched(tasks, kinematics, library)
        options = check_options(
            tasks,
            library,
            plant,
            limits.over(dataclasses.replace(own_limits, command=None)),
            kinematics,
            method=method,
            rest_command=rest_command,
            tol=tol,
            peak=peak,
            max_trials=max_trials,
            max_primitives=max_primitives,
            effort=effort,
            co_contraction=co_contraction,
            seed=seed,
            learning=True,
            cautious=cautious,
            trusting=not cautious,
        )
        options = dataclasses.replace(options, plant=options.plant.filled_from(library.plant))
        if tasks.steps.min() != tasks.steps.max():
            raise ValueError(
                "a trial is one array, so a Search needs equally long tasks; start one for each "
                "of tasks.chunks(len(tasks))"
            )
        problem, indices = (
            Problem.of(tasks, kinematics, rest_command, options.plant.n_commands),
            np.arange(len(tasks)),
        )
        options.bounds.require_feasible(problem.path, tasks.dt, indices, options.plant.joint_names)
        first = checked_commands(first_commands, tasks, options)
        self._saved, self._rest = Saved(problem, options, library.copy(), first), rest_command
        self._run = self._saved.resume()
        if (runner := model_runner(model, tasks, options)) is not None:
            with single_threaded_blas():
                self._saved.rehearsal = rehearse(self._run, runner, indices)

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """After an error or Ctrl-C, put the solver back as the log has it."""
        try:
            with single_threaded_blas():
                yield
        except BaseException:
            self._run = self._saved.resume()
            raise

    @property
    def done(self) -> bool:
        """Whether every task is solved, or given up."""
        return not len(self._run.active)

    @property
    def waiting(self) -> bool:
        """Whether a trial has been asked for, and not yet told."""
        return self._saved.pending is not None

    @property
    def trials(self) -> Array:
        """(B,): how many trials of each task have been told."""
        return self._run.best.trials.copy()

    @property
    def tasks(self) -> Tasks:
        """The movements, with their joints in the plant's order."""
        return self._saved.problem.tasks()

    @property
    def plant(self) -> Description:
        """What the search knows of its machine."""
        return self._saved.options.plant

    @property
    def library(self) -> Library:
        """A copy of the library, with all that these trials taught."""
        return self._run.taught(self._saved.library.copy())

    def ask(self, q0: ArrayLike | None = None) -> Trial:
        """The next trial. Asking again before `tell` gives the same one, unless `q0` is new.

        Parameters
        ----------
        q0 : (B, n) or (n,) array, optional
            Where the machine really stands, for each task. The trial is planned from there.
        """
        if self.done:
            raise RuntimeError("the search is done; read its result()")
        saved, problem, plant = self._saved, self._saved.problem, self._saved.options.plant
        if q0 is not None:
            q0 = _checks.broadcast("q0", _checks.finite_array("q0", q0), problem.v0.shape)
            self._run.screen.require_near(q0)
        with self._all_or_nothing():
            if saved.pending is None or q0 is not None:
                saved.pending = self._run.propose(q0, self._rest)
            tasks, proposal = saved.pending
            expected = self._run.method.expected(tasks, proposal)
        rest = (
            problem.rest[tasks]
            if proposal.rest is None and problem.rest is not None
            else proposal.rest
        )
        return Trial(
            tasks.copy(),
            problem.path[tasks, 0] if proposal.start is None else proposal.start.copy(),
            problem.v0[tasks],
            problem.dt,
            proposal.commands.copy(),
            expected.copy(),
            copy.copy(proposal.reference),
            plant.command,
            np.full(len(tasks), Role.STEP) if proposal.roles is None else proposal.roles.copy(),
            copy.copy(rest),
            plant.joint_names or problem.joint_names,
        )

    def tell(self, positions: ArrayLike, aborted: ArrayLike = False) -> None:
        """Report what the joints did in the trial.

        What is plainly a mistake raises `MeasurementError`, and changes nothing. A trial that
        strays past `Limits.stray` counts as aborted there.

        Parameters
        ----------
        positions : (A, T + 1, n) array
            With the start as row 0. NaN marks where a trial was aborted; what came before is used.
            Of a periodic task, any whole cycle once the machine has settled into looping.
        aborted : bool or (A,) mask
            Trials that were stopped, though their positions go on.
        """
        saved, run = self._saved, self._run
        if saved.pending is None:
            raise RuntimeError("tell() needs a trial from ask() first")
        tasks, proposal = saved.pending
        plant, mask = saved.options.plant, np.asarray(aborted)
        measured = movements("positions", positions, (*proposal.commands.shape[:2], plant.n_joints))
        if mask.dtype != bool:
            raise TypeError(f"aborted must be a mask of booleans, got {mask.dtype}")
        mask = _checks.broadcast("aborted", mask, (len(tasks),))
        lost = ~(np.abs(measured) < _checks.MAX_MAGNITUDE).all(axis=2)
        try:
            measured = run.screen.passed(
                tasks, proposal, blank_after(measured.copy(), lost), True, mask
            )
        except MeasurementError as error:
            raise MeasurementError(f"{error}. The search is unchanged") from None
        with self._all_or_nothing():
            trial = run.assess(
                tasks, proposal, run.envelope.without_strays(tasks, proposal, measured)
            )
            run.enter(trial)
        saved.rounds.append(trial)
        saved.note(run)
        saved.pending = None

    def result(self) -> Result:
        """The best trial of each task so far."""
        if not self.trials.any():
            raise RuntimeError("there is no result before the first trial")
        with single_threaded_blas():
            result = self._run.result()
        return dataclasses.replace(result, **{k: copy.copy(x) for k, x in vars(result).items()})

    def save(self, path: PathLike) -> None:
        """Write the tasks, settings, library and trials at any point, even while `waiting`.

        Parameters
        ----------
        path : str or path
        """
        _files.write_archive(path, "search", search_file.FORMAT_VERSION, self.to_arrays())

    def to_arrays(self) -> dict[str, Any]:
        return self._saved.to_arrays()

    @classmethod
    def load(cls, path: PathLike, *, kinematics: Any = None) -> Search:
        """Resume a saved search. Cartesian and pose tasks need their `kinematics` again.

        Parameters
        ----------
        path : str or path
        kinematics : object, optional
            As the search was given, for tasks of the tip.
        """
        with _files.read_archive(path, "search", search_file.FORMAT_VERSION) as arrays:
            arrays = migrations.upgraded(arrays)
            if arrays["space"] == "joint" or kinematics is not None:
                return cls._from_saved(Saved.from_arrays(arrays, kinematics))
        raise TypeError(f"this search has {arrays['space']} tasks, so it needs kinematics=")

    @classmethod
    def _from_saved(cls, saved: Saved) -> Search:
        search = object.__new__(cls)
        with single_threaded_blas():
            search._saved, search._run, search._rest = saved, saved.resume(), None
        return search

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_saved, (dataclasses.replace(self._saved, rounds=[*self._saved.rounds]),)
