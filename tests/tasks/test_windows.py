import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from debias_jax.architectures.token_features import TokenFeaturizer
from debias_jax.architectures.windows import Windows, cut_windows
from debias_jax.data.examples import Answer, QAExample
from debias_jax.errors import UserError
from debias_jax.ragged import Ragged
from debias_jax.tasks.spans import SpanTask

PASSAGE = "  " + " ".join(f"w{n}" for n in range(20)) + " Zoë\xa0Ünal ran 😀 home"
EXAMPLES = [
    QAExample("a", "Who ran home today?", PASSAGE, (Answer("Zoë\xa0Ünal", PASSAGE.index("Zoë")),)),
    QAExample("b", "", ""),
]
TASK = SpanTask(layout=Windows(max_tokens=16, overlap=4, max_question=3))


def encode(task=TASK, examples=EXAMPLES, **options):
    featurizer = TokenFeaturizer.for_encoder("generated:encoder", 16, [PASSAGE, "who today"])
    encoded = task.encode(examples, featurizer, **options)
    rows = np.arange(len(encoded.lengths))
    return encoded, *encoded.collate(rows, encoded.extent(rows)), featurizer


@given(st.integers(0, 90), st.integers(0, 9), st.integers(1, 20))
def test_every_token_is_in_a_window_and_neighbours_overlap(length, overlap, step):
    _, firsts, lengths = cut_windows(np.array([length]), np.array([overlap + step]), overlap)
    assert (firsts[0], firsts[-1] + lengths[-1]) == (0, length)
    assert ((firsts + lengths)[:-1] - firsts[1:] == overlap).all()
    assert (lengths <= overlap + step).all()
    assert (lengths[1:] > overlap).all()


def test_a_row_is_what_the_tokenizer_makes_of_the_pair():
    _, inputs, _, featurizer = encode()
    expected = featurizer.tokenizer.encode("Who ran home", " ".join(f"w{n}" for n in range(10)))
    assert inputs.ids[0].tolist() == expected.ids
    assert inputs.segments[0].tolist() == expected.type_ids


def test_the_best_span_of_all_windows_is_cut_from_the_text():
    encoded, _, targets, _ = encode()
    assert encoded.example_index.tolist() == [0, 0, 0, 0, 1]
    assert targets.gold[:, 0, 0].tolist() == [True, True, False, False, True]
    answers = TASK.decode(EXAMPLES, encoded, {"log_probs": np.where(targets.gold, 0.0, -9)})
    assert answers == {"a": "Zoë\xa0Ünal", "b": ""}


def test_the_bias_follows_the_windows_and_cls_takes_the_mean_of_the_rest():
    bias = special.log_softmax(np.random.default_rng(0).normal(size=(25, 2)), axis=0)
    _, _, targets, _ = encode(biases=[Ragged.from_lengths(bias, [25, 0])])
    probs = np.exp(targets.biases[0]) * targets.where
    np.testing.assert_allclose(probs[0, :, 0], np.exp(bias[10:]).mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(probs[1, :, 5:15], np.exp(bias[6:16].T), rtol=1e-5)


@pytest.mark.parametrize(("training", "rows"), [(True, 2), (False, 4)])
def test_only_training_leaves_out_windows_without_the_answer(training, rows):
    task = SpanTask(layout=Windows(max_tokens=16, overlap=4, max_question=3, empty_windows=0))
    assert len(encode(task, EXAMPLES[:1], training=training)[0].lengths) == rows


@pytest.fixture
def like_xlm_r(tmp_path):
    """A featurizer with two separators in a pair, one token type, and spaces within its pieces."""
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁Who", "▁Ada", "▁ran"]
    tokenizer = Tokenizer(models.WordLevel({piece: i for i, piece in enumerate(pieces)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> </s> $B </s>", [("<s>", 0), ("</s>", 2)]
    )
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text(
        '{"tokenizer_class": "PreTrainedTokenizerFast"}'
    )
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    (tmp_path / "model.safetensors").touch()
    return TokenFeaturizer.for_encoder(str(tmp_path), 16, ())


def test_a_window_has_its_own_tokenizers_special_tokens(like_xlm_r):
    examples = [QAExample("a", "Who ran", "Then Ada ran", (Answer("Ada", 5),))]
    encoded = TASK.encode(examples, like_xlm_r)
    inputs, targets = encoded.collate(np.arange(1), (9,))
    assert inputs.ids[0].tolist() == like_xlm_r.tokenizer.encode(*examples[0].texts).ids
    assert inputs.segments[0].tolist() == [0] * 5 + [1] * 4
    assert like_xlm_r.config.one_segment
    assert encoded.texts.offsets[0].tolist() == [[0, 4], [5, 8], [9, 12]]
    assert targets.gold[0].argmax(axis=1).tolist() == [6, 6]
    outputs = {"log_probs": np.where(targets.gold, 0.0, -9)}
    assert TASK.decode(examples, encoded, outputs) == {"a": "Ada"}
    with pytest.raises(UserError, match="holds only 9 passage tokens"):
        SpanTask(layout=Windows(max_tokens=16, overlap=9, max_question=3)).encode(
            examples, like_xlm_r
        )


def test_a_stored_reader_keeps_the_special_tokens_that_it_was_trained_with(like_xlm_r, tmp_path):
    like_xlm_r.save(tmp_path)
    assert TokenFeaturizer.load(tmp_path).markers == ((0,), (2, 2), (2,))
    first_release = json.loads((tmp_path / "encoder.json").read_text())
    del first_release["markers"], first_release["one_segment"]
    (tmp_path / "encoder.json").write_text(json.dumps(first_release))
    stored = TokenFeaturizer.load(tmp_path)
    assert (stored.markers, stored.config.one_segment) == (((0,), (2,), (2,)), False)
