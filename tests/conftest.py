import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

import gar

settings.register_profile("gar", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("gar")

# A shell starts background jobs with Ctrl-C ignored, which the tests' children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Each core has a test process, which inherits this, so threads of BLAS would only compete.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the folder of real data is absent")
    return folder


@pytest.fixture(scope="session")
def arm():
    return gar.TwoLinkArm()


@pytest.fixture(scope="session")
def library(arm):
    return gar.Learner(arm).fit(gar.random_tasks(arm, 3000, seed=0)).library


@pytest.fixture(scope="session")
def tasks(arm):
    return gar.random_tasks(arm, 500, seed=1)
