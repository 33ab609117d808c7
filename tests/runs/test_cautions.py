import numpy as np
import pytest

from debias_jax.data.examples import QAExample, TextExample
from debias_jax.runs.evaluation import warn_of_ensemble_gap
from debias_jax.runs.run_folder import RunFolder
from debias_jax.runs.stages import warn_of_weak_teacher
from debias_jax.tasks.classification import ClassificationTask
from debias_jax.tasks.spans import SpanTask


@pytest.mark.parametrize(("rare_found", "warns"), [(0, True), (3, False)])
def test_a_teacher_that_only_knows_the_common_class_is_near_chance(caplog, rare_found, warns):
    examples = [TextExample(str(n), ("x",), "rare" if n < 10 else "usual") for n in range(100)]
    probabilities = np.eye(2)[[0] * rare_found + [1] * (100 - rare_found)]
    task = ClassificationTask(labels=("rare", "usual"))
    warn_of_weak_teacher("baseline", task, examples, probabilities)
    assert ("baseline/ is near chance: it scores 50.0%" in caplog.text) == warns
    assert len(caplog.records) == warns


@pytest.mark.parametrize(("answer", "warns"), [("sails", True), ("Ann sails", False)])
def test_a_reader_that_finds_no_answer_is_near_chance(caplog, answer, warns):
    examples = [QAExample("a", "Who?", "Ann sails", (), ("Ann",))]
    warn_of_weak_teacher("baseline", SpanTask(), examples, {"a": answer})
    assert ("near chance" in caplog.text) == warns


@pytest.mark.parametrize(
    ("alone", "together", "warns"),
    [(34, 97, True), (58, 82, False), (4, 9, False), (90, 50, False)],
)
def test_only_a_wide_gap_below_the_ensemble_draws_a_warning(caplog, alone, together, warns):
    warn_of_ensemble_gap("dev", alone, together)
    assert len(caplog.records) == warns


@pytest.mark.slow
def test_a_run_that_leaves_everything_to_its_bias_says_so(cli, tmp_path):
    """After one step the main model is at chance, and the planted digit is usually right."""
    keys = "method=bias_product", "train.steps=1", "model=transformer", "runtime.max_shapes=1"
    flags = (f"--config.{key}" for key in keys)
    _, output, error = cli("--config=mnli_synthetic:demo", *flags, f"--workdir={tmp_path}")
    figures = RunFolder(tmp_path).diagnostics()
    assert figures["dev"]["ensemble_score"] == pytest.approx(figures["dev"]["bias_accuracy"], abs=1)
    assert "ensemble_score" not in figures["ood"]
    assert "ensemble_score is the main model together with the bias" in output
    for shown in (error, (tmp_path / "report.html").read_text()):
        assert "On dev, which is in domain, the main model alone scores" in shown
