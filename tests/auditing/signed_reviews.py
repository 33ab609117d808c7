"""Reviews with a real sign and a planted one, and ways to read an audit of them."""

import random

from debias_jax.shortcuts import specs

COLUMNS = {"text": "review", "label": "mood"}


def phrases(spec):
    return specs.parse(spec, specs.FOR_CLASSES, ()).phrases


def signed(rows, shop_agrees):
    """Reviews whose adjective is right 80% of the time, and whose shop is right this often."""
    draw = random.Random(shop_agrees)

    def review():
        mood, other = draw.sample(["good", "bad"], 2)
        word = {"good": "superb", "bad": "awful"}[mood if draw.random() < 0.8 else other]
        shop = {"good": "zorp", "bad": "quib"}[mood if draw.random() < shop_agrees else other]
        words = [word, shop, *draw.sample("we it was on the box day came a new".split(), 5)]
        return {"review": " ".join(draw.sample(words, len(words))), "mood": mood}

    return [review() for _ in range(rows)]


TRAIN, LATER = signed(400, 0.95), signed(400, 0.5)


SHOPS_SPEC = "tokens:zorp,quib"


def finding(audit, spec):
    (found,) = (shortcut for shortcut in audit["shortcuts"] if shortcut["spec"] == spec)
    return found
