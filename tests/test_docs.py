"""The manual's samples. `bash` and `python` blocks are run, a page at a time and in order.
Blocks that open with `# mine.py` are added to that file, for the commands to name.

An `sh` block needs whole data sets or a cluster, so only its flags and its config are checked.
"""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest

from debias_jax.auditing.leanings import Search
from debias_jax.cli.main import parse
from debias_jax.config import load_settings
from debias_jax.training.loop import Trainer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAM = re.compile(r"(?:^debias-jax|launch/main\.py|\.sh .* --) (.*)")


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    return [(kind, code.replace("\\\n", " ")) for kind, code in found if kind in languages]


def arguments(line):
    match = PROGRAM.search(line)
    return match and shlex.split(match[1], comments=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_command_and_link_is_valid(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    lines = [line for _, code in blocks(page, "sh", "bash") for line in code.splitlines()]
    for command in map(parse, filter(None, map(arguments, lines))):
        if (config := command.keywords.get("config", "mine.py")) != "mine.py":
            assert load_settings(config, command.keywords["overrides"]).name in config
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def briefly(set_up, steps):
    def set_up_briefly(trainer):
        trainer.steps, trainer.max_shapes = min(trainer.steps, steps), 1
        set_up(trainer)

    return set_up_briefly


@pytest.mark.slow
@pytest.mark.hub
@pytest.mark.torch
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "bash", "python")], ids=lambda page: page.stem
)
def test_the_samples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    steps = 300 if page.stem == "architecture" else 10  # Its parts must be seen to learn.
    monkeypatch.setattr(Trainer, "__post_init__", briefly(Trainer.__post_init__, steps))
    monkeypatch.setattr("debias_jax.auditing.model.Search", lambda *a: Search(*a[:-1], 300))
    names = {}
    for language, code in blocks(page, "bash", "python"):
        if code.startswith("# mine.py"):
            with Path("mine.py").open("a") as file:
                file.write(code)
        elif language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "bash" else ():
            if line.startswith("python examples/"):
                runpy.run_path(str(ROOT / line.split()[1]), run_name="__main__")
            else:
                status, _, error = cli(*arguments(line))
                assert status == 0, error
    if page.stem == "architecture":
        scores = [json.loads(path.read_text()) for path in Path("runs").glob("*/metrics.json")]
        assert len(scores) == 6
        assert all(own["dev"]["accuracy"] > 60 for own in scores), scores


def test_the_losses_help_in_somebody_elses_loop():
    accuracies = runpy.run_path(str(ROOT / "examples/own_flax_loop.py"))["main"]()
    assert accuracies["debiased"] > accuracies["plain"] + 8
