"""Writing findings: CSV tables, figures, one self-contained HTML file, and a Markdown table."""

from __future__ import annotations

import base64
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

import gar
from gar._files import PathLike, atomic_write
from gar.experiments.claims import FAILS, HOLDS, RULE, UNDECIDED, Claim
from gar.experiments.reproduction import Findings
from gar.experiments.tables import write_csv

_PAPERS = {
    "motor": "Chhabra and Jacobs (2008): Learning to Combine Motor Primitives Via Greedy Additive "
    "Regression",
    "classification": "Liu, Liao and Carin (2007): Semi-Supervised Multitask Learning",
}
_CREDITS = {
    "landmine": "Landmine data: Xue, Liao, Carin and Krishnapuram (2007).",
    "uci": "UCI data: Pima, Smith et al. (1988); Ionosphere, Sigillito, Wing, Hutton and Baker "
    "(1989); WDBC, Wolberg, Street and Mangasarian.",
}
_COLUMNS = "Claim", "By", "Measured", "Verdict"
_MARKED = re.compile(r"(<!-- claims -->\r?\n).*?(<!-- /claims -->)", re.DOTALL)
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>gar: the papers, reproduced</title><style>
body { font: 16px/1.5 system-ui, sans-serif; color: #22272e; background: #fff;
  max-width: 60rem; margin: 3rem auto; padding: 0 1rem }
h2 { margin-top: 3.5rem; padding-bottom: .4rem; border-bottom: 2px solid; font-size: 1.25rem }
h3 { margin: 2.5rem 0 .5rem } figure { margin: 0 0 1rem } img { width: 100% }
figcaption, footer { color: #57606a; font-size: .9rem } footer { margin-top: 3rem }
nav a { margin-right: 1rem; color: #0072b2; display: inline-block }
table { border-collapse: collapse; width: 100%; font-size: .9rem }
th, td { text-align: left; vertical-align: top; padding: .45rem .6rem;
  border-bottom: 1px solid #e3e7eb } th:first-child { width: 42% } th:last-child { width: 7.5rem }
mark { padding: .1rem .55rem; border-radius: 1rem; white-space: nowrap; background: #eceff2 }
.holds { background: #d3f2e4; color: #05603f }
.does-not-hold { background: #fde3d3; color: #9a3b00 }
</style><h1>The papers, reproduced</h1>"""


def write_report(
    findings: Sequence[Findings], out: PathLike, skipped: Mapping[str, str] | None = None
) -> Path:
    """Write each experiment's tables and figure, `claims.csv`, and the report it returns."""
    out = Path(out)
    out.mkdir(parents=True, exist_ok=True)
    for found in findings:
        name = found.experiment.name
        for part, table in found.tables.items():
            stem = name if part == "main" else f"{name}-{part}"
            write_csv(out / f"{stem}.csv", list(table.rows[0]), table.rows)
            summary = table.summary(found.experiment.measures)
            write_csv(out / f"{stem}-summary.csv", list(summary[0]), summary)
        if found.png:
            _write(out / f"{name}.png", found.png)
    columns = "experiment", "source", "statement", "evidence", "verdict"
    write_csv(out / "claims.csv", columns, claim_rows(findings))
    _write(out / "report.html", "\n".join(_html(findings, skipped or {})).encode())
    return out / "report.html"


def claim_rows(findings: Sequence[Findings]) -> list[dict[str, str]]:
    return [
        {"experiment": f.experiment.name, **vars(claim)} for f in findings for claim in f.claims
    ]


def tally(findings: Sequence[Findings]) -> str:
    """How many claims of the papers, and of gar, got each verdict."""
    sentences = []
    for source, whose in ("paper", "The papers'"), ("gar", "gar's own"):
        counts = Counter(row["verdict"] for row in claim_rows(findings) if row["source"] == source)
        if counts:
            sentences.append(
                f"{whose} claims: {counts[HOLDS]} held, {counts[FAILS]} did not, "
                f"{counts[UNDECIDED]} undecided."
            )
    return " ".join(sentences)


def read_page(page: PathLike) -> str:
    text = Path(page).read_bytes().decode()
    if not _MARKED.search(text):
        raise ValueError(f"{page} lacks the lines <!-- claims --> and <!-- /claims -->")
    return text


def update_page(findings: Sequence[Findings], page: PathLike) -> None:
    """Replace what lies between a Markdown page's marks, with the figures in `img` beside it."""
    text, images = read_page(page), Path(page).parent / "img"
    images.mkdir(exist_ok=True)
    lines = ["", tally(findings), ""]
    for found in findings:
        experiment = found.experiment
        _write(images / f"papers-{experiment.name}.png", found.png)
        rows = [_COLUMNS, ("---",) * len(_COLUMNS)]
        rows += [(*_cells(claim), f"**{claim.verdict}**") for claim in found.claims]
        lines += [f"### {experiment.title} (`{experiment.name}`)", ""]
        lines += [f"![{experiment.title}](img/papers-{experiment.name}.png)", ""]
        lines += [_caption(found), "", *(f"| {' | '.join(row)} |" for row in rows), ""]
    body = "\n".join(lines)
    _write(page, _MARKED.sub(lambda marks: f"{marks[1]}{body}\n{marks[2]}", text).encode())


def _html(findings: Sequence[Findings], skipped: Mapping[str, str]) -> Iterable[str]:
    yield f"{_HEAD}<p><strong>{escape(tally(findings))}</strong></p><p>{escape(RULE)}</p><nav>"
    for found in findings:
        yield f'<a href="#{escape(found.experiment.name)}">{escape(found.experiment.title)}</a>'
    yield "</nav>"
    for name, reason in skipped.items():
        yield f"<p><mark>not run</mark> {escape(name)}: {escape(reason)}</p>"
    group = None
    for found in findings:
        experiment, title = found.experiment, escape(found.experiment.title)
        if experiment.group != group:
            group = experiment.group
            yield f"<h2>{escape(_PAPERS.get(group, group))}</h2>"
        yield f'<h3 id="{escape(experiment.name)}">{title}</h3>'
        if found.errors:
            yield f"<p>{len(found.errors)} jobs raised. The first: {escape(found.errors[0])}</p>"
            continue
        source = f"data:image/png;base64,{base64.b64encode(found.png).decode()}"
        yield f'<figure><img alt="{title}" src="{source}">'
        yield f"<figcaption>{escape(_caption(found))}</figcaption></figure>"
        yield f"<table><tr>{''.join(f'<th>{column}</th>' for column in _COLUMNS)}</tr>"
        for claim in found.claims:
            cells = "".join(f"<td>{escape(cell)}</td>" for cell in _cells(claim))
            verdict = escape(claim.verdict)
            yield f'<tr>{cells}<td><mark class="{verdict.replace(" ", "-")}">{verdict}</mark></tr>'
        yield "</table>"
    used = {found.experiment.name.partition("-")[0] for found in findings}
    credits = " ".join(credit for data, credit in _CREDITS.items() if data in used)
    yield f"<footer>Made by gar {gar.__version__}. {credits}</footer></html>"


def _cells(claim: Claim) -> tuple[str, str, str]:
    return claim.statement, claim.source, claim.evidence


def _caption(found: Findings) -> str:
    caption = " ".join((found.experiment.__doc__ or "").split())
    return f"{caption} Over {len(found.experiment.seeds)} seeds."


def _write(path: PathLike, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)
