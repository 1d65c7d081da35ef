from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("gar", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("gar")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the folder of real data is absent")
    return folder
