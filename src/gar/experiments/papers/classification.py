"""The claims and figures of Liu, Liao and Carin (2007)."""

from __future__ import annotations

import abc
import importlib
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gar._checks import Array
from gar._extras import require
from gar.experiments.jobs import Job, grid
from gar.experiments.papers import classification_data as datasets
from gar.experiments.papers.claims import BY_GAR, Claim, leads
from gar.experiments.papers.experiment import Experiment, Tables
from gar.experiments.papers.figures import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    curves,
    legend,
)
from gar.experiments.papers.seeds import by_seed

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_DEFAULT, _MIXTURE, _BASE = "gar default", "PNBC, mixture", "PNBC, base classifier"
# What the same labels give with no help from a graph.
_CONTROLS = "PNBC, no walk", "logistic regression"
_MULTITASK = "semi-supervised multitask"
_NAMES = {"pima": "Pima", "ionosphere": "Ionosphere", "wdbc": "WDBC"}
_RIVAL_STYLES = {
    "Szummer-Jaakkola": (PURPLE, "-"),
    "GRF": (GREEN, "-"),
    "logistic GRF": (ORANGE, "-"),
    "self-trained linear SVM (TSVM substitute)": (RED, "-"),
    "self-trained rbf SVM (TSVM substitute)": (RED, "--"),
}
_UCI_STYLES = {
    _DEFAULT: (INK, "-"),
    _MIXTURE: (BLUE, "-"),
    _BASE: (SKY, "-"),
    "PNBC, no walk": (SKY, ":"),
    "logistic regression": (GREY, "--"),
    **_RIVAL_STYLES,
}


class ClassificationExperiment(Experiment):
    group = "classification"
    column: str  # the measure, and what to call it
    label: str

    @property
    def studies(self) -> Any:
        """The jobs' module, imported late because it needs scikit-learn."""
        require("sklearn", extra="multitask")
        return importlib.import_module("gar.experiments.papers.classification_studies")

    def lead(
        self, statement: str, table: DataFrame, method: str, rivals: Iterable[str], **options: Any
    ) -> Claim:
        others = {rival: by_seed(table, self.column, method=rival) for rival in rivals}
        ours = by_seed(table, self.column, method=method)
        return leads(statement, self.label, ours, others, **options)

    def default_leads(self, table: DataFrame, setting: str = "") -> Claim:
        others = [method for method in table.method.unique() if not method.startswith(_DEFAULT)]
        statement = f"gar's default leads every other method{setting}"
        return self.lead(statement, table, _DEFAULT, others, **BY_GAR)


class UciExperiment(ClassificationExperiment):
    column = label = "accuracy"
    measures = ("accuracy",)

    @property
    def datasets(self) -> list[str]:
        return ["wdbc"] if self.data is None else ["wdbc", "pima", "ionosphere"]

    def check(self) -> None:
        for dataset in self.datasets:
            datasets.load_uci(dataset, self.data)

    def claims(self, tables: Tables) -> list[Claim]:
        """Each set is judged alone, so a run without the data folder gives the same for WDBC."""
        return [
            replace(
                claim, statement=f"{_NAMES[name]}: {claim.statement}", needs_data=name != "wdbc"
            )
            for name, part in tables["main"].groupby("dataset", sort=False)
            for claim in self.claims_of_set(part)
        ]

    @abc.abstractmethod
    def claims_of_set(self, table: DataFrame) -> list[Claim]: ...


class Transductive(UciExperiment):
    """Accuracy on the unlabelled rows that were in training. PNBC has the paper's settings. The
    paper's Figure 1. scikit-learn's LabelSpreading is not drawn. On Ionosphere its rbf weights
    underflow on outliers, which by luck get their right class."""

    name, title = "uci-transductive", "UCI sets, transductive"
    default_seeds = 20
    height = 4.0

    def jobs(self) -> Iterable[Job]:
        axes = {"dataset": self.datasets, "n_labels": self.studies.UCI_LABELS, "seed": self.seeds}
        return grid(self.studies.uci_job, data=[self.data], **axes)

    def claims_of_set(self, table: DataFrame) -> list[Claim]:
        rivals = [*_RIVAL_STYLES, *_CONTROLS]
        walk = "the default's walk helps it"
        return [
            self.lead("PNBC beats its rivals, and itself with no walk", table, _MIXTURE, rivals),
            self.lead("the mixture beats the base classifier", table, _MIXTURE, [_BASE]),
            self.default_leads(table),
            self.lead(walk, table, _DEFAULT, [f"{_DEFAULT}, no walk"], **BY_GAR),
        ]

    def draw(self, tables: Tables, figure: Figure) -> None:
        axes = figure.subplots(1, len(self.datasets), squeeze=False)[0]
        for ax, dataset in zip(axes, self.datasets, strict=True):
            part = tables["main"][tables["main"].dataset == dataset]
            curves(ax, part, "n_labels", "accuracy", "method", _UCI_STYLES, xlabel="Labels")
            ax.set(title=_NAMES[dataset])
        axes[0].set(ylabel="Accuracy")
        legend(figure, axes[0], 3)


class Inductive(UciExperiment):
    """Accuracy on 200 rows that were not in training, as unlabelled rows are added. The paper's
    Figure 2."""

    name, title = "uci-inductive", "UCI sets, inductive"
    default_seeds = 50

    def jobs(self) -> Iterable[Job]:
        labels = self.studies.INDUCTIVE_LABELS
        axes = {"dataset": self.datasets, "n_labels": labels, "seed": self.seeds}
        return grid(self.studies.uci_inductive_job, data=[self.data], **axes)

    def claims_of_set(self, table: DataFrame) -> list[Claim]:
        full, rival = table[table.n_unlabelled == table.n_unlabelled.max()], "logistic GRF"
        few, many = table.n_labels.min(), table.n_labels.max()

        def advantage(n_labels: int) -> Array:
            ours = by_seed(full, "accuracy", method=_BASE, n_labels=n_labels)
            return ours - by_seed(full, "accuracy", method=rival, n_labels=n_labels)

        zero = np.zeros(len(self.seeds))
        # Unlabelled rows also improve the scaling of the features, which helps any method. And a
        # walk among labelled rows alone does harm, so a rise from there proves nothing.
        controls = {name: by_seed(full, "accuracy", method=name) for name in _CONTROLS}
        controls["no unlabelled rows"] = by_seed(table, "accuracy", method=_BASE, n_unlabelled=0)
        helped = "unlabelled rows help it, and lift it above methods that use no graph"
        return [
            self.lead("PNBC beats logistic GRF on new rows", full, _BASE, [rival]),
            leads(
                "it has an advantage over logistic GRF that is greater with fewer labels",
                f"advantage with {few} labels",
                advantage(few),
                {f"{many} labels": advantage(many), "no advantage": zero},
            ),
            leads(helped, "accuracy", by_seed(full, "accuracy", method=_BASE), controls),
            self.default_leads(full),
        ]

    def draw(self, tables: Tables, figure: Figure) -> None:
        parts = tables["main"].groupby(["dataset", "n_labels"], sort=False)
        rows = len(self.datasets)
        figure.set_figheight(1.2 + 1.7 * rows)
        axes = figure.subplots(rows, len(parts) // rows, sharex=True, sharey="row", squeeze=False)
        for ax, ((dataset, n_labels), part) in zip(axes.flat, parts, strict=True):
            curves(ax, part, "n_unlabelled", "accuracy", "method", _UCI_STYLES, ylabel="Accuracy")
            ax.set(title=f"{_NAMES[dataset]}, {n_labels} labels", xlabel="Unlabelled rows")
            ax.label_outer()
        legend(figure, axes[0, 0])


class LandmineExperiment(ClassificationExperiment):
    default_seeds = 30
    height = 4.2

    def check(self) -> None:
        datasets.load_landmine(self.data)


class Landmine(LandmineExperiment):
    """Mean AUC over 19 landmine fields, on their unlabelled rows. The paper's six systems have
    its settings. Its Figure 3a."""

    name, title = "landmine", "Landmine detection"
    column, label = "auc", "AUC"
    measures = ("auc",)

    def jobs(self) -> Iterable[Job]:
        labels = self.studies.LANDMINE_LABELS
        return grid(self.studies.landmine_job, n_labels=labels, seed=self.seeds, data=[self.data])

    def claims(self, tables: Tables) -> list[Claim]:
        few = tables["main"].query("n_labels <= 80")
        others = [name for name in self.studies.LANDMINE_SYSTEMS if name != _MULTITASK]
        comparisons = {
            "Semi-supervised multitask leads the six systems up to 80 labels": others,
            "Sharing between tasks beats both no sharing and pooling": [
                "semi-supervised single-task",
                "semi-supervised pooled",
            ],
            "Unlabelled rows help multitask learning": ["supervised multitask"],
        }
        helped, alone = "Unlabelled rows help gar's default", self.studies.DEFAULT_LABELLED_ONLY
        claims = [
            *(self.lead(text, few, _MULTITASK, rivals) for text, rivals in comparisons.items()),
            self.default_leads(few, " up to 80 labels"),
            self.lead(helped, few, _DEFAULT, [alone], **BY_GAR),
        ]
        return [replace(claim, needs_data=True) for claim in claims]

    def draw(self, tables: Tables, figure: Figure) -> None:
        ax, systems = figure.subplots(), self.studies.LANDMINE_SYSTEMS
        lines = [(colour, line) for line in ("-", "--") for colour in (BLUE, ORANGE, GREEN)]
        styles = dict(zip(systems, lines, strict=True))
        styles |= {_DEFAULT: (INK, "-"), self.studies.SHARED_LOGISTIC: (GREY, "-")}
        curves(ax, tables["main"], "n_labels", "auc", "method", styles, ylabel="Mean AUC")
        ax.set(xlabel="Labels in each field")
        legend(figure, ax, 3)


class LandmineGroups(LandmineExperiment):
    """Similarity of the fields' classifiers with 140 labels each, as the area of a square. Fields
    1 to 10 are foliated, and the rest are bare. The paper's Figure 3b. gar's default also sees
    which fields' rows look alike, so its groups do not come from the labels alone."""

    name, title = "landmine-groups", "Which fields share"
    measures = ("similarity",)

    def jobs(self) -> Iterable[Job]:
        job = self.studies.landmine_similarity_job
        return grid(job, n_labels=[140], seed=self.seeds, data=[self.data])

    def claims(self, tables: Tables) -> list[Claim]:
        main = tables["main"]
        pairs = main[(main.method == _MULTITASK) & (main.field != main.other_field)]
        foliated = pairs[["field", "other_field"]].isin(datasets.FOLIATED_FIELDS).sum(axis=1)
        bare, between, both = (by_seed(pairs[foliated == n], "similarity") for n in range(3))
        within = {"two foliated ones": both, "two bare ones": bare}
        label = "similarity of a foliated and a bare field"
        return [
            leads("The fields form two groups", label, between, within, lower=True, needs_data=True)
        ]

    def draw(self, tables: Tables, figure: Figure) -> None:
        from gar.multitask import plot_hinton

        methods = tables["main"].groupby("method", sort=False)
        for ax, (method, part) in zip(figure.subplots(1, 2), methods, strict=True):
            similarity = part.pivot_table("similarity", "field", "other_field")
            plot_hinton(similarity, similarity.index, ax=ax)
            ax.set(title=method, xlabel="Field", ylabel="Field")
            ax.tick_params(labelsize=7)
            ax.grid(False)
