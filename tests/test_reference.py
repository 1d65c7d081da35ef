"""The docstrings from which the reference is made."""

import enum
import importlib
import inspect
import re
import tomllib
from pathlib import Path

import pytest
from numpydoc.validate import validate

import gar

DOCS = Path(__file__).parents[1] / "docs"
INTERNAL = tomllib.loads((DOCS / "site" / "internal.toml").read_text())
MODULES = ["gar", "gar.autodiff", "gar.experiments", "gar.io", "gar.multitask", "gar.plot"]
PUBLIC = {
    f"{name}.{member}": getattr(module, member)
    for name, module in zip(MODULES, map(importlib.import_module, MODULES), strict=True)
    for member in module.__all__
}
# No docstring, a parameter that it lacks, and one that does not exist.
CHECKS = {"GL08", "PR01", "PR02"}


def faults(path, value):
    doc = inspect.getdoc(value) or ""
    errors = [text for code, text in validate(path)["errors"] if code in CHECKS]
    if isinstance(value, enum.EnumType) or value in (gar.Plant, gar.io.Table):
        errors = []  # users never call these
    elif inspect.isclass(value) and "Attributes\n" in doc and "Parameters\n" not in doc:
        # Users read such a record and never build one, so its fields are listed as attributes.
        listed = re.findall(r"\w+", doc.partition("Attributes\n")[2])
        fields = inspect.signature(value).parameters
        errors = [name for name in fields if name not in listed and not name.startswith("_")]
    elif "Other Parameters\n" in doc:  # they explain **options
        errors = [text for text in errors if not text.startswith("Unknown")]
    return [f"{path}: {text}" for text in errors]


@pytest.mark.parametrize("path", [path for path, value in PUBLIC.items() if callable(value)])
def test_every_public_parameter_is_documented(path):
    found, internal = faults(path, PUBLIC[path]), INTERNAL.get(path.rpartition(".")[2], [])
    for name, method in inspect.getmembers(PUBLIC[path], inspect.isroutine):
        ours = (getattr(method, "__module__", None) or "").startswith("gar.")
        if ours and not name.startswith("_") and name not in internal:
            found += faults(f"{path}.{name}", method)
    assert not found, "\n".join(found)


def test_the_manual_lists_every_public_name():
    page = (DOCS / "api.md").read_text()
    listed = set(re.findall(r"`(\w+)", page))
    assert not {path for path in PUBLIC if path.rpartition(".")[2] not in listed}
