"""Accuracy, speed and growth of gar.multitask beside its peers.

    python bench/multitask.py [SECTION ...] [--data FOLDER]

The default sections are held-out and growth. landmine needs a FOLDER with landmine19.csv.gz.
"""

import argparse
import time
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
from peers import grouped, grouped_data
from sklearn.metrics import log_loss, roc_auc_score
from threadpoolctl import threadpool_limits
from timing import table

from gar.experiments.papers import classification_studies as studies
from gar.experiments.papers.classification_data import (
    draw_labels,
    make_parallel_bars,
    make_signed_tasks,
)
from gar.multitask import MultitaskClassifier, NeighborhoodClassifier

GAR, FOREST = "**gar**", "Random forest, group one-hot"
LABELS, DRAWS = (5, 20), 3


def gar_method(unlabelled_rows=True, **options):
    def method(X, y, groups, known):
        rows = slice(None) if unlabelled_rows else known
        model = MultitaskClassifier(**options)
        model.fit(X[rows], np.where(known, y, -1)[rows], groups[rows])
        return model.predict_proba(X[~known], groups[~known])[:, 1]

    return method


VARIANTS = {
    GAR: gar_method(),
    "Without the unlabelled rows": gar_method(unlabelled_rows=False),
    "`n_steps=1`": gar_method(n_steps=1),
    "`nonlinear=False`": gar_method(nonlinear=False),
    '`sharing="symmetric"`': gar_method(sharing="symmetric"),
    '`sharing="features"`': gar_method(sharing="features"),
    '`sharing="pooled"`': gar_method(sharing="pooled"),
}


def compare(names, methods):
    """Score each method on all the unlabelled rows, and print the means over the sets."""
    rows = []
    for name in names:
        X, y, groups = grouped_data.load(name)
        for labels, seed, (method, predict) in product(LABELS, range(DRAWS), methods.items()):
            known = grouped_data.draw_labels(groups, labels, seed)
            start = time.process_time()
            p = predict(X, y, groups, known)
            seconds = time.process_time() - start
            auc, loss = roc_auc_score(y[~known], p), log_loss(y[~known], p.clip(1e-4, 1 - 1e-4))
            rows.append((method, name, labels, seed, auc, loss, seconds))
    results = pd.DataFrame(rows, columns=["method", "set", "labels", "seed", "auc", "loss", "time"])
    row = table("AUC / log loss", "Labels a group", *LABELS, "Seconds")
    for method, own in results.groupby("method", sort=False):
        means = own.groupby("labels")[["auc", "loss"]].mean().to_numpy()
        row(method, *(f"{auc:.3f} / {loss:.3f}" for auc, loss in means), f"{own.time.mean():.3f}")
    return results


def against_peers(names):
    results = compare(names, {GAR: gar_method(), **grouped.PEERS})
    fits = results.pivot(index=["set", "labels", "seed"], columns="method")
    by_set = fits.groupby("set").mean()
    row = table("Each set", "Set", "gar's AUC", "Best peer's", "gar's log loss", "Best peer's")
    for name, own in by_set.iterrows():
        figures = own.auc[GAR], own.auc.drop(GAR).max(), own.loss[GAR], own.loss.drop(GAR).min()
        row(name, *(f"{figure:.3f}" for figure in figures))
    excess = fits.loss[GAR] - fits.loss["Base rate"]
    print(f"\nWorst log loss of {len(fits)} fits, less the base rate's: {excess.max():+.3f}")
    ratios = by_set.time[GAR] / by_set.time[FOREST]
    print(f"Time over the forest's, by set: {ratios.min():.1f} to {ratios.max():.1f}")


def landmine(data):
    if data is None:
        raise SystemExit("landmine needs --data")
    row = table("Mean AUC over the fields, 20 draws", "Labels a field", 20, 80)
    draws = [[studies.draw_landmine(n, seed, data) for seed in range(100, 120)] for n in (20, 80)]

    def auc(method, X, y, fields, truth):
        scores = np.zeros(len(y))
        scores[y < 0] = method(X, truth, fields, y >= 0)
        return studies.mean_auc(scores, y, fields, truth)

    for name, method in list(VARIANTS.items())[:5]:
        row(name, *(f"{np.mean([auc(method, *draw) for draw in own]):.3f}" for own in draws))


def made_data():
    row = table("Accuracy with half the tasks reversed, 20 draws", "Tasks", "Default", "No sharing")
    for n_tasks in (2, 10):
        scores = []
        for rng in map(np.random.default_rng, range(20)):
            X, truth, tasks = make_signed_tasks([1, -1] * (n_tasks // 2), rng)
            y = draw_labels(truth, 40, rng, tasks)
            models = [MultitaskClassifier(sharing=s).fit(X, y, tasks) for s in ("auto", "none")]
            scores.append([np.mean((model.transduction_ == truth)[y < 0]) for model in models])
        row(n_tasks, *(f"{score:.3f}" for score in np.mean(scores, axis=0)))
    row = table("Two parallel bars with a label each, 20 draws", "Steps", "Accuracy")
    bars = [make_parallel_bars(np.random.default_rng(seed)) for seed in range(20)]
    for n_steps in (0, 100, 300):
        model = NeighborhoodClassifier(n_steps=n_steps)
        scores = [np.mean(model.fit(X, y).transduction_ == truth) for X, y, truth in bars]
        row(n_steps, f"{np.mean(scores):.3f}")


def growth():
    columns = "Tasks", "Rows each", "Labels each", "Seconds", "Times the row above", "Memory (MB)"
    row = table("Fit and label every row, with 20 features", *columns)
    for sizes in (
        [(20, 100, 20), (200, 100, 20), (2000, 100, 20)],
        [(20, 1000, 20), (20, 10_000, 20)],
        [(20, 400, 200), (20, 4000, 2000)],
    ):
        previous = None
        for size in sizes:
            seconds, memory = costs(*size)
            factor = f"{seconds / previous:.1f}" if previous else ""
            row(*(f"{count:,}" for count in size), seconds, factor, round(memory / 1e6))
            previous = seconds


def costs(n_tasks, n_rows, n_labels):
    X, truth, tasks = make_signed_tasks([1] * n_tasks, np.random.default_rng(0), n_rows, 20)
    y = np.where(np.arange(len(X)) % n_rows < n_labels, truth, -1)
    tracemalloc.start()
    _ = MultitaskClassifier().fit(X, y, tasks).transduction_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = time.process_time()
    _ = MultitaskClassifier().fit(X, y, tasks).transduction_
    return time.process_time() - start, peak


def main():
    sections = {
        "held-out": lambda: against_peers(grouped_data.HELD_OUT),
        "tuned": lambda: against_peers(grouped_data.TUNED),
        "variants": lambda: compare(grouped_data.HELD_OUT, VARIANTS),
        "landmine": lambda: landmine(options.data),
        "made": made_data,
        "growth": growth,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}")
    parser.add_argument("--data", help="folder of the landmine data")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    with threadpool_limits(1):
        for name in options.sections or ["held-out", "growth"]:
            print(f"\n### {name}", flush=True)
            sections[name]()


if __name__ == "__main__":
    main()
