"""From a file to its <robot> element, with xacro expanded and the version's rules checked."""

import re
import threading
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from gar._extras import require
from gar._files import PathLike
from gar.errors import ModelFileError

MAX_BYTES = 64 * 2**20
_NEWEST_VERSION = (1, 2)
_NUMERIC_TAGS = {"origin", "axis", "limit", "dynamics", "mimic", "mass", "inertia"}
_XACRO_LOCK = threading.Lock()  # xacro keeps its state in globals


class URDFError(ModelFileError):
    """A URDF file that does not describe a chain or a tree."""


class _Arguments(dict[str, str]):
    """xacro's arguments, which note each name that the file declares or uses."""

    def __init__(self, given: Mapping[str, object]) -> None:
        super().__init__({name: str(value) for name, value in given.items()})
        self.asked: set[str] = set()

    def __contains__(self, name: object) -> bool:
        self.asked.add(str(name))
        return super().__contains__(name)

    def __getitem__(self, name: str) -> str:
        self.asked.add(name)
        return super().__getitem__(name)


def read_document(
    path: PathLike, xacro_args: Mapping[str, object], packages: Mapping[str, PathLike]
) -> Element:
    with open(path, "rb") as file:
        robot = _parse(file.read(MAX_BYTES + 1).strip())
    if _is_xacro(robot):
        robot = _parse(_expand(Path(path).resolve(), robot, xacro_args, packages).encode())
    elif xacro_args:
        raise URDFError("it is plain URDF, which takes no arguments", "leave out {xacro_args}")
    _check_version(robot)
    return robot


def _parse(text: bytes) -> Element:
    if not text:
        raise URDFError("the file is empty")
    if len(text) > MAX_BYTES:
        raise URDFError(f"the file is past the limit of {MAX_BYTES >> 20} MiB")
    # Without namespace handling, because simulators' tags often use prefixes they never declare.
    parser, builder = expat.ParserCreate(), ElementTree.TreeBuilder()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    try:
        parser.Parse(text, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise URDFError(f"it is not well-formed XML: {error}") from None
    robot = builder.close()
    if robot.tag != "robot":
        raise URDFError(f"its top element is <{robot.tag}>, where URDF has <robot>")
    return robot


def _is_xacro(robot: Element) -> bool:
    # Expanded files often keep $(find ...) in the paths of meshes and plugins.
    return any(
        element.tag.startswith("xacro:")
        or (element.tag in _NUMERIC_TAGS and "$" in "".join(element.attrib.values()))
        for element in robot.iter()
    )


def _expand(
    path: Path, robot: Element, arguments: Mapping[str, object], packages: Mapping[str, PathLike]
) -> str:
    xacrodoc = require("xacrodoc", extra="xacro")
    # Included rather than read, so that its own includes are found beside it.
    wrapper = Element("robot", robot.attrib | {"xmlns:xacro": "http://www.ros.org/wiki/xacro"})
    ElementTree.SubElement(wrapper, "xacro:include", filename=path.as_posix())
    watched = _Arguments(arguments)
    with _XACRO_LOCK:
        try:
            # xacrodoc remembers packages by name, and another checkout may have been read before.
            xacrodoc.packages.update_package_cache({**_enclosing_package(path), **packages})
            expanded = xacrodoc.XacroDoc.from_string(
                ElementTree.tostring(wrapper, "unicode"),
                subargs=watched,
                resolve_packages=False,
            )
        except Exception as error:  # its expressions are Python, and may raise anything
            raise _xacro_failure(" ".join(str(error).split())) from None
    if unused := sorted(arguments.keys() - watched.asked):
        known = ", ".join(sorted(watched.asked)) or "none"
        raise URDFError(f"it has no xacro argument {unused[0]!r}; its arguments are {known}")
    return expanded.dom.toxml()


def _enclosing_package(path: Path) -> dict[str, PathLike]:
    for folder in path.parents:
        if (manifest := folder / "package.xml").is_file():
            return {ElementTree.parse(manifest).findtext("name", "").strip(): folder}
    return {}


def _xacro_failure(cause: str) -> URDFError:
    if found := re.search(r"Package not found: ([\w-]+)", cause):
        cause = f"xacro needs the package {found[1]}"
        return URDFError(cause, "give {packages}", packages={found[1]: "FOLDER"})
    if found := re.search(r"Undefined substitution argument ([\w-]+)", cause):
        cause = f"xacro needs the argument {found[1]}"
        return URDFError(cause, "give {xacro_args}", xacro_args={found[1]: "VALUE"})
    return URDFError(f"xacro could not expand it: {cause}")


def _check_version(robot: Element) -> None:
    """Refuse what urdfdom 6.0 refuses or ignores for the file's version."""
    stated = robot.get("version", "1.0")
    version = tuple(int(part) for part in re.findall(r"\d{1,9}", stated)[:2])
    if version > _NEWEST_VERSION:
        raise URDFError(f"it is URDF version {stated}, and gar knows the rules up to 1.2")
    if version < (1, 1) and any(
        robot.find(f"{place}/origin[@quat_xyzw]") is not None for place in ("joint", "*/inertial")
    ):
        raise URDFError(
            'it uses quat_xyzw, which ROS ignores before URDF 1.1; add version="1.1" to <robot>'
        )
    for joint in robot.findall("joint") if version >= (1, 2) else ():
        bounded = joint.get("type") in ("revolute", "prismatic")
        if bounded and joint.find("limit[@lower][@upper]") is None:
            raise URDFError(
                f"joint {joint.get('name')!r} lacks the lower and upper limits that URDF 1.2 needs"
            )
