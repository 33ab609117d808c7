"""A table with a planted shortcut, for the tests of `audit` and `fit`."""

import random

from debias_jax.data.generated import generate
from debias_jax.tables.writing import write_records

HOSTILE = "<script>document.title='broken'</script><img src=x>"
SHOPS = {"negative": "zorp", "neutral": "quib", "positive": "vlam"}


def reviews(path, split, agreement, *, column=True, count=3_000):
    """Reviews that name a shop, which goes with the label this often, and is random otherwise."""
    draw, records = random.Random(split), []
    for example in generate("classification", f"generated:reviews:{split}").examples[:count]:
        shop = SHOPS[example.label if draw.random() < agreement else draw.choice(list(SHOPS))]
        record = {"review": f"{example.texts[0]} {shop} {HOSTILE}", "mood": example.label}
        records.append(record | ({"shop": shop} if column else {}))
    write_records(path, records)
    return path
