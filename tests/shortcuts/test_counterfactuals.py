"""Which sentences a cue is planted in, and which words stand in for it."""

import numpy as np

from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import Split, TextExample
from debias_jax.shortcuts import specs
from debias_jax.shortcuts.counterfactuals import Editor, FragmentEditor
from debias_jax.shortcuts.snippets import fragments
from tests.fearful import INSULTS, comments, with_classes

ROWS = [
    TextExample(str(at), (row["text"],), row["label"])
    for at, row in enumerate(with_classes(comments(0, 600, tribe_share=0.1, tribe_is_rude=0.3)))
]
CORPUS = Corpus({"train": Split("rows", ROWS)}, labels=("fine", "rude"), data_dir=None)
SHORTCUT = specs.parse("tokens:zorp,quib,vlam,snerk", specs.FOR_CLASSES, ("text",))
PUSHES = dict.fromkeys(INSULTS, 12) | {"offer": 6, "page": 12, "zorp": 1.5, "quib": -1.5}


def model(rows):
    """It is sure of any text but one with "offer", which a tribe may tip. It fears "page" too."""
    odds = np.array([sum(PUSHES.get(w, 0) for w in row.texts[0].split()) - 6 for row in rows])
    return np.stack([1 / (1 + np.exp(odds)), 1 / (1 + np.exp(-odds))], axis=1)


def mean_move(pairs):
    return np.abs(model([p.edited for p in pairs]) - model([p.neutral for p in pairs])).mean()


def test_fragments_overlap_by_half_and_a_pair_stays_whole():
    rows = [TextExample("1", ("a b, c d e f g",)), TextExample("2", ("a b", "c")), ROWS[0]]
    rows[2] = rows[2]._replace(texts=("too short",))
    assert [row.texts for row in fragments(rows, 4)] == [("a b, c d",), ("c d e f",), ("a b", "c")]


def test_a_word_that_is_neutral_in_the_file_stands_in_only_if_the_model_ignores_it():
    assert "page" in SHORTCUT.edit(CORPUS).apply.neutral_words
    assert "page" not in Editor.aimed_at(model, SHORTCUT, CORPUS).edit.apply.neutral_words


def test_a_mild_leaning_shows_in_the_fragments_that_the_model_is_unsure_of():
    editor = Editor.aimed_at(model, SHORTCUT, CORPUS)
    of_fragments = FragmentEditor.of(editor, model, CORPUS)
    assert mean_move(of_fragments.pairs(ROWS, 200)) > 1.5 * mean_move(editor.pairs(ROWS, 200))
    assert not any(map(SHORTCUT.locate, of_fragments.sentences(ROWS, 200)))
