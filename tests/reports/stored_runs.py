"""Run folders of simulated classifiers, written as training writes them."""

import numpy as np
from scipy import special

from debias_jax.config import load_settings
from debias_jax.data.examples import TextExample
from debias_jax.metrics import Groups
from debias_jax.runs.evaluation import Evaluation
from debias_jax.runs.run_folder import RunFolder
from debias_jax.storage.migrations import write_versioned
from debias_jax.tasks.classification import ClassificationTask

SETTINGS = load_settings("mnli_synthetic:demo", {"name": "fit"})
TASK = ClassificationTask(labels=("attack", "no_attack"))


def comments(seed=0, rows=1200, names=("identity_term", "other")):
    """Whether each row is an attack, its group, and how much its text looks like an attack."""
    random = np.random.default_rng(seed)
    is_attack = random.random(rows) < 0.4
    groups = random.choice(names, rows)
    return is_attack, groups, np.where(is_attack, 1.3, -1.3) + random.normal(size=rows)


def store(path, data, logits, *, split="test", grouped=True, keys=(), described=()):
    """A finished run whose log-odds of an attack are `logits`."""
    is_attack, groups, _ = data
    examples = [
        TextExample(str(row), (f"<b>comment</b> {row}",), TASK.labels[not attack])
        for row, attack in enumerate(is_attack)
    ]
    probabilities = special.expit(np.c_[logits, -logits])
    found = Groups.of([[str(name)] for name in groups]) if grouped else None
    evaluation = Evaluation(split, TASK, examples, probabilities, groups=found)
    source = {"source": "/home/ann/my data/comments.csv", "sha256": "ab12", "rows": len(examples)}
    folder = RunFolder(path)
    folder.start(
        SETTINGS.with_keys(dict(keys)),
        labels=TASK.labels,
        group_columns=["topic"],
        inputs={"train": source, split: source | dict(described)},
        devices=["cpu"],
    )
    evaluation.write_outcomes(folder)
    folder.finish({split: evaluation.metrics()}, {split: {}})
    return folder


def debiased(path, data, before, after, **options):
    store(path / "baseline", data, before, **options)
    return store(path, data, after, **options)


def add_flips(folder, before, after, rows=200):
    """So many of the rows flip under the shortcut's edit, and two under the neutral one."""

    def measured(count):
        flips = {"edited": [int(row < count) for row in range(rows)]}
        example = {"id": "7", "original": "He is Jewish.", "edited": "He is tall."}
        return {
            "flips": {"edited": 100 * count / rows, "neutral": 200 / rows},
            "row_flips": flips,
            "excess_interval": [100 * (count - 2) / rows + reach for reach in (-5, 5)],
            "scores": {},
            "examples": [example | {"answer": "attack", "edited_answer": "no_attack"}],
        }

    entry = {"spec": "wordlist:/home/ann/terms.txt", "edit": "", "neutral_edit": "", "file": ""}
    entry |= {"rows": rows, "before": measured(before), "after": measured(after)}
    models = {"before": "none", "after": "bias_product"}
    write_versioned(folder.reliance, {"models": models, "stress_sets": [entry], "not_editable": []})
