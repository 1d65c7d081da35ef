"""Sweeps over real processes, local and Dask, some of which are killed."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from distributed import LocalCluster

from gar.cli import main
from gar.experiments import Job, dask_cluster, local_cores, run_jobs, sweep

JOBS, DEADLINE = 16, 60
# Says when each job has been stored, and stops for a kill at the third.
CLIENT = """
import sys, time
from gar.experiments import dask_cluster, sweep
stored = []
def pause(_):
    stored.append(1)
    if len(stored) == 3:
        print("stored", flush=True)
        time.sleep(60)
with dask_cluster(sys.argv[3]) as (executor, _):
    sweep(sys.argv[1], sys.argv[2], executor, progress=pause)
"""


@pytest.fixture(autouse=True)
def _deadline():
    def expire(*_):
        pytest.fail("the processes did not finish")

    before = signal.signal(signal.SIGALRM, expire)
    signal.alarm(DEADLINE)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, before)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.toml"
    path.write_text(
        "payload = [0, 1]\nmethod = ['newton', 'additive']\nseed = {count = 4}\ntrain_tasks = 100"
    )
    return path


@pytest.fixture(scope="module")
def serial(study):
    return sweep(study, study.parent).table.read_bytes()


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Even with no dashboard the scheduler serves a health page, by default on a fixed port.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    ) as started:
        yield started


def command(capsys, study, out, *options):
    assert main(["sweep", str(study), "--out", str(out), "--json", *options]) == 0
    return json.loads(capsys.readouterr().out)


def test_local_processes_give_the_serial_table(study, serial, tmp_path, capsys):
    assert command(capsys, study, tmp_path, "--workers", "2")["ran"] == JOBS
    assert (tmp_path / "table.csv").read_bytes() == serial


def test_dask_gives_the_serial_table(cluster, study, serial, tmp_path, capsys):
    assert command(capsys, study, tmp_path, "--scheduler", cluster.scheduler_address)["ran"] == JOBS
    assert (tmp_path / "table.csv").read_bytes() == serial


def test_a_killed_client_resumes(cluster, study, serial, tmp_path, capsys):
    words = [sys.executable, "-c", CLIENT, study, tmp_path, cluster.scheduler_address]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as client:
        try:
            assert client.stdout.readline() == "stored\n"
        finally:
            client.kill()
    assert not (tmp_path / "table.csv").exists()
    record = command(capsys, study, tmp_path, "--scheduler", cluster.scheduler_address)
    assert (record["resumed"], record["ran"]) == (3, JOBS - 3)
    assert (tmp_path / "table.csv").read_bytes() == serial


def test_dask_goes_on_after_a_job_raises(cluster):
    jobs = [("bad", Job(json.loads, {"s": "{"})), ("good", Job(json.loads, {"s": "[{}]"}))]
    with dask_cluster(cluster.scheduler_address) as (executor, threads):
        outcomes = dict(run_jobs(jobs, executor))
    assert threads == 2
    assert outcomes["bad"].error.startswith("JSONDecodeError")
    assert outcomes["good"] == ([{}], None)


def test_a_killed_worker_changes_nothing(cluster, study, serial, tmp_path):
    victims = [cluster.workers[0].pid]

    def kill_once(_):
        if victims:
            os.kill(victims.pop(), signal.SIGKILL)

    with dask_cluster(cluster.scheduler_address) as (executor, _):
        done = sweep(study, tmp_path, executor, progress=kill_once)
    assert not victims
    assert done.table.read_bytes() == serial


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_local_workers_end_with_the_command(tmp_path, sent, status):
    (tmp_path / "s.toml").write_text("seed = {count = 20}\ntest_tasks = 1_000_000_000")
    words = [sys.executable, "-m", "gar", "sweep", "s.toml", "--workers", "2"]
    with subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            parent = psutil.Process(process.pid)
            while sum(child.cpu_times().user > 0.7 for child in parent.children()) < 2:
                time.sleep(0.05)
            process.send_signal(sent)
            # The pipe closes only once the workers, which share it, have gone too.
            assert "Traceback" not in process.communicate()[1]
        finally:
            process.kill()
    assert process.returncode == status


def test_a_lost_local_worker_is_reported():
    with local_cores(2) as executor, pytest.raises(ChildProcessError, match="run again"):
        list(run_jobs([(0, Job(os._exit, {"status": 1}))], executor))
