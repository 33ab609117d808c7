"""How well the tagger-free name filter agrees with a real tagger, on SQuAD's dev set.

python -m benchmarks.name_filter_agreement --tagger=en_core_web_md --data_dir=DIR
"""

import argparse
import json
from pathlib import Path

import numpy as np
import spacy
from spacy.tokens import Doc

from debias_jax.data.loading import read_questions, read_split
from debias_jax.shortcuts.tfidf import NameFilter, split_sentences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tagger", required=True, help="an installed spaCy model, or its folder")
    parser.add_argument("--data_dir", type=Path)
    flags = parser.parse_args()
    train, dev = (
        split_sentences(read_split(read_questions, source, flags.data_dir).examples)
        for source in ("squad:train", "squad:dev")
    )
    name_filter = NameFilter.fit(train.sentences + train.questions)
    sentences = dev.sentences + dev.questions
    ours = np.array([mark for sentence in sentences for mark in name_filter.marks(sentence)])

    tagger = spacy.load(flags.tagger, enable=["tok2vec", "tagger"])
    documents = tagger.pipe(Doc(tagger.vocab, words) for words in sentences)
    theirs = np.array([t.tag_ in ("NNP", "NNPS", "CD") for document in documents for t in document])
    shares = {"agreement": ours == theirs, "precision": theirs[ours], "recall": ours[theirs]}
    print(json.dumps({"words": len(ours)} | {k: 100 * v.mean() for k, v in shares.items()}))


if __name__ == "__main__":
    main()
