"""Sphinx's settings. The source folder is the repository, so the pages' links work in both."""

import re
import shutil
import tomllib
from pathlib import Path

from sphinx_gallery.scrapers import figure_rst

import gar

project, release = "gar", gar.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_copybutton",
    "sphinx_gallery.gen_gallery",
]
root_doc = "README"
include_patterns = ["*.md", "docs/**"]
exclude_patterns = [".*", "build", "docs/site/templates"]
templates_path = [str(Path(__file__).with_name("templates"))]
html_theme, html_title = "furo", f"gar {release}"
html_show_copyright = html_copy_source = False
myst_heading_anchors = 3
default_role = "py:obj"

SIDEBAR = {
    "Learning a machine": [
        "plants",
        "safety",
        "solving",
        "jobs",
        "method",
        "robots",
        "mujoco",
        "files",
        "cli",
    ],
    "Research": ["simulation", "papers", "sweeps", "multitask"],
    "Look-up": ["site/gallery/index", "site/reference", "api", "conventions", "benchmarks"],
    "The project": ["../CONTRIBUTING", "architecture", "../CHANGELOG"],
}
INTERNAL = tomllib.loads(Path(__file__).with_name("internal.toml").read_text())

autosummary_ignore_module_all = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False


def saved_pictures(block, variables, settings):
    """Move the pictures that an example saved beside itself into its page."""
    pictures = sorted(Path(variables["src_file"]).parent.glob("*.png"))
    moved = [shutil.move(path, next(variables["image_path_iterator"])) for path in pictures]
    return figure_rst(moved, settings["src_dir"])


sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "docs/site/gallery",
    "filename_pattern": r"examples/\w+\.py",
    "image_scrapers": [saved_pictures],
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "notebook_extensions": set(),
    "write_computation_times": False,
    "min_reported_time": float("inf"),
    "show_signature": False,
}
suppress_warnings = ["config.cache"]  # the scraper is a function, which cannot be cached


def adapt(app, name, source):
    """Give the first page the sidebar, and send links to examples to the gallery."""
    source[0] = re.sub(r"\]\(\.\./examples/([\w/]+)\.py\)", r"](site/gallery/\1.rst)", source[0])
    for caption, pages in SIDEBAR.items() if name == root_doc else ():
        entries = "\n".join(f"docs/{page}" for page in pages)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{entries}\n```\n"


def is_hidden(app, what, name, member, skip, options):
    """Leave out internal members, and those that scikit-learn adds for its routing."""
    owner = app.env.current_document.autodoc_class
    return name in INTERNAL.get(owner, ()) or name.endswith("_request") or None


def add_index(app, error):
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", adapt)
    app.connect("autodoc-skip-member", is_hidden)
    app.connect("build-finished", add_index)
