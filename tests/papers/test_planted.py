import numpy as np
import pytest

from debias_jax.data.examples import TextExample
from debias_jax.papers.variants import plant

LABELS = ["entailment", "contradiction", "neutral"]
EXAMPLES = [TextExample(str(n), ("p", f"h{n}"), LABELS[n % 3]) for n in range(12_000)]


def agreement(examples):
    return np.mean([LABELS[int(e.texts[1].split()[0])] == e.label for e in examples])


@pytest.mark.parametrize(
    ("variant", "rate"),
    [
        ("indicator", 0.8),
        ("excluder", 0.03),
        ("dependent", 0.8 * 0.9 + 0.2 / 3),
        ("unbiased", 1 / 3),
    ],
)
def test_tokens_agree_with_labels_at_the_papers_rates(variant, rate):
    for shifted, expected in ((False, rate), (True, 1 / 3)):
        planted = plant(EXAMPLES, variant, LABELS, seed=0, shifted=shifted)
        assert agreement(planted) == pytest.approx(expected, abs=0.015)


def test_the_trailing_indicator_says_when_the_token_is_random():
    planted = plant(EXAMPLES, "dependent", LABELS, seed=0, shifted=False)
    for indicator, share, rate in (("0", 0.8, 0.9), ("1", 0.2, 1 / 3)):
        group = [e for e in planted if e.texts[1].endswith(f" {indicator}")]
        assert {e.group for e in group} == {f"indicator_{indicator}"}
        assert len(group) / len(planted) == pytest.approx(share, abs=0.015)
        assert agreement(group) == pytest.approx(rate, abs=0.03)


def test_tokens_depend_on_the_example_and_the_seed_alone():
    def run(examples, labels=LABELS, seed=0):
        return plant(examples, "indicator", labels, seed=seed, shifted=False)

    assert run(EXAMPLES[90:10:-1], sorted(LABELS)) == run(EXAMPLES[:100])[90:10:-1]
    assert run(EXAMPLES[:100], seed=1) != run(EXAMPLES[:100])
