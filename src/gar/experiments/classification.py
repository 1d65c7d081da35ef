"""The claims and figures of Liu, Liao and Carin (2007)."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from gar._checks import Array
from gar._extras import require
from gar.experiments import classification_data as datasets
from gar.experiments.claims import Claim, leads
from gar.experiments.experiment import Experiment, Tables
from gar.experiments.figures import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, SKY, curves, legend
from gar.experiments.jobs import Job, grid
from gar.experiments.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DEFAULT, _MIXTURE, _BASE = "gar default", "PNBC, mixture", "PNBC, base classifier"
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
        return importlib.import_module("gar.experiments.classification_studies")

    def lead(
        self, statement: str, table: Table, method: str, rivals: Iterable[str], **options: Any
    ) -> Claim:
        others = {rival: table.by_seed(self.column, method=rival) for rival in rivals}
        ours = table.by_seed(self.column, method=method)
        return leads(statement, self.label, ours, others, **options)

    def default_leads(self, table: Table, setting: str = "") -> Claim:
        others = [method for method in table.unique("method") if not method.startswith(_DEFAULT)]
        statement = f"gar's default leads every other method{setting}"
        return self.lead(statement, table, _DEFAULT, others, source="gar")


class UciExperiment(ClassificationExperiment):
    column = label = "accuracy"
    measures = ("accuracy",)

    @property
    def datasets(self) -> list[str]:
        return ["wdbc"] if self.data is None else list(datasets.UCI_DATASETS)

    def check(self) -> None:
        for dataset in self.datasets:
            datasets.load_uci(dataset, self.data)


class Transductive(UciExperiment):
    """Accuracy on the unlabelled rows that were in training. PNBC has the paper's settings. Pima
    and Ionosphere are included when a data folder is given. The paper's Figure 1."""

    name, title = "uci-transductive", "UCI sets, transductive"
    default_seeds = 20
    height = 4.0

    def jobs(self) -> Iterable[Job]:
        axes = {"dataset": self.datasets, "n_labels": self.studies.UCI_LABELS, "seed": self.seeds}
        return grid(self.studies.uci_job, data=[self.data], **axes)

    def claims(self, tables: Tables) -> list[Claim]:
        main = tables["main"]
        parts = {_NAMES[name]: part for (name,), part in main.groups("dataset").items()}
        return [
            *(
                self.lead(f"PNBC beats the paper's rivals on {name}", part, _MIXTURE, _RIVAL_STYLES)
                for name, part in parts.items()
            ),
            self.lead("The mixture beats the base classifier", main, _MIXTURE, [_BASE]),
            self.default_leads(main, ", averaged over the sets"),
        ]

    def draw(self, tables: Tables, figure: Figure) -> None:
        axes = figure.subplots(1, len(self.datasets), squeeze=False)[0]
        for ax, dataset in zip(axes, self.datasets, strict=True):
            part = tables["main"].where(dataset=dataset)
            curves(ax, part, "n_labels", "accuracy", "method", _UCI_STYLES, xlabel="Labels")
            ax.set(title=_NAMES[dataset])
        axes[0].set(ylabel="Accuracy")
        legend(figure, axes[0], 3)


class Inductive(UciExperiment):
    """Accuracy on 200 rows that were not in training, as unlabelled rows are added. Pima and
    Ionosphere are included when a data folder is given. The paper's Figure 2."""

    name, title = "uci-inductive", "UCI sets, inductive"
    default_seeds = 50

    def jobs(self) -> Iterable[Job]:
        labels = self.studies.INDUCTIVE_LABELS
        axes = {"dataset": self.datasets, "n_labels": labels, "seed": self.seeds}
        return grid(self.studies.uci_inductive_job, data=[self.data], **axes)

    def claims(self, tables: Tables) -> list[Claim]:
        main, rival = tables["main"], "logistic GRF"
        full = main.where(n_unlabelled=max(main.unique("n_unlabelled")))
        few, *_, many = full.unique("n_labels")

        def advantage(n_labels: int) -> Array:
            part = full.where(n_labels=n_labels)
            return part.by_seed("accuracy", method=_BASE) - part.by_seed("accuracy", method=rival)

        none = {"none": main.by_seed("accuracy", method=_BASE, n_unlabelled=0)}
        return [
            self.lead("PNBC beats logistic GRF on new rows", full, _BASE, [rival]),
            leads(
                "Its advantage is greater with fewer labels",
                f"advantage with {few} labels",
                advantage(few),
                {f"{many} labels": advantage(many)},
            ),
            leads(
                "Unlabelled rows help it", "accuracy", full.by_seed("accuracy", method=_BASE), none
            ),
            self.default_leads(full, " on new rows"),
        ]

    def draw(self, tables: Tables, figure: Figure) -> None:
        parts = tables["main"].groups("dataset", "n_labels")
        rows = len(self.datasets)
        figure.set_figheight(1.2 + 1.7 * rows)
        axes = figure.subplots(rows, len(parts) // rows, sharex=True, sharey="row", squeeze=False)
        for ax, ((dataset, n_labels), part) in zip(axes.flat, parts.items(), strict=True):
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
    """Mean AUC over 19 landmine fields, on their unlabelled rows. The paper's six systems all use
    its settings and MAP estimates here, where it quoted Bayesian supervised ones. Its Figure 3a."""

    name, title = "landmine", "Landmine detection"
    column, label = "auc", "AUC"
    measures = ("auc",)

    def jobs(self) -> Iterable[Job]:
        labels = self.studies.LANDMINE_LABELS
        return grid(self.studies.landmine_job, n_labels=labels, seed=self.seeds, data=[self.data])

    def claims(self, tables: Tables) -> list[Claim]:
        few = tables["main"].where(n_labels=range(81))
        others = [name for name in self.studies.LANDMINE_SYSTEMS if name != _MULTITASK]
        comparisons = {
            "Semi-supervised multitask leads the six systems up to 80 labels": others,
            "Sharing between tasks helps": ["semi-supervised single-task"],
            "Unlabelled rows help multitask learning": ["supervised multitask"],
        }
        return [
            *(self.lead(text, few, _MULTITASK, rivals) for text, rivals in comparisons.items()),
            self.default_leads(few, " up to 80 labels"),
        ]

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
    1 to 10 are foliated, and the rest are bare. The paper's Figure 3b."""

    name, title = "landmine-groups", "Which fields share"
    measures = ("similarity",)

    def jobs(self) -> Iterable[Job]:
        job = self.studies.landmine_similarity_job
        return grid(job, n_labels=[140], seed=self.seeds, data=[self.data])

    def claims(self, tables: Tables) -> list[Claim]:
        main = tables["main"].where(method=_MULTITASK)
        pairs = Table(row for row in main.rows if row["field"] != row["other_field"])
        foliated = set(datasets.FOLIATED_FIELDS)
        bare = set(main.unique("field")) - foliated
        within = {
            f"two {name} ones": pairs.by_seed("similarity", field=group, other_field=group)
            for name, group in (("foliated", foliated), ("bare", bare))
        }
        between = pairs.by_seed("similarity", field=foliated, other_field=bare)
        label = "similarity of a foliated and a bare field"
        return [leads("The fields form two groups", label, between, within, lower=True)]

    def draw(self, tables: Tables, figure: Figure) -> None:
        from gar.multitask import plot_hinton

        methods, fields = tables["main"].groups("method"), tables["main"].unique("field")
        for ax, ((method,), part) in zip(figure.subplots(1, 2), methods.items(), strict=True):
            similarity = part.column("similarity").reshape(-1, len(fields), len(fields))
            plot_hinton(similarity.mean(axis=0), fields, ax=ax)
            ax.set(title=method, xlabel="Field", ylabel="Field")
            ax.tick_params(labelsize=7)
            ax.grid(False)
