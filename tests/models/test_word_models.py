import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from debias_jax.architectures.word_features import WordFeaturizer
from debias_jax.data.word_vectors import GeneratedVectors
from debias_jax.models.attention import attend, max_pool
from debias_jax.models.bidaf import BiDAF
from debias_jax.models.coattention import CoAttention
from debias_jax.models.gate import Gate
from debias_jax.models.lstm import BiLSTM
from debias_jax.models.outputs import States
from debias_jax.models.word_embedder import WordEmbedder, WordInputs
from debias_jax.models.word_rows import rows_of
from debias_jax.parts import Encoded
from debias_jax.training.packing import PackedTextsBatcher
from debias_jax.training.shapes import ShapeBudget

PAIRS = [
    ("Who saw the incomprehensibilities?", "The cat saw the dog, and the dog ran."),
    ("Where?", "In Zürich 😀."),
    ("", "Nothing was asked."),
]
TEXTS = WordFeaturizer(GeneratedVectors(6), max_chars=30).encode(PAIRS)
ROWS = np.arange(len(PAIRS))
EMBEDDER = WordEmbedder(char_filters=4, match_flag=True)


def collate(rows, extra=0):
    shape = tuple(max(size, 1) + extra for size in TEXTS.extent(rows))
    return jax.tree.map(jnp.asarray, TEXTS.collate(rows, shape))


def test_bidaf_and_its_gate_do_not_depend_on_padding_or_on_other_rows():
    model = BiDAF(EMBEDDER, 3, 6, connections="highway")
    output, variables = jax.jit(model.init_with_output)(jax.random.key(0), collate(ROWS))
    gate, gate_variables = Gate().init_with_output(jax.random.key(1), output.hidden)
    assert jnp.isfinite(output.logits).all()

    rows = np.array([2, 1])
    other = jax.jit(model.apply)(variables, collate(rows, extra=3))
    chex.assert_trees_all_close(other.logits[..., :4], output.logits[rows, ..., :4], atol=1e-5)
    chex.assert_trees_all_close(Gate().apply(gate_variables, other.hidden), gate[rows], atol=1e-5)


@pytest.mark.parametrize("layout", [(1,), (2,)])
def test_a_packed_bidaf_has_the_padded_ones_outputs_and_gradients(layout):
    model = BiDAF(EMBEDDER, 3, 6, connections="residual")
    variables = jax.jit(model.init)(jax.random.key(0), collate(ROWS))
    batcher = PackedTextsBatcher(Encoded(TEXTS), [ROWS], layout, ShapeBudget(1), batch_size=3)
    inputs, _, is_real = jax.tree.map(lambda array: jnp.asarray(array[-1]), batcher(ROWS))
    assert inputs.owners.size < sum(text.size for text in inputs.padded.texts)

    @jax.jit
    @functools.partial(jax.value_and_grad, has_aux=True)
    def total(variables, inputs):
        output = model.apply(variables, inputs)
        parts = [States(output.logits.swapaxes(1, 2), output.hidden[1].mask), *output.hidden]
        kept = [values * (mask & is_real[:, None])[..., None] for values, mask in parts]
        return sum(jnp.sin(values).sum() for values in kept), kept

    found, expected = total(variables, inputs), total(variables, inputs.padded)
    chex.assert_trees_all_close(found, expected, atol=1e-4)


def test_each_packed_text_has_a_dropout_mask_of_its_own():
    batcher = PackedTextsBatcher(Encoded(TEXTS), [ROWS], (1,), ShapeBudget(1), batch_size=3)
    inputs = jax.tree.map(lambda array: jnp.asarray(array[0]), batcher(ROWS).inputs)
    owners = rows_of(inputs).owners
    (words,) = rows_of(inputs).lay(inputs.padded.texts)
    counts = np.bincount(owners.texts[words > 0], minlength=owners.total)
    assert sorted(counts) == sorted(TEXTS.lengths.ravel())


def test_reading_each_distinct_word_once_matches_reading_every_token():
    shared = collate(ROWS)
    tokens = jnp.concatenate([jnp.zeros(1, int), *(text.ravel() for text in shared.texts)])
    spellings = jnp.concatenate(
        [jnp.pad(s, ((0, 0), (0, 30 - s.shape[1]))) for s in shared.spellings]
    )
    first, second = shared.texts
    numbers = jnp.split(jnp.arange(1, len(tokens)), [first.size])
    texts = tuple(
        n.reshape(t.shape) * (t > 0) for n, t in zip(numbers, (first, second), strict=True)
    )
    per_token = WordInputs(
        texts, shared.vectors[tokens], (spellings[tokens],), shared.forms[tokens]
    )
    assert len(per_token.vectors) > len(shared.vectors)

    @jax.jit
    @jax.value_and_grad
    def total(variables, inputs):
        return sum(jnp.sum(jnp.sin(v) * m[..., None]) for v, m in EMBEDDER.apply(variables, inputs))

    variables = EMBEDDER.init(jax.random.key(0), shared)
    chex.assert_trees_all_close(total(variables, shared), total(variables, per_token), atol=1e-4)


def test_the_match_flag_marks_shared_words_whatever_their_case():
    (_, passage), _ = EMBEDDER.init_with_output(jax.random.key(0), collate(ROWS[:1]))
    assert passage.values[0, :, -1].tolist() == [1, 0, 1, 1, 0, 0, 0, 1, 0, 0, 0]


def test_coattention_on_joined_rows_matches_appendix_b_on_separate_texts():
    joined = WordFeaturizer(GeneratedVectors(6), max_chars=30, joined=True).encode(PAIRS)
    joined = jax.tree.map(jnp.asarray, joined.collate(ROWS, joined.extent(ROWS)))
    model = CoAttention(EMBEDDER, 3, lstm_width=3, dense_width=8)
    params = jax.jit(model.init)(jax.random.key(0), joined)["params"]

    def separately(params):
        def apply(module, name, *inputs):
            return module.apply({"params": params[name]}, *inputs)

        embedded = apply(EMBEDDER, "embedder", collate(ROWS))
        texts = [States(apply(BiLSTM(3), "encoder", *text), text.mask) for text in embedded]
        a, b = jnp.broadcast_arrays(texts[0].values[:, :, None], texts[1].values[:, None])
        scores = jnp.concatenate([a, b, a * b], -1) @ params["Similarity_0"]["kernel"].ravel()
        contexts = attend(scores, texts[1]), attend(scores.swapaxes(1, 2), texts[0])
        pooled = []
        for (words, mask), context in zip(texts, contexts, strict=True):
            augmented = jnp.concatenate([words, context, words * context], -1)
            pooled.append(max_pool(States(apply(BiLSTM(3), "pooler", augmented, mask), mask)))
        hidden = nn.relu(apply(nn.Dense(8), "dense", jnp.concatenate(pooled, -1)))
        return jnp.sin(apply(nn.Dense(3), "output", hidden)).sum()

    def together(params):
        return jnp.sin(model.apply({"params": params}, joined).logits).sum()

    results = (jax.jit(jax.value_and_grad(total))(params) for total in (together, separately))
    chex.assert_trees_all_close(*results, atol=1e-5)
