import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gar.io import _text, read_table

CLEAN = "label,a,b\ncafé,0.5,-1.25\n,1.5,2.125\ndog,2.5,3\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "semicolons": EUROPEAN.encode(),
    "windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": ("Trial 3, day 2\nRate,100\n\n" + CLEAN).encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n").encode(),
    "padded": CLEAN.replace("label,a,b", " LABEL , A ,B ").encode(),
    "units": CLEAN.replace("a,b\n", "a,b\n,mm,deg\n").encode(),
    "trailing": CLEAN.replace("\n", ",\n").encode(),
    "decomposed": CLEAN.replace("é", "e\u0301").encode(),
}


@pytest.mark.parametrize("form", [*FORMS, "gzip"])
def test_saved_forms_give_the_clean_table(tmp_path, form):
    path = tmp_path / ("t.csv.gz" if form == "gzip" else "t.csv")
    path.write_bytes(FORMS.get(form) or gzip.compress(CLEAN.encode()))
    table = read_table(path)
    assert table.cells("label") == ["café", "", "dog"]
    assert table.numbers(["a", 2]).tolist() == [[0.5, -1.25], [1.5, 2.125], [2.5, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n\n1,2\n3,\n", "row 4, column 'b': the cell is empty"),
        ("a,b\n#N/A,2\n3,4\n5,6\n", "row 2, column 'a'"),
        ("a,b\n1,2\n1_0,4\n5,6\n", "row 3, column 'a'"),
        ("a,b\n1,2\n3,4\n5\n", "row 4: it has 1 cells"),
        ("a;b\n1,234;2\n3,456;4\n", "decimal="),
        ("a;b\n0,5;1.200\n1,5;1.300\n", "decimal="),
        ("0,1\n0.5,0.25\n1.5,2.5\n", "header="),
        ("k,a,b\nx,1,2\ny,3,4\nTotal,4,6\n", "row 4: it is a row of totals"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    (path := tmp_path / "t.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_table(path).numbers(["a", "b"])


def test_decimal_settles_thousands(tmp_path):
    (path := tmp_path / "t.csv").write_text("a;b\n1,234;2\n3,456;4\n")
    assert read_table(path, decimal=".").numbers("a")[0, 0] == 1234
    assert read_table(path, decimal=",").numbers("a")[0, 0] == 1.234


def test_the_limit_holds_for_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(_text, "MAX_FILE_BYTES", 1000)
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 1000))
    with pytest.raises(ValueError, match="limit of 1,000 bytes"):
        read_table(path)


@given(st.integers(0, 999), st.integers(2, 60), st.sampled_from(",;\t |"), st.booleans())
def test_what_numpy_writes_is_read_back(tmp_path_factory, seed, rows, delimiter, named):
    values = np.random.default_rng(seed).normal(size=(rows, 3))
    path = tmp_path_factory.mktemp("table") / "t.txt"
    np.savetxt(path, values, delimiter=delimiter, header=delimiter.join("abc") * named)
    read = read_table(path).numbers(list("abc") if named else range(3))
    np.testing.assert_array_equal(read, values)
