import numpy as np
import pytest


@pytest.fixture
def log(tmp_path):
    """Write columns to a CSV file, with NaN as a blank cell."""

    def write(*columns, header="t,q [rad]", name="log.csv"):
        rows = [",".join(map(repr, row)) for row in np.column_stack(columns).tolist()]
        path = tmp_path / name
        path.write_text("\n".join([header, *rows, ""]).replace("nan", ""))
        return path

    return write
