"""Times single-text calls of `Model.predict` beside the same classifier in PyTorch.

    taskset -c 0 python -m benchmarks.latency MODEL

The two take turns, so other load weighs on both alike. On a quiet core, the two clocks agree.
"""

import argparse
import itertools
import time
from collections.abc import Callable

import numpy as np
import torch
import transformers

import debias_jax

_WORDS = "the kettle came late but it is sturdy and boils quickly so I would buy it again".split()
_CALLS = 200
_FEWEST_WORDS = 3
_MOST_WORDS = 100
_CLOCKS = {"CPU time": time.process_time, "wall clock": time.perf_counter}


def in_pytorch(name: str) -> Callable[[list[str]], list[str]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()

    @torch.inference_mode()
    def predict(texts: list[str]) -> list[str]:
        logits = model(**tokenizer(texts, truncation=True, return_tensors="pt")).logits
        return [model.config.id2label[number] for number in logits.argmax(-1).tolist()]

    return predict


def milliseconds(predict: Callable[[list[str]], list[str]], text: str) -> list[float]:
    starts = [clock() for clock in _CLOCKS.values()]
    predict([text])
    return [1000 * (clock() - start) for clock, start in zip(_CLOCKS.values(), starts, strict=True)]


def main(name: str) -> None:
    torch.set_num_threads(1)
    models = {"debias_jax": debias_jax.load(name).predict, "PyTorch": in_pytorch(name)}
    counts = np.random.default_rng(0).integers(_FEWEST_WORDS, _MOST_WORDS + 1, 1 + _CALLS)
    texts = [" ".join(itertools.islice(itertools.cycle(_WORDS), count)) for count in counts]
    times = np.array([[milliseconds(model, text) for model in models.values()] for text in texts])
    titles = map(", ".join, itertools.product(models, _CLOCKS))
    for title, (first, *later) in zip(titles, times.reshape(len(texts), -1).T, strict=True):
        median, slow = np.percentile(later, [50, 95])
        print(
            f"{title}: first call {first:.0f} ms, median {median:.1f} ms, 95% {slow:.1f} ms, "
            f"slowest later call {max(later):.0f} ms"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a classifier's hub name or folder, or an export")
    main(parser.parse_args().model)
