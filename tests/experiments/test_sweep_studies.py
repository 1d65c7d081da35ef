"""Sweeps in one process: the table, resuming, identity and mistakes."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gar
from gar.cli import main
from gar.experiments import Job, Study, run_jobs, sweep
from gar.experiments.sweeps import run, version
from gar.experiments.sweeps.store import open_store

SMALL = {"capacity": 20, "train_tasks": 30, "test_tasks": 6}
URDF = """<robot name="r"><link name="base"/><link name="rod"><inertial><origin xyz="0.2 0 0"/>
<mass value="{mass}"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/>
</inertial></link><joint name="j" type="revolute"><parent link="base"/><child link="rod"/>
<axis xyz="0 0 1"/><limit lower="-2" upper="2" effort="{effort}" velocity="9"/></joint></robot>"""


@pytest.mark.parametrize("count", [7, 10])
def test_a_row_is_what_the_library_gives_by_hand(tmp_path, count):
    study = Study(
        payload=1, method="additive", threshold=0.1, seed=4, **SMALL | {"test_tasks": count}
    )
    row = pd.read_csv(sweep(study, tmp_path).table).iloc[0]
    arm = gar.TwoLinkArm()
    learner = gar.Learner(arm, 20, method="additive", threshold=0.1)
    learner.fit(gar.random_tasks(arm, 30, [4, 0, 0]))
    tasks = gar.random_tasks(arm, count, [4, 1, 0])
    result = gar.solve(arm.with_payload(1), tasks, learner.library, method="additive")
    assert (row.taught, row.solved) == (learner.history.taught.sum(), result.converged.sum())
    assert row.median_trials == np.median(result.trials)
    assert (row.mean_rmse, row.mean_trials) == pytest.approx(
        (result.rmse.mean(), result.trials.mean())
    )


def test_a_changed_study_gives_the_table_of_a_fresh_one(tmp_path, monkeypatch):
    def counts(**changes):
        study = Study(**SMALL | changes)
        done = sweep(study, tmp_path / "kept")
        fresh = sweep(study, tmp_path / f"fresh{len(list(tmp_path.iterdir()))}")
        assert done.table.read_bytes() == fresh.table.read_bytes()
        return done.ran, done.resumed

    assert counts(seed=[0, 1]) == (2, 0)
    assert counts(seed=[2, 1], payload=0) == (1, 1)
    assert counts(seed=1, test_tasks=7) == (1, 0)
    assert counts(seed=1, tol=1e-4) == (1, 0)
    monkeypatch.setattr(run, "code_version", lambda: "another")
    assert counts(seed=1) == (1, 0)


@pytest.mark.parametrize(
    ("folder", "pattern"), [("SOURCES", "*.pyx"), ("SOURCES", "*.pxd"), ("KERNELS", "*.so")]
)
def test_a_changed_kernel_is_not_resumed(tmp_path, monkeypatch, folder, pattern):
    copy = shutil.copytree(
        getattr(version, folder), tmp_path / "copy", ignore=shutil.ignore_patterns("*.p", "*.pyc")
    )
    monkeypatch.setattr(version, folder, copy)
    for name in "code_version", "build_version":
        monkeypatch.setattr(run, name, getattr(version, name).__wrapped__)  # not cached
    assert [sweep(Study(**SMALL), tmp_path).ran for _ in range(2)] == [1, 0]
    with next(copy.rglob(pattern)).open("ab") as file:
        file.write(b"\n")
    assert sweep(Study(**SMALL), tmp_path).ran == 1


def test_a_urdf_counts_by_its_content_and_travels_with_the_job(tmp_path):
    urdf, out = tmp_path / "rod.urdf", tmp_path / "out"

    def ran(mass, **options):
        urdf.write_text(URDF.format(mass=mass, effort=50))
        study = Study(plant="rod", plants={"rod": {"urdf": urdf, **options}}, **SMALL)
        urdf.unlink()
        done = sweep(study, out)
        assert pd.read_csv(done.table).solved.item() == 6
        return done.ran

    assert [ran(1), ran(1), ran(2), ran(2, damping=0.1), ran(2, torque_limit=40)] == [1, 0, 1, 1, 1]


def test_a_job_that_raises_is_recorded_and_the_rest_go_on(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("=rod.urdf").write_text(URDF.format(mass=1, effort=0))
    Path("s.toml").write_text('plant = ["=rod.urdf", "two-link"]\ntrain_tasks = 30')
    for ran in 2, 1:
        assert main(["sweep", "s.toml", "--workers", "1", "--json"]) == 1
        printed = capsys.readouterr()
        assert json.loads(printed.out)["ran"] == ran
        assert "1 of 2 jobs raised" in printed.err
    broken, sound = pd.read_csv("s-results/table.csv").itertuples()
    assert broken.plant == "'=rod.urdf"
    assert broken.error.startswith("ValueError")
    assert "limit" in broken.error
    assert sound.solved > 90


def test_a_worker_with_other_code_refuses_the_job():
    _, _, job = next(run._jobs(Study(**SMALL)))
    [(_, finished)] = run_jobs([(0, Job(job.function, {**job.arguments, "code": "0.0.1"}))])
    assert "but the sweep has 0.0.1" in finished.error


def test_jobs_are_drawn_no_faster_than_they_finish():
    drawn = []
    jobs = ((drawn.append(k) or k, Job(list, {})) for k in range(100))
    with ThreadPoolExecutor(2) as executor:
        ahead = [len(drawn) - done for done, _ in enumerate(run_jobs(jobs, executor, 5))]
    assert (len(ahead), max(ahead)) == (100, 5)


def test_a_folder_is_guarded(tmp_path):
    with open_store(tmp_path / "jobs.sqlite"), pytest.raises(OSError, match="another sweep"):
        sweep(Study(**SMALL), tmp_path)
    (tmp_path / "jobs.sqlite").write_text("not a database")
    with pytest.raises(OSError, match=r"jobs\.sqlite"):
        sweep(Study(**SMALL), tmp_path)
    (tmp_path / "table.csv").write_text("seed = 1")
    with pytest.raises(ValueError, match="is an input"):
        sweep(tmp_path / "table.csv", tmp_path)


def test_the_example_loads():
    assert len(Study.load(Path(__file__).parents[2] / "examples" / "study.toml")) == 36


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("payloads = 1", "unknown key 'payloads'; did you mean 'payload'"),
        ("payload = [0, -1]", "payload must be at least zero"),
        ("payload = [1, 1.0]", "payload lists a value twice"),
        ("capacity = []", "capacity lists no values"),
        ("capacity = 2.5", "capacity must be a whole number"),
        ("threshold = nan", "threshold must be positive"),
        ("method = 'gar'", "method must be one of"),
        ("seed = {first = 1}", "unknown key 'seed.first'"),
        ("seed = true", "seed must be a whole number"),
        ("test_tasks = [1, 2]", "test_tasks must be a whole number"),
        ("plant = 'panda'", "plant 'panda' is not"),
        ("plant = 'gone.urdf'", "plant: .*gone.urdf"),
        ("plant = 'a'\n[plants.a]\ntip = 'b'", "plants.a.urdf must be text"),
        ("plant = 'a'\n[plants.a]\ndampin = 1", "plants.a.dampin"),
        ("[plants.a]\nurdf = 'a.urdf'\nseed = [1, 2]", "plants.a.seed"),
        ("plants = 3", "plants must be a table"),
        ("seed = ", "line 1|end of document"),
    ],
)
def test_a_mistake_names_its_key(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(ValueError, match=rf"study\.toml: .*({message})"):
        Study.load(tmp_path / "study.toml")
