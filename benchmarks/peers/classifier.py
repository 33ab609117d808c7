"""A `transformers` classifier: its rows, its tokens and its predictions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import BertForSequenceClassification, logging

from benchmarks.peers import loop

logging.set_verbosity_error()
logging.disable_progress_bar()


def load(name: str, **config: Any) -> Any:
    model: Any = BertForSequenceClassification.from_pretrained(
        name, attn_implementation="sdpa", **config
    )
    return model.to(loop.DEVICE)


class Tokens:
    """Texts that are tokenised once, and padded batch by batch."""

    def __init__(self, tokenizer: Any, *texts: list[str], max_tokens: int | None = None) -> None:
        encoded = tokenizer(
            *texts, truncation=True, max_length=max_tokens, return_attention_mask=False
        )
        self.ids = [np.array(row) for row in encoded["input_ids"]]
        self.segments = [np.array(row) for row in encoded["token_type_ids"]]
        self.lengths = np.array([len(row) for row in self.ids])

    def batch(self, rows: np.ndarray) -> dict[str, Tensor]:
        ids = loop.pad([self.ids[row] for row in rows])
        segments = loop.pad([self.segments[row] for row in rows])
        return {"input_ids": ids, "token_type_ids": segments, "attention_mask": ids > 0}


@torch.inference_mode()
def probabilities(model: Any, tokens: Tokens) -> np.ndarray:
    batches = loop.by_length(np.arange(len(tokens.lengths)), tokens.lengths)
    logits = torch.cat([model(**tokens.batch(rows)).logits for rows in batches])
    return logits.softmax(-1).cpu().numpy()[np.argsort(np.concatenate(batches))]


def accuracy(model: Any, tokens: Tokens, classes: np.ndarray) -> float:
    return 100 * float(np.mean(probabilities(model, tokens).argmax(1) == classes))
