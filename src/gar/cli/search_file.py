"""The one file in which a search waits between `gar ask` and `gar tell`."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from gar import Search, Tasks, _files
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

    @classmethod
    def load(cls, path: str) -> SearchFile:
        with _files.read_archive(path, "search", FORMAT_VERSION) as arrays:
            notes = json.loads(str(arrays.get("command_line", "{}")))
        recipe = notes.get("recipe")
        kinematics = Recipe.from_text(recipe, path).build() if recipe else None
        return cls(path, Search.load(path, kinematics=kinematics), **notes)

    def save(self) -> None:
        notes = {"options": self.options, "recipe": self.recipe, "told": self.told}
        arrays = self.search.to_arrays() | {"command_line": json.dumps(notes)}
        _files.write_archive(self.path, "search", FORMAT_VERSION, arrays)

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
