"""
Classifying untried movements
=============================

Predict which untried movements stay within a torque limit, for several payloads.

Each payload is a task and each movement a row. A label costs trials on the arm, so every payload
gets only a few, and the payloads share what they learn.
"""

import numpy as np
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gar
from gar.multitask import MultitaskClassifier

PAYLOADS = np.linspace(0.2, 0.9, 8)  # kg
MOVEMENTS, TRIED, DRAWS = 150, 8, 5
LIMIT = 5.0  # N m, which roughly half of the movements need


def describe(tasks, arm):
    """What is known without a trial: the empty arm's peak torques and its tip's acceleration."""
    v = np.gradient(tasks.targets, tasks.dt, axis=1)
    torques = arm.inverse_dynamics(tasks.targets, v, np.gradient(v, tasks.dt, axis=1))
    tip = np.linalg.norm(np.diff(arm.tip(tasks.targets), 2, axis=1), axis=2) / tasks.dt**2
    return np.log(np.column_stack([np.abs(torques).max(axis=1), tip.max(axis=1)]))


def separate_classifier(X, y):
    """One payload's predictions from its own labels alone."""
    known = y >= 0
    if len(set(y[known])) == 1:
        return np.full(len(y), y[known][0])
    return make_pipeline(StandardScaler(), LogisticRegression()).fit(X[known], y[known]).predict(X)


def measure(seed=0):
    """Accuracy on the untried movements, averaged over draws of the tried ones."""
    arm = gar.TwoLinkArm()
    library = gar.Learner(arm).fit(gar.random_tasks(arm, 300, seed=seed)).library
    payload = np.repeat(PAYLOADS, MOVEMENTS)
    movements = gar.random_tasks(arm, len(payload), seed=seed + 1)
    # All are tried here, but only to score the predictions.
    result = gar.solve(arm.with_payload(payload), movements, library)
    safe = (result.converged & (np.abs(result.torques).max(axis=(1, 2)) <= LIMIT)).astype(int)

    X, rng, scores = describe(movements, arm), np.random.default_rng(seed), []
    for _ in range(DRAWS):
        tried = np.concatenate([rng.permutation(MOVEMENTS) < TRIED for _ in PAYLOADS])
        y = np.where(tried, safe, -1)
        shared = MultitaskClassifier().fit(X, y, tasks=payload).transduction_
        apart = [separate_classifier(X[payload == kg], y[payload == kg]) for kg in PAYLOADS]
        guesses = shared, np.concatenate(apart), round(safe.mean())
        scores.append([np.mean((guess == safe)[~tried]) for guess in guesses])
    names = "multitask", "a classifier per payload", "the commoner answer"
    return dict(zip(names, np.mean(scores, axis=0), strict=True))


if __name__ == "__main__":
    print(f"{len(PAYLOADS)} payloads, {TRIED} of {MOVEMENTS} movements tried on each")
    accuracies = measure()
    for name, accuracy in accuracies.items():
        print(f"Accuracy of {name}: {accuracy:.3f}")

    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(accuracies), list(accuracies.values())), fmt="%.2f")
    axes.set(xlabel="accuracy on untried movements", xlim=(0, 1.05))
    figure.savefig("torque-limit-classifier.png")
