"""The claims and figures of Chhabra and Jacobs (2008)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from gar.experiments.jobs import Job, grid
from gar.experiments.papers import motor_studies as studies
from gar.experiments.papers.claims import BY_GAR, Claim, bounded, leads
from gar.experiments.papers.experiment import Experiment, Tables
from gar.experiments.papers.figures import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    RED,
    SKY,
    curves,
    dots,
    legend,
)
from gar.experiments.papers.motor_studies import (
    CAPACITY,
    DEFAULT,
    LEARNERS,
    PAPER,
    PAYLOADS,
    SYSTEMS,
)
from gar.experiments.papers.seeds import by_seed
from gar.plants import TwoLinkArm

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_LINES = [
    (BLUE, "-"),
    (ORANGE, "-"),
    (BLUE, "--"),
    (ORANGE, "--"),
    (INK, "-"),
    (GREY, "--"),
    (GREY, "-"),
]
_CHAIN_STYLES = dict(zip(studies.CHAIN_SYSTEMS, _LINES, strict=True))
_SYSTEM_STYLES = {system: _CHAIN_STYLES[system] for system in SYSTEMS}
_LEARNER_LINES = [(RED, "-"), (BLUE, "-"), (SKY, ":"), (INK, "-")]
_LEARNER_STYLES = dict(zip(LEARNERS, _LEARNER_LINES, strict=True))
_PAPER_LEARNER = f"capacity {CAPACITY}"
_BASELINES = [system for system in SYSTEMS if system not in (PAPER, DEFAULT)]


def _beats(
    statement: str,
    table: DataFrame,
    measure: str,
    label: str,
    system: str = PAPER,
    rivals: Iterable[str] = _BASELINES,
    **options: Any,
) -> Claim:
    others = {rival: by_seed(table, measure, system=rival) for rival in rivals}
    ours = by_seed(table, measure, system=system)
    return leads(statement, label, ours, others, lower=True, **options)


def _of_the_paper(table: DataFrame) -> DataFrame:
    return table[table.learner == _PAPER_LEARNER]


def _ranking(table: DataFrame, setting: str, label: str = "RMSE (rad)") -> list[Claim]:
    """The paper does not say how long each system searched, so its claim is tested both ways."""
    best = f"{setting}GAR+AR has the least error of the four systems"
    default = f"{setting}gar's default has less error than all four"
    return [
        _beats(f"{best}, each run to its end", table, "rmse", label),
        _beats(f"{best}, for equal trials", table, "equal_rmse", label),
        _beats(default, table, "rmse", label, DEFAULT, [PAPER, *_BASELINES], **BY_GAR),
    ]


class MotorExperiment(Experiment):
    group = "motor"
    default_seeds = 8


class FourSystems(MotorExperiment):
    """Error on 100 new tasks, for a GAR or PCA library searched by additive regression (AR) or
    policy gradient (PG), and for gar's default learner and solver. The paper's Figure 3."""

    name, title = "four-systems", "Four systems on new tasks"
    measures = "rmse", "equal_rmse", "trials", "trials_to_match"
    space, label = "joint", "RMSE (rad)"

    def jobs(self) -> Iterable[Job]:
        return grid(studies.systems_job, space=[self.space], seed=self.seeds)

    def claims(self, tables: Tables) -> list[Claim]:
        main = tables["main"]
        fewer = "gar's default reaches GAR+AR's final error in fewer trials than all four"
        rivals = [PAPER, *_BASELINES]
        return [
            *_ranking(main, ""),
            _beats(fewer, main, "trials_to_match", "trials", DEFAULT, rivals, **BY_GAR),
        ]

    def draw(self, tables: Tables, figure: Figure) -> None:
        left, right = figure.subplots(1, 2, width_ratios=[3, 2])
        curves(left, tables["curves"], "trial", "rmse", "system", _SYSTEM_STYLES, xlabel="Trials")
        left.set(xscale="log", yscale="log", ylabel=self.label, title="The best trial so far")
        dots(right, tables["main"], "equal_rmse", "system", _SYSTEM_STYLES, xlabel=self.label)
        right.set(title="Given as many trials as GAR+AR took")
        legend(figure, left)


class Cartesian(FourSystems):
    """The same systems on tasks given as tip paths. An iteration of additive regression takes
    about two trials. The paper's Figure 9."""

    name, title = "cartesian", "Cartesian tasks"
    space, label = "cartesian", "RMSE (m)"

    def claims(self, tables: Tables) -> list[Claim]:
        main = tables["main"]
        # The best error so far falls under any search, so a search that ignores the sequences'
        # responses is the control.
        controls = {
            "5 trials": by_seed(tables["curves"], "rmse", system=PAPER, trial=5),
            "as many trials of GAR+PG": by_seed(main, "equal_rmse", system="GAR+PG"),
        }
        final = by_seed(main, "rmse", system=PAPER)
        works = "GAR+AR works there: it ends below the teaching threshold, 0.02 m"
        return [
            leads(
                "Cartesian error falls with iterations, and faster than by policy gradient",
                self.label,
                final,
                controls,
                lower=True,
            ),
            bounded(works, self.label, final, below=0.02),
            _ranking(tables["main"], "On Cartesian tasks, ", self.label)[-1],
        ]


class Payloads(MotorExperiment):
    """Error when the arm carries a mass at its tip, with libraries learned without one."""

    name, title = "payloads", "Payloads"
    measures = FourSystems.measures

    def jobs(self) -> Iterable[Job]:
        return grid(studies.systems_job, payloads=[PAYLOADS], seed=self.seeds)

    def claims(self, tables: Tables) -> list[Claim]:
        heaviest = by_seed(tables["main"], "rmse", system=PAPER, payload=PAYLOADS[-1])
        works = f"With {PAYLOADS[-1]:g} kg, GAR+AR still works: it ends below 0.05 rad"
        loaded = tables["main"].query("payload > 0")
        return [
            bounded(works, "RMSE (rad)", heaviest, below=0.05),
            *_ranking(loaded, "With payloads, "),
        ]

    def draw(self, tables: Tables, figure: Figure) -> None:
        axes = figure.subplots(1, 2, sharey=True)
        titles = {
            "rmse": "Each run to its end",
            "equal_rmse": "Given as many trials as GAR+AR took",
        }
        for ax, (measure, title) in zip(axes, titles.items(), strict=True):
            curves(ax, tables["main"], "payload", measure, "system", _SYSTEM_STYLES, title=title)
            ax.set(xlabel="Payload (kg)")
        axes[0].set(ylabel="RMSE (rad)")
        legend(figure, axes[0])


class Primitives(MotorExperiment):
    """Tip paths of the three most active sequences at seed 0, from the home posture, with
    coefficients +1 (solid) and -1 (dashed). The paper's Figure 5."""

    name, title = "primitives", "The most active sequences"
    measures = "spanned", "spanned_at_random", "x", "y"
    height = 4.2

    def jobs(self) -> Iterable[Job]:
        return grid(studies.primitives_job, learner=[_PAPER_LEARNER, DEFAULT], seed=self.seeds)

    def claims(self, tables: Tables) -> list[Claim]:
        own = _of_the_paper(tables["main"])
        control = {"three random ones": by_seed(own, "spanned_at_random")}
        statement = "The three most active sequences represent the tasks"
        return [leads(statement, "% of joint travel spanned", by_seed(own, "spanned"), control)]

    def draw(self, tables: Tables, figure: Figure) -> None:
        arm, axes = TwoLinkArm(), figure.subplots(1, 2, sharex=True, sharey=True)
        titles = {_PAPER_LEARNER: "The paper's learner", DEFAULT: "gar's default learner"}
        for ax, (learner, title) in zip(axes, titles.items(), strict=True):
            ax.plot(*arm.joint_positions(arm.home).T, "o-", color="#ccd2d9", linewidth=5, ms=8)
            paths = tables["paths"][tables["paths"].learner == learner]
            for (rank, sign), path in paths.groupby(["rank", "sign"], sort=False):
                line, label = ("-o", f"rank {rank}") if sign > 0 else ("--o", None)
                colour = (BLUE, ORANGE, GREEN)[rank - 1]
                ax.plot(path.x, path.y, line, color=colour, markevery=[-1], ms=4, label=label)
            ax.set(aspect="equal", title=title, xlabel="x (m)")
        axes[0].set(ylabel="y (m)")
        legend(figure, axes[0])


class Teaching(MotorExperiment):
    """The share of training tasks that had to be taught, in 60 blocks of 50. gar's default learner
    teaches every task until it holds 100, then those that miss 0.001 rad. The paper's Figure 6."""

    name, title = "teaching", "Tasks that need teaching"
    measures = ("taught",)

    def jobs(self) -> Iterable[Job]:
        return grid(studies.teaching_job, learner=LEARNERS, seed=self.seeds)

    def claims(self, tables: Tables) -> list[Claim]:
        main = tables["main"]
        own = _of_the_paper(main)
        # An empty library must be taught, so the first block alone would make this hold.
        seen, later = own.tasks_seen, own[own.tasks_seen > studies.BLOCK]
        first = {
            "the first 50": by_seed(own, "taught", tasks_seen=studies.BLOCK),
            "tasks 51 to 550": by_seed(later[later.tasks_seen <= studies.BLOCK + 500], "taught"),
        }
        last = by_seed(own[seen > seen.max() - 500], "taught")
        small, *large = (name for name in LEARNERS if name != DEFAULT)
        return [
            leads(
                "The need for teaching falls, and not only while the library is nearly empty",
                "% of the last 500 tasks",
                last,
                first,
                lower=True,
                our_threshold=True,
            ),
            leads(
                "Capacity 50 needs more teaching than 100 or 200",
                "% of all tasks",
                by_seed(main, "taught", learner=small),
                {name: by_seed(main, "taught", learner=name) for name in large},
            ),
        ]

    def draw(self, tables: Tables, figure: Figure) -> None:
        ax = figure.subplots()
        curves(ax, tables["main"], "tasks_seen", "taught", "learner", _LEARNER_STYLES)
        ax.set_yscale("symlog", linthresh=10, linscale=1.5)
        ax.set_yticks(ticks := [0, 2, 4, 6, 8, 10, 30, 100], map(str, ticks))
        ax.set(
            xlabel="Training tasks seen",
            ylabel="Taught (%; logarithmic above 10)",
            ylim=(-0.4, 120),
        )
        legend(figure, ax)


class Activation(MotorExperiment):
    """Each sequence's share of its library's total activation, by rank, and the share of the
    library that one new task uses. gar's default solver combines none, so it is scored by the
    combination nearest to its commands."""

    name, title = "activation", "Activation by rank"
    measures = "sequences", "dimensions", "used", "share"

    def jobs(self) -> Iterable[Job]:
        return grid(studies.activation_job, learner=LEARNERS, seed=self.seeds)

    def claims(self, tables: Tables) -> list[Claim]:
        own = _of_the_paper(tables["main"])
        spanned = {"the dimensions holding 99.9% of their power": by_seed(own, "dimensions")}
        sparse = "It is sparsely used: a new task takes under a quarter of it"
        return [
            leads(
                "The library is overcomplete",
                "sequences",
                by_seed(own, "sequences"),
                spanned,
                our_threshold=True,
            ),
            bounded(sparse, "% used", by_seed(own, "used"), below=25),
        ]

    def draw(self, tables: Tables, figure: Figure) -> None:
        left, right = figure.subplots(1, 2, width_ratios=[3, 2])
        curves(left, tables["ranks"], "rank", "share", "learner", _LEARNER_STYLES, xlabel="Rank")
        left.set(ylabel="Share of activation (%)")
        dots(right, tables["main"], "used", "learner", _LEARNER_STYLES)
        right.set(xlabel="Sequences that a task uses (%)", xlim=(0, 105))
        legend(figure, left)


class KnownOptimum(MotorExperiment):
    """Cost above the exact optimum on a chain of two masses, for 100 new tasks. The GAR and PCA
    libraries come from optimal forces, and "gar default" is the default solver on that GAR library.
    The taught library is the default learner's, which knows nothing of effort."""

    name, title = "spring-mass", "A system with a known optimum"
    measures = "excess", "worst_excess_in_ten", "calls", "calls_to_match"
    height = 3.6

    def jobs(self) -> Iterable[Job]:
        return grid(studies.spring_mass_job, seed=self.seeds)

    def claims(self, tables: Tables) -> list[Claim]:
        main, gradient = tables["main"], ["GAR+PG", "PCA+PG"]
        matching = "GAR+AR reaches its final cost in fewer calls than policy gradient does"
        near = "With any of the libraries, gar's solver is within 1% of every optimum in 10 trials"
        ours = [name for name, (_, method) in studies.CHAIN_SYSTEMS.items() if method == "newton"]
        worst = np.max([by_seed(main, "worst_excess_in_ten", system=name) for name in ours], axis=0)
        return [
            _beats("GAR+AR stops after the fewest calls of the four", main, "calls", "calls"),
            _beats(matching, main, "calls_to_match", "calls", rivals=gradient),
            bounded(near, "% above, at worst", worst, below=1, **BY_GAR),
        ]

    def draw(self, tables: Tables, figure: Figure) -> None:
        left, right = figure.subplots(1, 2, width_ratios=[2, 1])
        curves(left, tables["curves"], "trial", "excess", "system", _CHAIN_STYLES, xlabel="Trials")
        left.set(xscale="log", yscale="log", ylabel="Cost above the optimum (%)")
        left.set_ylim(1e-7, 1e4)
        left.axhline(1, color=GREY, linewidth=0.8, linestyle=":")
        dots(right, tables["main"], "calls", "system", _CHAIN_STYLES, xscale="log")
        right.set(xlabel="Calls until it stops")
        legend(figure, left, 4)
