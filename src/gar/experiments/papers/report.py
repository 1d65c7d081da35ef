"""Writing findings: CSV tables, figures, one self-contained HTML file, and a Markdown page."""

from __future__ import annotations

import base64
import re
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import gar
from gar._extras import require
from gar._files import PathLike, atomic_write
from gar.experiments.papers.claims import UNDECIDED, VERDICTS
from gar.experiments.papers.reproduction import Findings
from gar.experiments.papers.seeds import summary
from gar.experiments.papers.sources import NOTES, PAPERS, Paper
from gar.io import write_table

if TYPE_CHECKING:
    from pandas import DataFrame

_CLAIM_COLUMNS = "experiment", "source", "statement", "evidence", "verdict", "remarks"
_MARKED = re.compile(r"(<!-- claims -->\r?\n)(.*?)(<!-- /claims -->)", re.DOTALL)
_GROUP = re.compile(r"(<!-- group (\S+) -->.*?<!-- /group -->)", re.DOTALL)


class Section(NamedTuple):
    """The findings of one group of experiments."""

    group: str
    findings: list[Findings]

    @property
    def paper(self) -> Paper:
        return PAPERS.get(self.group, Paper(self.group))

    @property
    def tally(self) -> list[str]:
        """How many claims got each verdict, apart for those that need the data folder."""
        counts = Counter(
            (claim.needs_data, claim.source, claim.verdict)
            for found in self.findings
            for claim in found.claims
        )
        lines = []
        for needs_data, scope in (False, ""), (True, ", only with --data"):
            for source, whose in ("paper", "the paper's"), ("gar", "gar's own"):
                held, failed, open_ = (counts[needs_data, source, v] for v in VERDICTS)
                if held or failed or open_:
                    lines.append(
                        f"{self.group.capitalize()}, {whose} claims{scope}: {held} held, "
                        f"{failed} did not, {open_} undecided."
                    )
        return lines + [note for found in self.findings if (note := too_few_seeds(found))]


def too_few_seeds(found: Findings) -> str:
    """A sentence, if claims were left undecided by fewer seeds than the experiment is meant for."""
    experiment, open_ = found.experiment, sum(claim.verdict == UNDECIDED for claim in found.claims)
    if not open_ or len(experiment.seeds) >= experiment.default_seeds:
        return ""
    return (
        f"{experiment.name}: {len(experiment.seeds)} seeds are too few to decide {open_} of its "
        f"{len(found.claims)} claims; it is meant for {experiment.default_seeds}."
    )


def sections(findings: Sequence[Findings]) -> list[Section]:
    groups = dict.fromkeys(found.experiment.group for found in findings)
    return [Section(name, [f for f in findings if f.experiment.group == name]) for name in groups]


def write_report(
    findings: Sequence[Findings], out: PathLike, skipped: Mapping[str, str] | None = None
) -> Path:
    """Write each experiment's tables and figure, `claims.csv`, and the report that it returns.

    Parameters
    ----------
    findings : sequence of Findings
        From `reproduce`.
    out : path
        The folder to write in.
    skipped : mapping, optional
        Why each experiment that was not run was left out, from `choose`.
    """
    out = Path(out)
    out.mkdir(parents=True, exist_ok=True)
    for found in findings:
        name = found.experiment.name
        for part, table in found.tables.items():
            stem = name if part == "main" else f"{name}-{part}"
            _write_frame(out / f"{stem}.csv", table.frame)
            means = summary(table.frame, found.experiment.measures)
            _write_frame(out / f"{stem}-summary.csv", means)
        if found.png:
            _write(out / f"{name}.png", found.png)
    write_table(out / "claims.csv", _CLAIM_COLUMNS, (row.values() for row in claim_rows(findings)))
    html = _render("report.html", sections=sections(findings), skipped=skipped or {})
    _write(out / "report.html", html.encode())
    return out / "report.html"


def claim_rows(findings: Sequence[Findings]) -> list[dict[str, str]]:
    rows = [
        (found.experiment.name, c.source, c.statement, c.evidence, c.verdict, "; ".join(c.remarks))
        for found in findings
        for c in found.claims
    ]
    return [dict(zip(_CLAIM_COLUMNS, row, strict=True)) for row in rows]


def read_page(page: PathLike) -> re.Match[str]:
    """Find the marked part of a Markdown page."""
    marked = _MARKED.search(Path(page).read_bytes().decode())
    if not marked:
        raise ValueError(f"{page} lacks the lines <!-- claims --> and <!-- /claims -->")
    return marked


def update_page(findings: Sequence[Findings], page: PathLike) -> None:
    """Rewrite the groups that were run between a page's marks, with figures in `img` beside it."""
    marked, images = read_page(page), Path(page).parent / "img"
    images.mkdir(exist_ok=True)
    for found in findings:
        _write(images / f"papers-{found.experiment.name}.png", found.png)
    groups = {name: text for text, name in _GROUP.findall(marked[2])}
    groups |= {part.group: _render("section.md", section=part) for part in sections(findings)}
    body = "\n\n".join([*(textwrap.fill(note, 100) for note in NOTES), *groups.values()])
    before, after = marked.string[: marked.start(2)], marked.string[marked.end(2) :]
    _write(page, f"{before}\n{body}\n\n{after}".encode())


def _render(template: str, **values: Any) -> str:
    jinja2 = require("jinja2", extra="cli")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template(template).render(notes=NOTES, version=gar.__version__, **values)


def _write_frame(path: PathLike, frame: DataFrame) -> None:
    # Not to_csv, which would let a spreadsheet run text that starts like a formula.
    write_table(path, list(frame), frame.itertuples(index=False))


def _write(path: PathLike, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)
