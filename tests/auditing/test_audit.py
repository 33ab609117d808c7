import json
import random
import re
import shlex
from pathlib import Path

import pytest

import debias_jax
from debias_jax.cli.main import parse
from debias_jax.data.generated import generate
from debias_jax.storage import locks
from debias_jax.tables.writing import write_records
from tests.auditing.signed_reviews import (
    COLUMNS,
    LATER,
    SHOPS_SPEC,
    TRAIN,
    finding,
    phrases,
    signed,
)
from tests.shop_reviews import SHOPS, reviews

pytestmark = pytest.mark.usefixtures("no_bars")


@pytest.mark.parametrize(("column", "spec"), [(True, "column:shop"), (False, "tokens:")])
def test_audit_ranks_a_planted_shortcut_first(tmp_path, column, spec):
    train = reviews(tmp_path / "train.xlsx", "train", 0.85, column=column, count=1_000)
    first = debias_jax.audit(train, **COLUMNS, workdir=tmp_path)["shortcuts"][0]
    assert first["spec"].startswith(spec)
    assert first["interval"][0] < 90 < first["interval"][1] + 1
    assert {cue["token"]: cue["label"] for cue in first["tokens"]}.items() >= {
        (shop, label) for label, shop in SHOPS.items()
    }
    assert json.loads((tmp_path / "audit.json").read_text())["shortcuts"][0] == first


def test_audit_finds_nothing_in_shuffled_labels(cli, tmp_path):
    examples = generate("classification", "generated:entailment:train").examples
    labels = random.Random(0).sample([example.label for example in examples], len(examples))
    rows = [
        {"a": e.texts[0], "b": e.texts[1], "y": y} for e, y in zip(examples, labels, strict=True)
    ]
    write_records(tmp_path / "pairs.jsonl", rows)
    flags = f"--train={tmp_path}/pairs.jsonl", "--text=a,b", "--label=y", f"--workdir={tmp_path}"
    assert "No shortcut that was tried" in cli("audit", *flags)[1]


def test_audit_of_questions_finds_the_answers_position(write_squad, tmp_path):
    rows = [
        (str(n), "Who?", f"Ann came {n}. It rained hard. We left {n}.", [("Ann", 0)])
        for n in range(80)
    ]
    found = debias_jax.audit(f"{write_squad(rows)}[:50%]", workdir=tmp_path)["shortcuts"]
    assert (found[0]["spec"], found[0]["accuracy"]) == ("position", 100)


@pytest.mark.data
def test_audit_finds_mnlis_known_shortcuts(cli, data_dir, tmp_path):
    flags = "--train=mnli:train[:10%]", "--text=sentence1,sentence2", "--label=gold_label"
    cli("audit", *flags, f"--workdir={tmp_path}", f"--data_dir={data_dir}")
    found = {s["spec"]: s for s in json.loads((tmp_path / "audit.json").read_text())["shortcuts"]}
    assert "overlap" in found
    assert {"no", "never"} <= {cue["token"] for cue in found["field:sentence2"]["tokens"]}


def test_a_share_of_a_file_is_audited_as_the_whole_is(tmp_path):
    train = reviews(tmp_path / "train.csv", "train", 0.85)
    first = debias_jax.audit(f"{train}[:20%]", **COLUMNS, workdir=tmp_path)
    assert first["shortcuts"][0]["accuracy"] == pytest.approx(90, abs=3)


def test_columns_are_tried_in_the_files_order(tmp_path):
    names = [f"c{n}" for n in (5, 2, 7, 1, 9, 3, 8)]
    rows = [
        {"review": f"text {n}", "mood": "ab"[n % 2]} | dict.fromkeys(names, "x") for n in range(20)
    ]
    write_records(tmp_path / "train.csv", rows)
    tried = debias_jax.audit(tmp_path / "train.csv", **COLUMNS, workdir=tmp_path)["not_found"]
    assert [trial["spec"] for trial in tried[:7]] == [f"column:{name}" for name in names]


def test_only_the_cues_that_break_are_recommended(audit_command, tmp_path):
    command = shlex.split(audit_command("--test=later.csv")[1].partition("debias-jax ")[2])
    (spec,) = parse(command).keywords["shortcut"]
    assert set(phrases(spec)) == {"zorp", "quib"}
    found = json.loads((tmp_path / "audit/audit.json").read_text())["shortcuts"]
    verdicts = {cue["token"]: cue["test"]["verdict"] for s in found for cue in s["tokens"]}
    assert verdicts.items() >= {("superb", "holds"), ("awful", "holds"), ("zorp", "breaks")}


def test_nothing_is_recommended_without_a_test_file_or_where_all_holds(audit_command):
    write_records(Path("same.csv"), signed(400, 0.96))
    assert "debias-jax fit" not in audit_command()[1]
    assert "No cue breaks" in audit_command("--test=same.csv")[1]


def test_a_copy_of_the_label_is_flagged_and_never_recommended(tmp_path):
    rows = [row | {"stars": {"good": 5, "bad": 1}[row["mood"]]} for row in TRAIN]
    later = [row | {"stars": 5} for row in LATER]
    audit = debias_jax.audit(rows, **COLUMNS, test=later, workdir=tmp_path)
    assert [s["spec"] for s in audit["shortcuts"] if s["copies_label"]] == ["column:stars"]
    assert "column:stars" not in audit["recommended"]
    assert "column:stars is a copy of the label" in (tmp_path / "report.html").read_text()


def test_with_a_rare_class_the_figure_that_qualified_a_finding_is_shown(audit_command):
    good, bad = ([row for row in signed(2_000, 0.8) if row["mood"] == m] for m in ("good", "bad"))
    printed = audit_command("--shortcut=tokens:quib", rows=good + bad[:70])[1]
    assert "balanced accuracy  95%" in printed
    (row,) = [line.split() for line in printed.splitlines() if line.startswith("tokens:quib ")]
    assert float(row[-1]) == pytest.approx(30, abs=5)


def test_a_users_own_shortcuts_are_always_reported(audit_command, tmp_path):
    (tmp_path / "shops.txt").write_text("Zorp\nQuib\n")
    printed = audit_command("--shortcut=wordlist:shops.txt", "--shortcut=regex:box")[1]
    assert re.search(r"wordlist:shops.txt .* 9\d\.\d", printed)
    assert re.search(r"regex:box gets .* does not beat", printed)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--shortcut=shop", "A column is column:shop"),
        ("--shortcut=weak", "Give it to fit"),
        ("--shortcut=wordlist:none.txt", "none.txt"),
        ("--predictions=guess", "has no column guess"),
        ("--test=none.csv", "none.csv"),
        ("--test=train.csv", "Give --test other rows"),
        ("--label_map=0=bad", "Give --model"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(audit_command, tmp_path, flag, cause):
    status, _, error = audit_command(flag)
    assert (status, cause in error) == (2, True)
    assert not (tmp_path / "audit/audit.json").exists()


@pytest.mark.parametrize("name", ["audit.json", "report.html"])
def test_a_users_own_file_is_never_replaced(audit_command, tmp_path, name):
    (tmp_path / "audit").mkdir()
    (tmp_path / "audit" / name).write_text("{}")
    assert audit_command()[0] == 2
    assert (tmp_path / "audit" / name).read_text() == "{}"


def test_nothing_is_written_to_a_busy_folder(tmp_path):
    write_records(tmp_path / "train.csv", TRAIN)
    with locks.lock(workdir := tmp_path / "audit"):
        for data in (TRAIN, tmp_path / "train.csv"):
            with pytest.raises(debias_jax.UserError, match="in use"):
                debias_jax.audit(data, text="review", label="mood", workdir=workdir)
        assert [path.name for path in workdir.iterdir()] == [".lock"]


def test_rows_that_both_files_have_are_left_out_of_the_verdict(tmp_path):
    shared = [row | {"review": row["review"].upper()} for row in TRAIN]
    later = LATER[:200] + shared
    audit = debias_jax.audit(TRAIN, **COLUMNS, test=later, shortcuts=SHOPS_SPEC, workdir=tmp_path)
    assert audit["test_rows_in_train"] == 400
    assert finding(audit, SHOPS_SPEC)["test"]["verdict"] == "breaks"


@pytest.mark.parametrize(
    ("tiers", "verdict"),
    [(["{}.0"], "holds"), ([""], "absent"), (["new {}"], "absent"), (["{}", "", "", ""], "holds")],
)
def test_a_column_does_not_break_by_being_spelt_otherwise_or_blank(tmp_path, tiers, verdict):
    def with_tier(rows, patterns):
        values = [1 + ((row["mood"] == "good") != (n % 10 == 1)) for n, row in enumerate(rows)]
        cells = [patterns[n % len(patterns)].format(value) for n, value in enumerate(values)]
        return [row | {"tier": cell} for row, cell in zip(rows, cells, strict=True)]

    train, test = with_tier(TRAIN, ["{}"]), with_tier(LATER, tiers)
    audit = debias_jax.audit(train, **COLUMNS, test=test, shortcuts="column:tier", workdir=tmp_path)
    assert finding(audit, "column:tier")["test"]["verdict"] == verdict
    assert "column:tier" not in audit["recommended"]


def test_the_words_that_break_are_picked_within_folds(tmp_path):
    """Each word has just enough rows to stand out, so most folds would not have picked it."""
    train = [{"review": f"x{n}", "mood": ["bad", "good"][n % 2]} for n in range(200)]
    later = [row | {"review": f"y{n}"} for n, row in enumerate(train)]
    for n in range(64):
        word = f"w{n % 2}{n % 16 // 2 % 4}"
        train[n]["review"] += f" {word}"
        later[n + 1]["review"] += f" {word}"
    for n in range(64, 200):
        for rows in (train, later):
            rows[n]["review"] += f" real{n % 2}" * (n < 110)
    audit = debias_jax.audit(train, **COLUMNS, test=later, workdir=tmp_path)
    tried = [*audit["shortcuts"], *audit["not_found"]]
    (broken,) = (trial for trial in tried if trial["spec"].startswith("tokens:w"))
    assert broken["accuracy"] < 60  # Picked on all rows, they would get 66.


def test_each_of_several_labels_is_audited(tmp_path):
    def flags(n, row):
        return {"bad": int(row["mood"] == "bad"), "odd": n % 2, "rare": int(n < 2)}

    def by_shop(texts):
        return [{"bad": 0.1 + 0.8 * ("quib" in text), "odd": 0.1, "rare": 0.1} for text in texts]

    rows = [{"review": row["review"]} | flags(n, row) for n, row in enumerate(TRAIN)]
    given = {"text": "review", "label": "bad,odd,rare", "shortcuts": SHOPS_SPEC}
    audit = debias_jax.audit(rows, **given, model=by_shop, activation="sigmoid", workdir=tmp_path)
    assert {shortcut["label"] for shortcut in audit["shortcuts"]} == {"bad"}
    assert [facts["too_rare"] for facts in audit["labels"].values()] == [False, False, True]
    assert finding(audit, SHOPS_SPEC)["model"]["where_right"]["score"] == 100
    assert audit["stress_sets"][0]["model"]["flips"]["edited"] == 100


def test_a_stress_set_is_a_file_like_the_users_and_is_never_replaced(tmp_path):
    def stress_file():
        audit = debias_jax.audit(TRAIN, **COLUMNS, shortcuts="tokens:zorp,quib", workdir=tmp_path)
        return tmp_path / audit["stress_sets"][0]["file"]

    path = stress_file()
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    assert len(rows) == 300
    for row in rows:
        assert {"review": row["review_original"], "mood": row["mood"]} in TRAIN
        assert ("zorp" in row["review"]) != ("zorp" in row["review_original"])
    path.write_text("corrected")
    assert stress_file().read_text() == "corrected"


def test_a_shops_name_is_found_in_chinese(tmp_path):
    draw, shops = random.Random(0), {"good": "京东", "bad": "淘宝"}

    def filler():
        return "".join(draw.choices("的一是在不了有和人这中大为上个", k=5))

    rows = [{"review": filler() + shops[mood] + filler(), "mood": mood} for mood in [*shops] * 50]
    first = debias_jax.audit(rows, **COLUMNS, workdir=tmp_path)["shortcuts"][0]
    assert (set(phrases(first["spec"])), first["accuracy"]) == ({"京东", "淘宝"}, 100)


@pytest.mark.data
def test_the_words_of_a_bad_review_hold_in_revised_reviews(data_dir, tmp_path):
    train, test = (data_dir / f"natural/imdb/{name}.csv.gz" for name in ("train", "test_revised"))
    audit = debias_jax.audit(train, text="text", label="label", test=test, workdir=tmp_path)
    verdicts = {cue["token"]: cue["test"]["verdict"] for cue in audit["shortcuts"][0]["tokens"]}
    assert [verdicts[word] for word in ("bad", "worst", "horror")] == ["holds", "holds", "breaks"]
    assert {"bad", "worst"}.isdisjoint(phrases(*audit["recommended"]))
