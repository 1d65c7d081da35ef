"""Accuracy, speed and growth of gar.multitask beside its peers.

    OMP_NUM_THREADS=1 python bench/multitask.py --data FOLDER [SECTION ...]

FOLDER holds pima.csv, ionosphere.csv and landmine19.csv.gz; without it, those are left out.
"""

import argparse
import time
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
from sklearn.semi_supervised import LabelSpreading

from gar.experiments import classification_rivals as rivals
from gar.experiments import classification_studies as studies
from gar.experiments.classification_data import (
    UCI_DATASETS,
    draw_labels,
    make_parallel_bars,
    make_signed_tasks,
)
from gar.multitask import MultitaskClassifier, NeighborhoodClassifier, plot_hinton


def show(rows, value, columns):
    table = pd.DataFrame(rows).pivot_table(value, "method", columns, sort=False)
    print(table.round(3).to_string())


def uci(options):
    datasets = UCI_DATASETS if options.data else ["wdbc"]
    jobs = product(datasets, studies.UCI_LABELS, options.seeds)
    rows = [row for job in jobs for row in studies.uci_job(*job, options.data)]
    show(rows, "accuracy", ["dataset", "n_labels"])


def landmine(options):
    jobs = product(studies.LANDMINE_LABELS, options.seeds)
    show(
        [row for job in jobs for row in studies.landmine_job(*job, options.data)], "auc", "n_labels"
    )


def hinton(options):
    import matplotlib.pyplot as plt

    rows = [
        row
        for seed in options.seeds
        for row in studies.landmine_similarity_job(140, seed, options.data)
    ]
    figure, axes = plt.subplots(1, 2, figsize=(10, 5.2), layout="constrained")
    for ax, (method, own) in zip(
        axes, pd.DataFrame(rows).groupby("method", sort=False), strict=True
    ):
        table = own.pivot_table("similarity", "field", "other_field")
        plot_hinton(table, table.index, ax=ax)
        title = "Defaults" if method == studies.DEFAULT else "The paper's settings"
        ax.set(title=title, xlabel="Landmine field", ylabel="Landmine field")
    figure.savefig(options.picture, dpi=100)
    print(f"wrote {options.picture}")


def bars(options):
    rows = []
    for seed, n_steps in product(options.seeds, (0, 1, 100, 300, 1000)):
        X, y, truth = make_parallel_bars(np.random.default_rng(seed))
        accuracy = np.mean(NeighborhoodClassifier(n_steps=n_steps).fit(X, y).transduction_ == truth)
        rows.append({"method": "accuracy", "n_steps": n_steps, "accuracy": accuracy})
    show(rows, "accuracy", "n_steps")


def opposite(options):
    rows = []
    for seed, n_tasks in product(options.seeds, (2, 10)):
        rng = np.random.default_rng(seed)
        X, truth, tasks = make_signed_tasks([1, -1] * (n_tasks // 2), rng)
        y = draw_labels(truth, 40, rng, tasks)
        predictions = {
            f"sharing={sharing}": MultitaskClassifier(sharing=sharing)
            .fit(X, y, tasks)
            .transduction_
            for sharing in ("auto", "none", "features")
        }
        alone = zip(np.split(X, n_tasks), np.split(y, n_tasks), strict=True)
        predictions["logistic regression per task"] = np.concatenate(
            [rivals.logistic_regression(own, labels, own) for own, labels in alone]
        )
        rows += [
            {"method": method, "n_tasks": n_tasks, "accuracy": np.mean((predicted == truth)[y < 0])}
            for method, predicted in predictions.items()
        ]
    show(rows, "accuracy", "n_tasks")


def speed(options):
    X, y, _ = problem(n_tasks=1, n_rows=100_000, n_labels=100)
    peer = cpu_seconds(lambda: LabelSpreading(kernel="knn").fit(X, y))
    ours = costs(X, y, None)
    print(f"LabelSpreading(kernel='knn'): {peer:.2f} s")
    for step in ("fit", "fit and label"):
        print(f"{step}: {ours[f'{step} (s)']:.3f} s, {peer / ours[f'{step} (s)']:.1f}x faster")
    print(f"peak of traced memory: {ours['peak (MB)']:.0f} MB")


def growth(options):
    sizes = [(1, 100_000, 100), (1, 1_000_000, 100), (20, 200, 20), (200, 200, 20), (2000, 200, 20)]
    table = pd.DataFrame([costs(*problem(*size)) for size in sizes])
    table.index = pd.MultiIndex.from_tuples(sizes, names=["tasks", "rows each", "labels each"])
    print(table.round(3).to_string())


def problem(n_tasks, n_rows, n_labels):
    rng = np.random.default_rng(0)
    X, truth, tasks = make_signed_tasks([1] * n_tasks, rng, n_rows)
    return X, draw_labels(truth, n_labels, rng, tasks), tasks


def costs(X, y, tasks):
    def fit():
        return MultitaskClassifier().fit(X, y, tasks)

    tracemalloc.start()
    _ = fit().transduction_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "fit (s)": cpu_seconds(fit),
        "fit and label (s)": cpu_seconds(lambda: fit().transduction_),
        "peak (MB)": peak / 1e6,
    }


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


SECTIONS = {run.__name__: run for run in (uci, landmine, hinton, bars, opposite, speed, growth)}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--data", help="folder of the real data sets")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--picture", default="hinton.png", help="where the Hinton diagram goes")
    options = parser.parse_args(arguments)
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    options.seeds = range(options.first_seed, options.first_seed + options.draws)
    for name in options.sections or SECTIONS:
        print(f"\n== {name}", flush=True)
        if name in ("landmine", "hinton") and not options.data:
            print("left out: it needs --data")
        else:
            SECTIONS[name](options)


if __name__ == "__main__":
    main()
