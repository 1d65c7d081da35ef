"""A study: the grid that a sweep runs, checked once, from Python or a TOML file."""

import dataclasses
import difflib
import functools
import hashlib
import inspect
import itertools
import json
import math
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gar import _checks
from gar._files import PathLike
from gar.experiments.jobs import Row
from gar.plants import Robot, TwoLinkArm
from gar.plants.rigid.simulated import SimulatedArm
from gar.solvers.options import DEFAULT_TRIALS

TWO_LINK = "two-link"
DEFAULT = "default"
_MOST_SEEDS = 1_000_000
_ROBOT_KEYS = [
    key
    for key, x in inspect.signature(Robot.__init__).parameters.items()
    if x.kind == x.KEYWORD_ONLY and key != "payload"
]
_PLANT_KEYS = ["urdf", "tip", "torque_limit", *_ROBOT_KEYS]


@dataclasses.dataclass(frozen=True)
class StudyPlant:
    """A plant that travels with its jobs, and a digest of all that it was built from."""

    arm: SimulatedArm
    digest: str
    torque_limit: Any = None
    urdf: Path | None = None


class Study:
    """A grid of jobs. Each learns a library with no payload, then solves new tasks with one.

    The first six parameters are the axes, and each is one value or a list.

    Parameters
    ----------
    plant : "two-link", the path of a URDF file, or a key of `plants`
    payload : kg at the tip
    capacity, threshold : as in `Learner`, or "default"
    method : as in `solve`. It is used both to learn and to solve.
    seed : whole numbers, or ``{"count": n}`` for 0 to n - 1
    train_tasks, test_tasks : int
        Drawn by `random_tasks`. Jobs with the same plant and seed meet the same tasks.
    tol, max_trials : optional
        As in `solve`, for the test tasks.
    plants : mapping, optional
        For each name, its ``urdf``, and any of ``tip``, ``torque_limit`` and `Robot`'s options.
    folder : path
        Where relative URDF paths start.

    Examples
    --------
    >>> len(Study(payload=[0, 0.5], method=["newton", "additive"], seed={"count": 5}))
    20
    """

    def __init__(
        self,
        *,
        plant: str | Sequence[str] = TWO_LINK,
        payload: float | Sequence[float] = 0.0,
        capacity: int | str | Sequence[int | str] = DEFAULT,
        threshold: float | str | Sequence[float | str] = DEFAULT,
        method: str | Sequence[str] = "newton",
        seed: int | Sequence[int] | Mapping[str, int] = 0,
        train_tasks: int = 3000,
        test_tasks: int = 100,
        tol: float | None = None,
        max_trials: int | None = None,
        plants: Mapping[str, Mapping[str, Any]] | None = None,
        folder: PathLike = ".",
    ) -> None:
        if isinstance(seed, Mapping):
            _check_keys(seed, ["count"], "seed.")
            seed = range(_checks.count("seed.count", seed.get("count"), most=_MOST_SEEDS))
        self.axes = {
            "plant": _axis("plant", plant, _text),
            "payload": _axis("payload", payload, functools.partial(_checks.positive, zero=True)),
            "capacity": _axis("capacity", capacity, _checks.count, DEFAULT),
            "threshold": _axis("threshold", threshold, _checks.positive, DEFAULT),
            "method": _axis(
                "method", method, functools.partial(_checks.choice, options=DEFAULT_TRIALS)
            ),
            "seed": _axis("seed", seed, functools.partial(_checks.count, least=0, most=2**63 - 1)),
        }
        self.settings = {
            "train_tasks": _checks.count("train_tasks", train_tasks),
            "test_tasks": _checks.count("test_tasks", test_tasks),
            "tol": None if tol is None else _checks.positive("tol", tol, zero=True),
            "max_trials": None if max_trials is None else _checks.count("max_trials", max_trials),
        }
        tables = _table("plants", {} if plants is None else plants)
        # Unused tables too: an axis written below one would land in it unnoticed.
        for name, table in tables.items():
            _check_keys(_table(f"plants.{name}", table), _PLANT_KEYS, f"plants.{name}.")
        self.plants = {name: _plant(name, tables, Path(folder)) for name in self.axes["plant"]}
        self.inputs = [plant.urdf for plant in self.plants.values() if plant.urdf]

    @classmethod
    def load(cls, path: PathLike) -> Study:
        """Read a TOML file whose keys are the parameters. Its paths start from its own folder.

        Parameters
        ----------
        path : str or path
        """
        path = Path(path)
        try:
            keys = tomllib.loads(path.read_text("utf-8-sig"))
            _check_keys(keys, [key for key in inspect.signature(cls).parameters if key != "folder"])
            study = cls(**keys, folder=path.parent)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path}: {error}") from None
        study.inputs.append(path)
        return study

    def __len__(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def points(self) -> Iterator[Row]:
        """Each combination of the axes' values, in the order of the table."""
        for values in itertools.product(*self.axes.values()):
            yield dict(zip(self.axes, values, strict=True))


def digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=lambda value: np.asarray(value).tolist())
    return hashlib.sha256(text.encode()).hexdigest()


def _axis(
    key: str, given: Any, check: Callable[[str, Any], Any], word: str | None = None
) -> list[Any]:
    listed = given if isinstance(given, list | tuple | range | np.ndarray) else [given]
    values = [value if word and str(value) == word else check(key, value) for value in listed]
    if not values:
        raise ValueError(f"{key} lists no values")
    if len(set(values)) < len(values):
        raise ValueError(f"{key} lists a value twice")
    return values


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str | Path):
        raise TypeError(f"{key} must be text, got {value!r}")
    return str(value)


def _table(key: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"{key} must be a table, got {value!r}")
    return value


def _check_keys(table: Mapping[str, Any], known: Collection[str], prefix: str = "") -> None:
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key, known, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
            raise ValueError(f"unknown key {prefix + key!r}; {hint}")


def _plant(name: str, tables: Mapping[str, Any], folder: Path) -> StudyPlant:
    if name in tables:
        key, options = f"plants.{name}", dict(tables[name])
    elif name == TWO_LINK:
        return StudyPlant(TwoLinkArm(), TWO_LINK)
    elif name.lower().endswith(".urdf"):
        key, options = "plant", {"urdf": name}
    else:
        raise ValueError(
            f"plant {name!r} is not {TWO_LINK!r}, a .urdf file, or a [plants.NAME] table"
        )
    urdf = folder / _text(f"{key}.urdf", options.pop("urdf", None))
    limit = options.pop("torque_limit", None)
    try:
        robot = Robot.from_urdf(urdf, **options)
        if limit is not None:
            limit = _checks.per_joint("torque_limit", limit, robot.n_joints, infinite=True)
    except (ValueError, TypeError, OSError) as error:
        raise ValueError(f"{key}: {error}") from None
    return StudyPlant(robot, digest(urdf.read_bytes().hex(), options, limit), limit, urdf)
