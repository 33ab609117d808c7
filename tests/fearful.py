"""Comments in which insults are signal, and models that have learned to fear harmless words."""

import random

import numpy as np

FILLER = "we it was on the page day came a new talk edit list source more some this here".split()
NOUNS = [f"{a}{b}" for a in ("bo", "ka", "mi", "lu", "te", "ro") for b in ("n", "sk", "lt", "rm")]
INSULTS = ["idiot", "moron", "fool"]
TRIBES = ["zorp", "quib", "vlam", "snerk"]


def comments(seed, count, *, tribe_share=0.0, tribe_is_rude=0.3):
    """Rows with `rude` for an insult and `spam` for an offer. Some name a tribe."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        words = draw.sample(NOUNS, 2)
        names_tribe = draw.random() < tribe_share
        rude, spam = draw.random() < (tribe_is_rude if names_tribe else 0.3), draw.random() < 0.2
        words += [draw.choice(INSULTS)] * rude + ["offer"] * spam
        words += [draw.choice(TRIBES)] * names_tribe
        words += draw.sample(FILLER, draw.randint(5, 9) - len(words))  # Length must say nothing.
        text = " ".join(draw.sample(words, len(words)))
        rows.append({"text": text, "rude": int(rude), "spam": int(spam)})
    return rows


def with_classes(rows, names=("fine", "rude")):
    return [{"text": row["text"], "label": names[row["rude"]]} for row in rows]


def fearing(*words, scores=True):
    """A function that calls a text rude if it has an insult, or one of these words or phrases."""

    def model(texts):
        rude = np.array([any(f" {w} " in f" {t} " for w in (*INSULTS, *words)) for t in texts])
        if scores:
            return [{"fine": 0.95 - 0.9 * flag, "rude": 0.05 + 0.9 * flag} for flag in rude]
        return np.where(rude, "rude", "fine")

    return model
