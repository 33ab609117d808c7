import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from debias_jax.architectures import truncation

PIECES = ["[UNK]", "[CLS]", "[SEP]", "a", "##a", "b", "##b"]
PROCESSORS = {
    "bert": processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1)),
    "roberta": processors.RobertaProcessing(("[SEP]", 2), ("[CLS]", 1)),
    "template": processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 1), ("[SEP]", 2)]
    ),
}
TEXTS = st.text("ab c", max_size=40)


def tokenizer_of(processor="bert", side="right"):
    tokenizer = Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(PIECES)}))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = PROCESSORS[processor]
    tokenizer.enable_truncation(8, direction=side)
    return tokenizer


def encode(tokenizer, rows):
    return truncation.encode(tokenizer, truncation.without_limit(tokenizer), rows)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("processor", PROCESSORS)
@given(row=st.tuples(TEXTS) | st.tuples(TEXTS, TEXTS))
@example(row=("a " * 30, "b " * 20))
@example(row=("a " * 20, "b " * 30))
@example(row=("a " * 400, "b " * 200))
@example(row=("a" + " " * 2_000 + "b", "b"))
@example(row=("b " * 400 + "a b aa",))
@example(row=("a " * 6,))
@example(row=("a " * 7,))
def test_the_tokens_are_the_tokenizers_own(processor, side, row):
    tokenizer = tokenizer_of(processor, side)
    (ours,), theirs = encode(tokenizer, [row]), tokenizer.encode(*row)
    assert (ours.ids, ours.type_ids) == (theirs.ids, theirs.type_ids)
    assert bool(ours.overflowing) == bool(theirs.overflowing)


def test_a_long_pair_has_a_few_parts_left_over_and_not_thousands():
    (encoding,) = encode(tokenizer_of(), [("a " * 300, "b " * 300)])
    assert len(encoding.overflowing) < 30
