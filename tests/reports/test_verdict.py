"""The verdict on a run, its page and its model card."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

from debias_jax.reports.document import Chart
from debias_jax.reports.layouts import write_page
from debias_jax.reports.model_card import model_card
from debias_jax.reports.run_report import run_report
from debias_jax.reports.verdict import Conclusion, of_run
from debias_jax.storage.migrations import write_versioned
from tests.reports.stored_runs import add_flips, comments, debiased, store

DATA = comments()
FAIR = DATA[2]
CUE = np.where(DATA[1] == "identity_term", 1.0, -1.0)
BIASED = FAIR + 2 * CUE
NOISE = np.random.default_rng(1).normal(size=len(FAIR))


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        (BIASED, FAIR, Conclusion.HELPED),
        (BIASED, FAIR + 0.8 * CUE, Conclusion.STILL_LEANS),
        (BIASED, BIASED + 0.02 * NOISE, Conclusion.NO_GAIN),
        (BIASED + 1.5, BIASED, Conclusion.THRESHOLD_MOVED),
        (FAIR + 1.5, FAIR + 0.05 * NOISE, Conclusion.THRESHOLD_MOVED),
        (FAIR, BIASED, Conclusion.DID_HARM),
        (FAIR + 3 * CUE, NOISE, Conclusion.DID_HARM),
        (BIASED, FAIR - 20, Conclusion.CONSTANT),
        (FAIR + NOISE, FAIR, Conclusion.NO_GAIN),
    ],
    ids="mended halved same shifted retrained worse guessing constant lucky".split(),
)
def test_the_outcome_follows_the_evidence(tmp_path, before, after, outcome):
    verdict = of_run(debiased(tmp_path, DATA, before, after))
    assert verdict.outcome is outcome
    assert verdict.is_worse == (outcome in (Conclusion.DID_HARM, Conclusion.CONSTANT))
    assert ("helped" in verdict.headline) == (
        outcome in (Conclusion.HELPED, Conclusion.STILL_LEANS)
    )


def test_a_worse_ranking_is_named_though_a_better_threshold_hides_it(tmp_path):
    def says_so(name, after):
        section = of_run(debiased(tmp_path / name, DATA, FAIR + 2, after)).section()
        return "at equal false-positive rates, balanced accuracy" in repr(section).lower()

    assert says_so("noisier", FAIR + NOISE)
    assert not says_so("moved", FAIR)


def test_a_random_shortcut_seldom_helps_however_much_two_trainings_differ(tmp_path):
    helped = 0
    for seed in range(20):
        data, random = comments(seed, 500), np.random.default_rng(100 + seed)
        before, after = (
            data[2] + random.uniform(0, 1.5) * random.normal(size=500) + random.normal(0, 0.7)
            for _ in range(2)
        )
        helped += "helped" in of_run(debiased(tmp_path / str(seed), data, before, after)).outcome
    assert helped <= 1


def test_groups_of_one_row_are_too_few_to_judge(tmp_path):
    data = comments(rows=200, names=[str(age) for age in range(300)])
    verdict = of_run(debiased(tmp_path, data, data[2], data[2] + 0.01 * NOISE[:200]))
    assert verdict.outcome is Conclusion.TOO_FEW_ROWS
    assert verdict.headline.startswith("Too few rows to judge")


def test_a_price_in_domain_is_no_proof_of_harm(tmp_path):
    verdicts = [
        of_run(debiased(tmp_path / split, DATA, FAIR, FAIR + NOISE, split=split, grouped=False))
        for split in ("dev", "test")
    ]
    assert [verdict.outcome for verdict in verdicts] == [Conclusion.UNPROVEN, Conclusion.DID_HARM]


def test_a_lower_auc_where_the_shortcut_holds_is_a_price_and_no_harm(tmp_path):
    is_attack, _, fair = DATA
    has_term = is_attack ^ (np.arange(len(fair)) % 25 == 0)
    data = is_attack, np.where(has_term, "identity_term", "other"), fair
    before, after = (fair + weight * (has_term - 0.5) for weight in (1.0, 0.5))
    assert of_run(debiased(tmp_path, data, before, after)).outcome is Conclusion.UNPROVEN


def test_a_run_without_a_baseline_is_judged_only_for_being_constant(tmp_path):
    assert of_run(store(tmp_path / "a", DATA, FAIR)).outcome is Conclusion.NOT_COMPARED
    assert of_run(store(tmp_path / "b", DATA, FAIR + 20)).outcome is Conclusion.CONSTANT


def test_a_gain_that_other_seeds_do_not_repeat_is_noise(tmp_path):
    folder = debiased(tmp_path, DATA, BIASED, FAIR)
    for seed, after in ((1, FAIR + 2.2 * CUE), (2, FAIR + 1.7 * CUE)):
        debiased(folder.for_seed(seed).path, DATA, BIASED, after, keys={"seed": seed})
    verdict = of_run(folder)
    assert verdict.outcome is Conclusion.NO_GAIN
    assert "over 3 seeds" in verdict.points["Judged on"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Of 100 harmless rows with the term, 60 are wrong before and 10 after. 10 others break."""
    is_attack = np.repeat([False, False, True, True], 100)
    data = is_attack, np.repeat(["identity\x1b\uffffterm", "other"] * 2, 100), None
    wrong = [
        np.arange(100) < np.array(counts)[:, None] for counts in ([60, 0, 0, 0], [10, 10, 0, 0])
    ]
    before, after = (np.where(is_attack ^ rows.ravel(), 2.0, -2.0) for rows in wrong)
    remarks = {"label(s) given as a fraction": ["1"], "row(s) left out as trained on": ["2", "3"]}
    keys = {"shortcuts": ["wordlist:/home/ann/terms.txt"], "max_fpr": 0.05}
    described = {"remarks": remarks, "truncated": 50}
    path = tmp_path_factory.mktemp("run")
    folder = debiased(path, data, before, after, keys=keys, described=described)
    add_flips(folder, 116, 104)
    write_versioned(folder.decision, {"offsets": [-np.log(2), np.log(2)]})
    return folder


def test_the_verdict_gives_the_fault_the_price_and_what_remains_in_the_users_words(run):
    verdict = of_run(run)
    assert verdict.outcome is Conclusion.STILL_LEANS
    expected = {
        "What was wrong": "60% of the 100 “no_attack” rows whose topic is “identity",
        "What changed": "went from 40.0 to 90.0",
        "What it cost": "Of every 1,000 rows, 125 were fixed and 25 were broken",
        "What remains": "still flips 52% of the answers",
        "Judged on": "2 row(s) left out as trained on. 12.5% of the texts (50) are cut",
    }
    assert [title for title, words in expected.items() if words not in verdict.points[title]] == []
    assert "count from 0.5" in verdict.points["Judged on"]
    assert not re.search(r"\b(none|cell|class|seed)\b", " ".join(verdict.sentences))


def test_the_page_leads_with_the_verdict_and_folds_the_users_rows(run):
    report = run_report(run)
    write_page(report, run.path)
    page = (run.path / "report.html").read_text("utf-8")
    order = ["still leans", "Accuracy in each group", "<img", "<details>", "Method and settings"]
    assert sorted(order, key=page.index) == order
    assert "&lt;b&gt;comment" in page
    assert "<mark>Jewish</mark>" in page
    assert not re.search("comment&|Jewish", re.sub(r"(?s)<details>.*?</details>", "", page))
    chart = next(p for section in report.sections for p in section.parts if isinstance(p, Chart))
    assert "whose topic is" in "".join(ElementTree.fromstring(chart.draw()).itertext())


def test_the_model_card_has_the_verdict_and_the_threshold_and_no_path(run):
    card = model_card(run)
    assert "still flips 52%" in card
    assert "| train | comments.csv | ab12 | 400 |" in card
    assert "| attack | 0.5 | 0.8 |" in card
    assert "wordlist:terms.txt" in card
    assert "/home" not in card
    assert "my data" not in card
