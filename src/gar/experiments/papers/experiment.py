"""What every experiment provides."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, ClassVar

from gar import _checks
from gar._files import PathLike
from gar.experiments.jobs import Job
from gar.experiments.papers.claims import Claim

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

type Tables = Mapping[str, "DataFrame"]


class Experiment(abc.ABC):
    """A grid of jobs, and the claims and figure that follow from their rows.

    A row names its table under the key "table", or else belongs to "main". `claims` and `draw`
    get each table as a pandas frame. The class's docstring is the figure's caption.

    Parameters
    ----------
    seeds : int, optional
        How many times to repeat it, from seed 0.
    data : path, optional
        The folder of the data sets that do not ship with gar.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    group: ClassVar[str]
    measures: tuple[str, ...]  # the columns to average over seeds
    default_seeds: ClassVar[int]
    height = 3.3  # of the figure, in inches

    def __init__(self, seeds: int | None = None, data: PathLike | None = None) -> None:
        count = self.default_seeds if seeds is None else seeds
        self.seeds = range(_checks.count("seeds", count, least=2, most=100_000))
        self.data = data

    @property
    def caption(self) -> str:
        return f"{' '.join((self.__doc__ or '').split())} Over {len(self.seeds)} seeds."

    def check(self) -> None:  # noqa: B027
        """Raise FileNotFoundError if its data is missing, before any job runs."""

    @abc.abstractmethod
    def jobs(self) -> Iterable[Job]:
        """The jobs to run, usually a `grid` over `seeds`."""

    @abc.abstractmethod
    def claims(self, tables: Tables) -> list[Claim]:
        """The claims, each with what was measured.

        Parameters
        ----------
        tables : mapping of names to pandas frames
        """

    @abc.abstractmethod
    def draw(self, tables: Tables, figure: Figure) -> None:
        """Draw the findings.

        Parameters
        ----------
        tables : mapping of names to pandas frames
        figure : matplotlib.figure.Figure
            An empty one, to draw on.
        """
