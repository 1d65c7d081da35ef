"""The experiments of the two papers, and sweeps. Both are grids of seeded, independent jobs."""

from gar.experiments.claims import Claim
from gar.experiments.executors import dask_cluster, local_cores
from gar.experiments.experiment import Experiment
from gar.experiments.jobs import Job, grid, run_jobs
from gar.experiments.report import write_report
from gar.experiments.reproduction import EXPERIMENTS, Findings, choose, reproduce
from gar.experiments.spring_mass import SpringMass
from gar.experiments.study import Study
from gar.experiments.sweeps import SweepResult, sweep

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
