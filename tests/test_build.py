import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from helpers import run_python


@pytest.mark.parametrize("flag", ["-O2", "-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_the_kernels_refuse_to_compile_with_fast_math(flag):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    source = (Path(__file__).parents[1] / "src" / "gar" / "_core" / "lanes.pxd").read_text()
    command = ["cc", flag, "-fsyntax-only", "-xc", "-"]
    done = subprocess.run(command, input=source.split('"""')[1], capture_output=True, text=True)
    assert ("IEEE" in done.stderr) == bool(done.returncode) == (flag != "-O2")


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="Python has a GIL")
def test_importing_gar_leaves_the_gil_off():
    assert run_python("import sys, gar; print(sys._is_gil_enabled())").strip() == "False"
