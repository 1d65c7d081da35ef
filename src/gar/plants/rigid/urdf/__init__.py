"""Reads a chain or a tree from a URDF or xacro file."""

import os
from collections.abc import Mapping, Sequence

from gar._files import PathLike
from gar.plants.rigid.urdf.chain import Chain, chain_to
from gar.plants.rigid.urdf.document import URDFError, read_document
from gar.plants.rigid.urdf.tips import every_tip, only_tip
from gar.plants.rigid.urdf.tree import Tree

__all__ = ["Chain", "URDFError", "read_chain"]


def read_chain(
    path: PathLike,
    tip: str | Sequence[str] | None,
    *,
    root: str | None,
    lock: Mapping[str, float],
    xacro_args: Mapping[str, object],
    packages: Mapping[str, PathLike],
) -> Chain:
    """The moving links from `root` to each `tip`. Other joints are held, and keep their mass."""
    try:
        tree = Tree(read_document(path, xacro_args, packages), root, lock)
        if tip is None:
            return chain_to(tree, [only_tip(tree)])
        if not isinstance(tip, str) and isinstance(tip, Sequence):
            return chain_to(tree, tip)
        return chain_to(tree, every_tip(tree) if tip == "all" else [tip])
    except URDFError as error:
        error.path = os.fspath(path)
        raise
