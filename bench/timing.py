"""Timing and printing, shared by the benchmarks."""

import time


def race(*calls, seconds=1.0, rounds=3):
    """The best time of each call. They take turns, so that a slow spell hits them all."""
    best = [float("inf")] * len(calls)
    for _ in range(rounds):
        for i, call in enumerate(calls):
            deadline = time.perf_counter() + seconds / rounds
            while True:
                start = time.perf_counter()
                call()
                end = time.perf_counter()
                best[i] = min(best[i], end - start)
                if end > deadline:
                    break
    return best


def table(title, *columns):
    """Start a Markdown table, and return the function that prints a row of it."""

    def row(*cells):
        text = (
            f"{c:,.{0 if c >= 100 else 1 if c >= 10 else 2}f}" if isinstance(c, float) else str(c)
            for c in cells
        )
        print("| " + " | ".join(text) + " |", flush=True)

    print(f"\n{title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))
    return row


def require_agreement(name, gap, limit):
    if not gap <= limit:
        raise SystemExit(f"{name} differs from gar by {gap:.2g}, more than {limit:g}")
