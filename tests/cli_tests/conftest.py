import json
import shlex

import pytest

from gar.cli import main


@pytest.fixture
def run(capsys):
    """Run a command under --json, check its exit status and return its record."""

    def run(command, status=0):
        capsys.readouterr()
        found = main([*shlex.split(command), "--json"])
        out, err = capsys.readouterr()
        assert found == status, err
        return json.loads(out, parse_constant=pytest.fail) | {"stderr": err}

    return run
