"""The installed package, and the examples in its docs."""

import doctest
import importlib
import importlib.machinery
import pkgutil
import re
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import run_python

import gar

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
RELEASED_PAGES = [
    page
    for manual in sorted(ROOT.glob("tests/fixtures/manual-*.txt"))
    for page in manual.read_text().split("\n## ")[1:]
]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.M | re.S)


def test_the_kernels_are_compiled_without_openmp():
    file = Path(gar._core.dynamics64.__file__)
    assert file.name.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES))
    assert not re.search(rb"lib[gi]?omp", file.read_bytes())


def test_importing_gar_needs_only_numpy():
    loaded = run_python("import sys, gar; print(*sys.modules)").split()
    assert not {"scipy", "sklearn", "matplotlib", "mujoco", "clevercsv"} & set(loaded)


def test_docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(gar.__path__, "gar.")]
    modules = [importlib.import_module(n) for n in names if "._" not in n]
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results) > 20
    assert not any(result.failed for result in results)


@pytest.fixture
def run_blocks(tmp_path, monkeypatch):
    """Run a page's Python blocks in order, in a folder that holds the robots' files."""
    from peers.robot import ARMS, urdf_path

    monkeypatch.chdir(tmp_path)
    for name, (file, _) in ARMS.items():
        Path(f"{name.lower()}.urdf").symlink_to(urdf_path(file))

    def run(text):
        blocks = BLOCK.findall(text)
        assert blocks
        Path("blocks.py").write_text("\n".join(blocks))
        runpy.run_path("blocks.py")

    return run


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_python_in_the_docs_runs(page, run_blocks):
    run_blocks(page.read_text())


@pytest.mark.parametrize("page", RELEASED_PAGES, ids=lambda text: text.split()[0])
def test_python_in_the_last_releases_docs_still_runs(page, run_blocks):
    run_blocks(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_in_the_docs_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


# JAX's threads would spoil later forks, so test_simulation_examples.py runs its example apart.
SCRIPTS = [p for p in sorted((ROOT / "examples").glob("*.py")) if p.name != "reaching_policy.py"]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda p: p.name)
def test_examples_run(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script.name])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
    assert list(tmp_path.glob("*.png"))


def test_the_mujoco_example_learns_an_unknown_arm_cheaply():
    result = runpy.run_path(str(ROOT / "examples" / "mujoco_arm.py"))["learn_and_solve"]()
    assert result.converged.all()
    assert result.trials[10:].mean() <= 3 < result.trials[0]


ENDLESS = """
import numpy as np, gar
arm = gar.TwoLinkArm()
tasks = gar.random_tasks(arm, 3000, seed=0)
library = gar.Learner(arm).fit(tasks).library
robot = gar.Robot.planar(np.ones(30), np.ones(30))
forever = dict(method="policy-gradient", max_trials=10**9)
print(flush=True)
{}
"""


@pytest.mark.parametrize(
    "work",
    [
        "robot.rollout(np.zeros((64, 30)), np.broadcast_to(0.0, (10**6, 30)), 0.01, workers=2)",
        "gar.solve(arm, tasks, library, tol=0.0, **forever)",
        "gar.Learner(arm, library=library, threshold=1e-30, **forever).fit(tasks)",
    ],
    ids=["rollout", "solve", "fit"],
)
def test_ctrl_c_stops_work_that_would_go_on_for_minutes(work):
    command = [sys.executable, "-c", ENDLESS.format(work)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=20)[1]
        finally:
            process.kill()
