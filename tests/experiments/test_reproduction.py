"""Verdicts, the report, and `gar reproduce`."""

import html as markup
import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gar.cli import main
from gar.experiments import (
    EXPERIMENTS,
    Experiment,
    choose,
    grid,
    reproduce,
    write_report,
)
from gar.experiments.papers import classification, classification_studies, motor, motor_studies
from gar.experiments.papers.claims import FAILS, HOLDS, UNDECIDED, bounded, leads, verdict
from gar.experiments.papers.report import sections
from gar.experiments.papers.sources import NOTES, PAPERS
from gar.solvers.options import DEFAULT_TRIALS


def draw_number(seed):
    if seed == 3:
        raise RuntimeError("<script>alert(1)</script>")
    return [{"seed": seed, "value": np.random.default_rng(seed).normal(100)}]


class Numbers(Experiment):
    """Numbers near <b>100</b>."""

    name, title, group, measures = "numbers", "Numbers", "other", ("value",)

    def jobs(self):
        return grid(draw_number, seed=self.seeds)

    def claims(self, tables):
        values = tables["main"].value.to_numpy()
        return [bounded(f"Above {bound}", "value", values, above=bound) for bound in (0, 200)]

    def draw(self, tables, figure):
        figure.subplots().plot(tables["main"].value)


def test_verdicts_are_scipys_paired_t_test():
    seen = set()
    for seed in range(100):
        rng = np.random.default_rng(seed)
        rival = rng.normal(0, 10, 6)
        ours = rival + rng.normal(rng.uniform(-2, 2), 1, 6)
        test = stats.ttest_rel(ours, rival)
        expected = UNDECIDED if test.pvalue > 0.05 else HOLDS if test.statistic > 0 else FAILS
        assert leads("", "", ours, {"rival": rival}).verdict == expected
        assert leads("", "", -ours, {"rival": -rival}, lower=True).verdict == expected
        seen.add(expected)
    assert len(seen) == 3


def test_a_claim_is_as_weak_as_its_weakest_part():
    clear, tie = np.array([5.0, 5.1, 4.9]), np.zeros(3)
    assert verdict(clear, tie) == UNDECIDED
    assert verdict(clear, tie, -clear) == FAILS


def test_the_report_shows_a_failed_claim_and_keeps_text_as_text(tmp_path):
    with ThreadPoolExecutor(2) as executor:
        sound, broken = reproduce([Numbers(3), Numbers(5)], executor)
    assert [claim.verdict for claim in sound.claims] == [HOLDS, FAILS]
    assert (len(broken.errors), broken.claims) == (1, ())
    html = write_report([sound, broken], tmp_path, {"other": "<i>folder"}).read_text("utf-8")
    assert ">does not hold</mark>" in html
    assert "&lt;script&gt;" in html
    assert not re.search("<script|<b>|<i>", html)
    assert {link[0] for link in re.findall('(?:src|href)="(#|data:|[^"])', html)} == {"#", "d"}
    values = pd.read_csv(tmp_path / "numbers.csv").value
    assert_allclose(pd.read_csv(tmp_path / "numbers-summary.csv"), [[values.mean(), values.sem()]])


def test_the_report_says_when_there_are_too_few_seeds_to_decide(tmp_path):
    class Close(Numbers):
        default_seeds = 3

        def claims(self, tables):
            return [bounded("Above 100", "value", tables["main"].value.to_numpy(), above=100)]

    with ThreadPoolExecutor(2) as executor:
        few, usual = reproduce([Close(2), Close(3)], executor)
    assert few.claims[0].verdict == usual.claims[0].verdict == UNDECIDED
    note = "2 seeds are too few to decide 1 of its 1 claims; it is meant for 3"
    assert note in write_report([few], tmp_path).read_text("utf-8")
    assert "too few" not in write_report([usual], tmp_path).read_text("utf-8")


def test_every_motor_experiment_runs_and_refreshes_a_page(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(motor_studies, "TRAINING_TASKS", 150)
    monkeypatch.setattr(motor_studies, "TEST_TASKS", 8)
    monkeypatch.setitem(DEFAULT_TRIALS, "policy-gradient", 200)
    page = tmp_path / "page.md"
    kept = "<!-- group classification -->\nNot run now\n<!-- /group -->"
    old = f"stale\n<!-- group motor -->\nstale\n<!-- /group -->\n{kept}"
    page.write_text(f"Before\n<!-- claims -->\n{old}\n<!-- /claims -->\nAfter\n")
    options = f"motor --seeds 2 --workers 1 --json --out {tmp_path} --page {page}"
    assert main(["reproduce", *options.split()]) == 0
    claims = json.loads(capsys.readouterr().out)["claims"]
    names = {kind.name for kind in EXPERIMENTS if kind.group == "motor"}
    assert {claim["experiment"] for claim in claims} == names
    text = page.read_text("utf-8")
    assert re.fullmatch("Before\n.*After\n", text, re.DOTALL)
    assert "stale" not in text
    assert "nan" not in text
    assert text.index("GAR+AR") < text.index(kept)
    report = markup.unescape((tmp_path / "report.html").read_text("utf-8"))
    for caveat in *NOTES, *PAPERS["motor"].caveats, PAPERS["motor"].choices[1][2]:
        assert caveat in report
        assert caveat in " ".join(text.split())
    assert all("tuned here" in claim["remarks"] for claim in claims if claim["source"] == "gar")
    assert report.count("<small>our threshold") == text.count("; our threshold") == 6
    assert all(claim["evidence"] in text for claim in claims)
    assert {path.name for path in tmp_path.glob("img/*")} == {f"papers-{n}.png" for n in names}
    errors = pd.read_csv(tmp_path / "four-systems.csv").groupby("system").rmse.mean()
    assert errors.idxmin() == "gar default"


def test_wdbc_runs_without_a_data_folder():
    experiments, skipped = choose(["classification"], seeds=2)
    assert set(skipped) == {"landmine", "landmine-groups"}
    for found in reproduce(experiments):
        assert found.tables["main"].rows[0]["dataset"] == "wdbc"
        assert found.tables["main"].frame.accuracy.mean() > 0.8
        assert found.claims


def test_the_data_folder_only_adds_to_what_the_plain_command_finds(data, monkeypatch):
    monkeypatch.setattr(classification_studies, "UCI_LABELS", (10,))
    plain, full = (reproduce(choose(["uci-transductive"], 2, d)[0]) for d in (None, data))
    assert plain[0].claims == [claim for claim in full[0].claims if not claim.needs_data]
    without, with_data = (sections(found)[0].tally for found in (plain, full))
    assert without[:2] == with_data[:2]
    assert len(with_data) == len(without) + 2


def made_table(measure, value, **axes):
    """Every combination of the axes for eight seeds, with a little noise."""
    table = pd.MultiIndex.from_product([*axes.values(), range(8)], names=[*axes, "seed"])
    table = table.to_frame(index=False)
    return table.assign(
        **{measure: value(table) + np.random.default_rng(0).normal(0, 1e-3, len(table))}
    )


@pytest.mark.parametrize(("at_random", "expected"), [(80, FAILS), (60, HOLDS)])
def test_active_sequences_must_beat_random_ones(at_random, expected):
    table = made_table("spanned", lambda _: 68, learner=["capacity 100"])
    [claim] = motor.Primitives().claims({"main": table.assign(spanned_at_random=at_random)})
    assert claim.verdict == expected


@pytest.mark.parametrize(("controls_gain", "expected"), [(0.03, FAILS), (0.01, HOLDS)])
def test_unlabelled_rows_must_lift_it_above_the_controls(controls_gain, expected):
    base = "PNBC, base classifier"
    table = made_table(
        "accuracy",
        lambda t: 0.7 + (t.n_unlabelled > 0) * np.where(t.method == base, 0.02, controls_gain),
        method=[base, "gar default", "PNBC, no walk", "logistic GRF", "logistic regression"],
        n_labels=[10, 30],
        n_unlabelled=[0, 120],
    )
    claims = classification.Inductive(8).claims_of_set(table)
    assert [claim.verdict for claim in claims if "unlabelled" in claim.statement] == [expected]


def test_landmine_experiments_run(data, monkeypatch):
    monkeypatch.setattr(classification_studies, "LANDMINE_LABELS", (20,))
    accuracy, groups = reproduce(choose(["landmine", "landmine-groups"], 2, data)[0])
    assert len(accuracy.claims) == 5
    assert groups.claims[0].verdict != FAILS
    assert len(groups.tables["main"].rows) == 2 * 2 * 19**2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("four", "four-systems"),
        ("landmine", "landmine19.csv.gz does not ship"),
        ("classification --data nowhere", "pima.csv is in neither nowhere"),
        ("--seeds 1", "seeds must be at least 2"),
        ("--page missing.md", "missing.md"),
    ],
)
def test_mistakes_are_refused_before_any_work(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["reproduce", *options.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
