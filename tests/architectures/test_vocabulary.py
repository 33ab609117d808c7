import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from debias_jax.architectures.token_features import TokenFeaturizer
from debias_jax.architectures.vocabulary import MULTILINGUAL, knows, unknown_share
from debias_jax.presets import TWO_LAYER_BERT

ENGLISH = "The kettle is very good, but the delivery was slow."
OTHERS = [
    "กาน้ำนี้ดีมาก แต่ส่งของช้า",
    "这个水壶很好，但是送货太慢了。",
    "このやかんはとても良いですが、配達が遅かったです。",
    "Этот чайник очень хороший, но доставка была медленной.",
]


def word_pieces():
    pieces = ["[UNK]", "a", "good", "kettle", "##s", "д", "##а", "好", "很"]
    tokenizer = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return tokenizer


@pytest.mark.parametrize(
    ("texts", "share"),
    [
        (["a good kettles!"], 0),
        (["good", "lamp"], 4 / 8),
        (["good да"], 2 / 6),
        (["很 好"], 0),
        (["", "12 😀"], 0),
        ([], 0),
    ],
)
def test_unknown_and_spelt_out_letters_are_counted(texts, share):
    assert unknown_share(word_pieces(), texts) == pytest.approx(share)


def test_letters_that_are_broken_into_bytes_are_counted():
    pieces = [*pre_tokenizers.ByteLevel.alphabet(), "ok"]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, [("o", "k")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    assert unknown_share(tokenizer, ["ok 很好"]) == 0.5


def test_the_generated_encoder_knows_any_text():
    assert knows("generated:encoder", OTHERS)


@pytest.mark.hub
def test_only_the_multilingual_encoder_knows_other_scripts(caplog):
    assert knows(TWO_LAYER_BERT, [ENGLISH])
    assert not any(knows(TWO_LAYER_BERT, [text]) for text in OTHERS)
    assert knows(MULTILINGUAL, OTHERS)
    TokenFeaturizer.for_encoder(TWO_LAYER_BERT, 16, [ENGLISH])
    assert not caplog.text
    TokenFeaturizer.for_encoder(TWO_LAYER_BERT, 16, OTHERS[:1])
    assert MULTILINGUAL in caplog.text
