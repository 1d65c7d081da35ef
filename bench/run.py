"""Run the benchmarks: all of them, or those named. Each prints Markdown tables."""

import os
import subprocess
import sys
from pathlib import Path

NAMES = (
    "rollouts",
    "stepping",
    "identification",
    "solving",
    "machines",
    "trials",
    "jobs",
    "safety",
    "ablations",
    "scaling",
    "readers",
    "multitask",
    "sweeps",
)


def main():
    chosen = sys.argv[1:] or NAMES
    if unknown := set(chosen) - set(NAMES):
        raise SystemExit(f"unknown: {', '.join(unknown)}; choose from {', '.join(NAMES)}")
    # No peer gets a hidden second core.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for name in chosen:
        print(f"\n## {name}", flush=True)
        script = Path(__file__).with_name(f"{name}.py")
        subprocess.run([sys.executable, script], check=True, env=environment)


if __name__ == "__main__":
    main()
