"""The experiments of the two papers, and sweeps. Both are grids of seeded, independent jobs."""

from gar.experiments.executors import dask_cluster, local_cores
from gar.experiments.jobs import Job, grid, run_jobs
from gar.experiments.papers.claims import Claim
from gar.experiments.papers.experiment import Experiment
from gar.experiments.papers.report import write_report
from gar.experiments.papers.reproduction import EXPERIMENTS, Findings, choose, reproduce
from gar.experiments.papers.spring_mass import SpringMass
from gar.experiments.sweeps.run import SweepResult, sweep
from gar.experiments.sweeps.study import Study

__all__ = [
    "EXPERIMENTS",
    "Claim",
    "Experiment",
    "Findings",
    "Job",
    "SpringMass",
    "Study",
    "SweepResult",
    "choose",
    "dask_cluster",
    "grid",
    "local_cores",
    "reproduce",
    "run_jobs",
    "sweep",
    "write_report",
]
