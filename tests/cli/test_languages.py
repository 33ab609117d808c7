"""Text without spaces, from a data frame to the model."""

import itertools
import json

import datasets
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import debias_jax
from debias_jax import presets
from debias_jax.architectures import vocabulary

TOWNS = "青山", "白河", "红石", "金沙", "银湖", "绿林"
GOODS = "茶叶", "丝绸", "陶瓷", "木材", "羊毛"
THAI = "โรงแรมนี้สะอาดและอาหารอร่อยมาก"


def question(number, town, goods):
    """The answer lies inside a clause, in the second of three sentences."""
    passage = f"桥建于{1800 + number}年。{town}镇的市场出售{goods}给商人。河水很深。"
    answers = {"text": [goods], "answer_start": [passage.index(goods)]}
    texts = {"question": f"{town}镇的市场出售什么？", "context": passage}
    return {"id": str(number), **texts, "answers": answers}


ROWS = [question(n, *pair) for n, pair in enumerate(itertools.product(TOWNS, GOODS))]


def test_the_sentence_that_resembles_a_chinese_question_is_found(tmp_path):
    found = debias_jax.audit(pl.DataFrame(ROWS), workdir=tmp_path)["shortcuts"]
    assert {s["spec"]: s["accuracy"] for s in found} == {"position": 100, "tfidf": 100}


@pytest.mark.slow
def test_a_reader_learns_chinese_from_frames_and_is_scored_by_characters(tmp_path):
    others = [question(100 + n, *pair) for n, pair in enumerate(itertools.product(TOWNS, GOODS))]
    train, dev = pd.DataFrame(ROWS), datasets.Dataset.from_list(others)
    config = presets.TINY_READER | {"train.epochs": 40, "runtime.max_shapes": 1}
    scores = debias_jax.fit(train, dev=dev, workdir=tmp_path, config=config)
    assert scores["dev"]["exact_match"] == 100
    assert json.loads((tmp_path / "run.json").read_text())["config"]["metric"] == "mlqa"
    model = debias_jax.load(tmp_path)
    for frame in (train, dev, pl.DataFrame(ROWS), pa.Table.from_pylist(ROWS)):
        assert model.predict(frame) == [row["answers"]["text"][0] for row in ROWS]


@pytest.mark.parametrize(("text", "warns"), [("good pillow", False), (THAI, True), ("dog", True)])
def test_text_that_an_encoder_lacks_or_spells_out_gets_a_warning(caplog, text, warns):
    pieces = "[UNK]", "good", "pillow", "d", "##o", "##g"
    tokenizer = Tokenizer(models.WordPiece({piece: n for n, piece in enumerate(pieces)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    vocabulary.warn_if_unknown("english", tokenizer, [text])
    assert (vocabulary.MULTILINGUAL in caplog.text) == warns


@pytest.mark.hub
@pytest.mark.parametrize("text", [THAI, ROWS[0]["context"]], ids=["thai", "chinese"])
def test_only_the_multilingual_encoder_knows_other_scripts(text):
    encoders = presets.TWO_LAYER_BERT, vocabulary.MULTILINGUAL
    assert [vocabulary.knows(encoder, [text]) for encoder in encoders] == [False, True]
