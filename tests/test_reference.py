"""The docstrings from which the reference is made."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import pytest
from numpydoc.validate import validate

MODULES = ["gar", "gar.autodiff", "gar.experiments", "gar.io", "gar.multitask", "gar.plot"]
PUBLIC = {
    f"{name}.{member}": getattr(module, member)
    for name, module in zip(MODULES, map(importlib.import_module, MODULES), strict=True)
    for member in module.__all__
}
# No docstring, a parameter that it lacks, and one that does not exist.
CHECKS = {"GL08", "PR01", "PR02"}


def faults(path, value):
    found = [text for code, text in validate(path)["errors"] if code in CHECKS]
    if dataclasses.is_dataclass(value) and "Attributes\n" in value.__doc__:
        # Users read such a record and never build one, so its fields are listed as attributes.
        listed = re.findall(r"\w+", value.__doc__.partition("Attributes\n")[2])
        fields = (field.name for field in dataclasses.fields(value))
        found = [name for name in fields if name not in listed and not name.startswith("_")]
    return [f"{path}: {text}" for text in found]


@pytest.mark.parametrize("path", [path for path, value in PUBLIC.items() if callable(value)])
def test_every_public_parameter_is_documented(path):
    found = faults(path, PUBLIC[path])
    for name, method in inspect.getmembers(PUBLIC[path], inspect.isroutine):
        if not name.startswith("_") and getattr(method, "__module__", "").startswith("gar."):
            found += faults(f"{path}.{name}", method)
    assert not found, "\n".join(found)


def test_the_manual_lists_every_public_name():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    listed = set(re.findall(r"`(\w+)", page))
    assert not {path for path in PUBLIC if path.rpartition(".")[2] not in listed}
