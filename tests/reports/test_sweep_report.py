"""A sweep's report, from run folders whose scores are written by hand."""

import csv
import re
from types import SimpleNamespace

import numpy as np
import pytest

from debias_jax.cli.sweep import _write_pages
from debias_jax.config import load_settings
from debias_jax.errors import UserError
from debias_jax.metrics.hans import hans
from debias_jax.reports import charts
from debias_jax.reports.sweep_report import write_sweep_report
from debias_jax.runs.run_folder import RunFolder
from debias_jax.sweeps import sweep as sweeps
from debias_jax.sweeps.compare import SeedGroup, compare
from tests.reports.stored_runs import comments, store


def finished(path, settings, rights, metrics=None):
    """`rights` has how many of each split's 100 rows the run gets right."""
    folder = RunFolder(path)
    inputs = {name: {"source": name, "rows": 100} for name in ("train", *rights)}
    folder.start(settings, labels=(), inputs=inputs, devices=["cpu"])
    for split, right in rights.items():
        texts = {key: ["x"] * 100 for key in ("text", "gold", "answer")}
        scores = [float(row < right) for row in range(100)]
        sides = [row < 40 for row in range(100)]
        folder.write_outcomes(split, texts | {"score": scores, "bias_is_right": sides})
    scores = {name: {"accuracy": float(n)} for name, n in rights.items() if name in settings.data}
    folder.finish(scores | (metrics or {}), {split: {} for split in rights})
    return folder


def section(report, title):
    (found,) = (part for part in report.sections if part.title.startswith(title))
    return found


def test_hans_has_its_six_cells_with_their_spread(tmp_path):
    gold = ["entailment"] * 3 + ["non-entailment"] * 3
    heuristics = ["lexical_overlap", "subsequence", "constituent"] * 2
    runs = [
        finished(
            tmp_path / str(seed),
            load_settings("hans_bert:demo", {"seed": seed}),
            {"hans": 50},
            {"hans": hans(gold, heuristics, np.array(entailed, bool))},
        )
        for seed, entailed in enumerate([[1, 1, 0, 1, 1, 0], [1, 0, 0, 1, 0, 0]])
    ]
    report = write_sweep_report(tmp_path, [SeedGroup.of("mixin", runs)], {}, [])
    table, _, overall, _ = section(report, "Accuracy on hans").parts
    assert overall.rows == [["mixin", "50.00 ± 0.00"]]
    assert table.header[3:] == ["lexical overlap", "subsequence", "constituent"]
    assert table.rows == [
        ["entailment", "mixin", "2", "100.00 ± 0.00", "50.00 ± 70.71", "0.00 ± 0.00"],
        ["non-entailment", "mixin", "2", "0.00 ± 0.00", "50.00 ± 70.71", "100.00 ± 0.00"],
    ]
    (row,) = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
    assert float(row["constituent_non_entailed"]) == 100
    assert float(row["subsequence_entailed_standard_deviation"]) == pytest.approx(50 * 2**0.5)


def test_the_worst_group_is_in_every_table(tmp_path):
    data = comments(rows=200)
    runs = {
        "fair": store(tmp_path / "a", data, data[2]),
        "blind": store(tmp_path / "b", data, data[2] - 20),
    }
    write_sweep_report(tmp_path, [SeedGroup.of(name, [run]) for name, run in runs.items()], {}, [])
    worst = runs["fair"].metrics()["test"]["worst_group_accuracy"]
    rows = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
    assert [float(row["worst_group_accuracy"]) for row in rows] == pytest.approx([worst, 0])
    for name in ("results.md", "results.tex", "report.html"):
        assert re.search(f"(?s)worst group.*{worst:.2f}", (tmp_path / name).read_text("utf-8"))


SCORES = {
    "none": (80, 80, 30, 35),
    "learned_mixin_h-0.5": (77, 76, 44, 40),
    "learned_mixin_h-0.5-plain-1": (79, 78, 35, 90),
    "learned_mixin_h": (70, 71, 55, 45),
    "learned_mixin_h-plain-1": (76, 77, 48, 38),
}
"""Of holdout, dev, the stress set and add_sent, whose best must never decide."""


def configure(keys):
    return load_settings("squad_adv:demo", keys)


def plan(**fields):
    methods = ["none", "learned_mixin_h"]
    return sweeps.Plan(methods, entropy_weights=(2, 0.5), plain_weights=(1, 0), **fields)


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """Runs a sweep whose runs are all finished, and draws no page."""
    for name, (settings,) in plan(tune=True).seed_groups(configure).items():
        rights = dict(zip(("holdout", "dev", "stress-0", "add_sent"), SCORES[name], strict=True))
        finished(tmp_path / name / "seed-0", settings, rights)
    monkeypatch.setattr(sweeps, "_run", lambda *_: {})
    monkeypatch.setattr(sweeps, "score_under_stress", lambda *_: "stress-0")
    monkeypatch.setattr(sweeps, "_check_folder", lambda *_: None)
    monkeypatch.setattr("debias_jax.reports.layouts.write_page", lambda *_: None)

    def report(**fields):
        done = sweeps.sweep(
            configure, plan(**fields), tmp_path, SimpleNamespace(prepare=lambda *_: None)
        )
        return _write_pages(done, fields.get("max_drop"), tmp_path)

    return report


def test_plain_weights_are_for_ensembles_alone():
    cells = sweeps.Plan(["reweight", "bias_product"], plain_weights=(0, 0.3)).seed_groups(configure)
    weights = {name: found.plain_weight for name, (found,) in cells.items()}
    assert weights == {"reweight": 0, "bias_product": 0, "bias_product-plain-0.3": 0.3}
    with pytest.raises(UserError, match="is for an ensemble"):
        sweeps.Plan(["none", "reweight"], plain_weights=(0.3,)).seed_groups(configure)


def test_the_price_follows_each_entropy_weight_along_the_plain_weights(sweep, monkeypatch):
    drawn, paths = [], charts.paths
    monkeypatch.setattr(charts, "paths", lambda *given: drawn.append(given[1]) or paths(*given))
    chart, table, note = section(sweep(), "The price in domain").parts
    assert {name: [(p.x, p.y, p.note) for p in path] for name, path in drawn[0].items()} == {
        "none": [(80, 35, "")],
        "learned_mixin_h, entropy 2": [(71, 45, "0"), (77, 38, "1")],
        "learned_mixin_h, entropy 0.5": [(76, 40, "0"), (78, 90, "1")],
    }
    assert "learned_mixin_h, entropy 0.5" in chart.draw()
    assert ["learned_mixin_h-plain-1", "2", "1", "77.00", "-3.00", "38.00", "+3.00"] in table.rows
    assert "chosen on a test set" in note


@pytest.mark.parametrize(
    ("max_drop", "chosen", "refused"),
    [(None, "learned_mixin_h", 0), (5, "learned_mixin_h-plain-1", 1), (0, "none", 4)],
)
def test_a_reader_is_chosen_on_the_stress_set_within_the_limit(sweep, max_drop, chosen, refused):
    report = sweep(tune=True, max_drop=max_drop)
    chart, table, note = section(report, "Chosen on held-out").parts
    assert [f"{chosen} (chosen)", *(f"{n}.00" for n in SCORES[chosen][::2])] in table.rows
    assert sum("drops too far" in name for name, *_ in table.rows) == refused
    assert ("--max_drop" in chart.draw()) == (max_drop is not None)
    assert "blind to others" in note


def test_an_original_is_compared_with_every_seed_of_plain_training(tmp_path):
    def seed_group(method, rights):
        keys = ({"method": method, "seed": seed} for seed in range(len(rights)))
        settings = [load_settings("hans_bert:mend", each) for each in keys]
        runs = [
            finished(tmp_path / f"{method}{s.seed}", s, {"dev": rights[s.seed]}) for s in settings
        ]
        return SeedGroup.of(method, runs)

    original, _ = compare([seed_group("original", [60]), seed_group("none", [62, 70, 66])])
    assert original.difference[0] == pytest.approx(60 - 66)
