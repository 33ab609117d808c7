"""The `build_triviaqa_cp` command."""

from typing import Literal

from debias_jax.cli import flags
from debias_jax.cli.terminal import show


def build_triviaqa_cp(
    *,
    input: flags.Source,
    output: flags.Folder,
    domain: Literal["web", "wikipedia"] = "web",
    labelled: flags.Source = "trec:train",
    test: flags.Source = "trec:test",
    categories: flags.Source | None = None,
    vectors: str = "fasttext:crawl",
    data_dir: flags.DataDir = None,
) -> None:
    """Build TriviaQA-CP from TriviaQA.

    Args:
        input: triviaqa-rc, or a file with passages.
        labelled: Questions with types, to calibrate on. By default, TREC's training set.
        test: Questions with types, which are only scored. By default, TREC's test set.
        categories: WordNet, or a table of name and category.
        vectors: Word vectors. By default, fastText's.
    """
    from debias_jax.papers import builders

    report = builders.build_triviaqa_cp(
        input,
        output,
        domain=domain,
        labelled=labelled,
        test=test,
        categories=categories,
        vectors=vectors,
        data_dir=data_dir,
    )
    show(report)
