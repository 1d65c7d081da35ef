"""The one file in which a search waits between `gar ask` and `gar tell`."""

import dataclasses
import json
import os
import shutil
import tempfile
from typing import Any

from gar import Search, Tasks, _files
from gar.cli.paths import digest
from gar.cli.plant import Recipe
from gar.plants.description import Description
from gar.solvers.search_file import FORMAT_VERSION


@dataclasses.dataclass
class SearchFile:
    """A saved `Search`, with notes of the command line's own. `Search.load` opens it too.

    It is only ever replaced whole, so a kill leaves either the old state or the new.
    """

    path: str
    search: Search
    options: dict[str, Any] = dataclasses.field(default_factory=dict)  # those that started it
    recipe: str = ""  # of the model that gives a Cartesian task its kinematics
    told: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # each trial's marks
    libraries: list[str] = dataclasses.field(default_factory=list)  # digests of those it saved

    @classmethod
    def load(cls, path: str) -> SearchFile:
        with _files.read_archive(path, "search", FORMAT_VERSION) as arrays:
            notes = json.loads(str(arrays.get("command_line", "{}")))
        recipe = notes.get("recipe")
        kinematics = Recipe.from_text(recipe, path).build() if recipe else None
        return cls(path, Search.load(path, kinematics=kinematics), **notes)

    def save(self) -> None:
        notes: dict[str, Any] = {"options": self.options, "recipe": self.recipe, "told": self.told}
        notes["libraries"] = self.libraries
        arrays = self.search.to_arrays() | {"command_line": json.dumps(notes)}
        _files.write_archive(self.path, "search", FORMAT_VERSION, arrays)

    def has_saved(self, path: str) -> bool:
        """Whether a file is a library that this search saved, and so holds nothing more than it."""
        return os.path.isfile(path) and digest(path) in self.libraries

    def save_library(self, path: str) -> None:
        """Its digest is noted first, so that after a kill the library is still known as ours."""
        with tempfile.TemporaryDirectory() as folder:
            self.search.library.save(draft := os.path.join(folder, "library.npz"))
            if not self.has_saved(draft):
                self.libraries.append(digest(draft))
                self.save()
            with open(draft, "rb") as source, _files.atomic_write(path) as file:
                shutil.copyfileobj(source, file)

    @property
    def plant(self) -> Description:
        return self.search.plant

    @property
    def tasks(self) -> Tasks:
        tasks = self.search.tasks
        if len(tasks) > 1:
            raise ValueError(f"{self.path} has {len(tasks)} tasks, but a file holds one trial")
        return tasks

    @property
    def waiting(self) -> bool:
        return self.search.waiting

    @property
    def trials(self) -> int:
        return int(self.search.trials[0])
