"""Reads one serial chain from a URDF or xacro file."""

from __future__ import annotations

import os
from collections.abc import Mapping

from gar._files import PathLike
from gar.plants.rigid.urdf.chain import Chain, chain_to
from gar.plants.rigid.urdf.document import URDFError, read_document
from gar.plants.rigid.urdf.tips import only_tip
from gar.plants.rigid.urdf.tree import Tree

__all__ = ["Chain", "URDFError", "read_chain"]


def read_chain(
    path: PathLike,
    tip: str | None,
    *,
    root: str | None,
    lock: Mapping[str, float],
    xacro_args: Mapping[str, object],
    packages: Mapping[str, PathLike],
) -> Chain:
    """The moving links from `root` to `tip`. Every other joint is held, and its mass is kept."""
    try:
        tree = Tree(read_document(path, xacro_args, packages), root, lock)
        return chain_to(tree, only_tip(tree) if tip is None else tip)
    except URDFError as error:
        raise URDFError(f"{os.fspath(path)}: {error}") from None
