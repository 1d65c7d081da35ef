"""`gar reproduce`: run the two papers' experiments and write a report."""

import argparse
from pathlib import Path

from gar.cli.outcome import Outcome
from gar.cli.progress import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from gar.experiments import EXPERIMENTS

    names = ", ".join(experiment.name for experiment in EXPERIMENTS)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"motor, classification, or any of {names} (default: all)",
    )
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        default=Path("reproduction"),
        metavar="FOLDER",
        help="for the report, figures and tables (default: %(default)s)",
    )
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FOLDER",
        help="holds pima.csv, ionosphere.csv and landmine19.csv.gz",
    )
    parser.add_argument("--seeds", type=int, help="repeats (default: 8 to 50, by experiment)")
    parser.add_argument("--workers", type=int, help="local processes (default: one for each core)")
    parser.add_argument(
        "--page",
        type=Path,
        metavar="FILE.md",
        help="also refresh the groups that were run on this Markdown page",
    )


def run(arguments: argparse.Namespace) -> Outcome:
    from gar.experiments import choose, local_cores, reproduce
    from gar.experiments.papers import report

    experiments, skipped = choose(arguments.names, arguments.seeds, arguments.data)
    if arguments.page:
        report.read_page(arguments.page)
    total = sum(1 for experiment in experiments for _ in experiment.jobs())
    with local_cores(arguments.workers) as executor, progress_bar("reproduce", total, "job") as bar:
        arguments.out.mkdir(parents=True, exist_ok=True)
        findings = reproduce(experiments, executor, progress=bar.update)
    path = report.write_report(findings, arguments.out, skipped)
    errors = {found.experiment.name: found.errors[0] for found in findings if found.errors}
    if arguments.page and not errors:
        report.update_page(findings, arguments.page)

    lines = []
    for found in findings:
        lines.append(found.experiment.title)
        for claim in found.claims:
            by = "; ".join([claim.source, *claim.remarks])
            lines.append(f"  {claim.verdict:14} {claim.statement} ({by})")
            lines.append(f"  {'':14} {claim.evidence}")
    lines += [f"Not run: {name}. {reason}" for name, reason in skipped.items()]
    claims = report.claim_rows(findings)
    tally = [line for section in report.sections(findings) for line in section.tally]
    record = {"report": str(path), "claims": claims, "skipped": skipped, "errors": errors}
    return Outcome(
        "\n".join([*lines, "", *tally, f"Wrote {path}"]),
        record | {"too_few_seeds": [*filter(None, map(report.too_few_seeds, findings))]},
        "; ".join(f"a job of {name} raised {error}" for name, error in errors.items()) or None,
    )
