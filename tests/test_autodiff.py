"""Each library runs in its own process, since both start threads that a later fork would miss."""

import importlib.util
import sys
from pathlib import Path

import pytest
from helpers import run_python

import gar


@pytest.mark.parametrize("library", ["jax", "torch"])
def test_rollouts_and_steps_in_the_library(library):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    checks = Path(__file__).parent / "frameworks" / f"{library}_checks.py"
    run_python("import pytest, sys; sys.exit(pytest.main(['-q', '-n0', sys.argv[1]]))", checks)


@pytest.mark.parametrize("library", ["jax", "torch"])
def test_a_missing_library_names_its_extra(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=rf"\[{library}\] extra"):
        getattr(gar.autodiff, f"{library}_rollout")(gar.TwoLinkArm(), [0, 1], [[0, 0]], 0.01)
