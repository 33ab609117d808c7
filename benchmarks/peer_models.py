"""The papers' recurrent models in PyTorch, written the way a user who wants speed would.

`nn.LSTM` runs on padded batches, which lets it use oneDNN or cuDNN. Packed sequences are slower,
and its fused kernels have no recurrent dropout. So the peer's backward direction reads padding
and it drops no recurrent state: both choices spare it work that debias_jax does.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

MASKED = -1e30


def variational_dropout(inputs: Tensor, rate: float, training: bool) -> Tensor:
    if not training:
        return inputs
    return inputs * functional.dropout(inputs.new_ones(len(inputs), 1, inputs.shape[2]), rate)


def bilstm(inputs: int, width: int) -> nn.LSTM:
    return nn.LSTM(inputs, width, batch_first=True, bidirectional=True)


class Embedder(nn.Module):
    """Frozen word vectors beside a character CNN, padded to the batch's longest word."""

    def __init__(self, vectors: Tensor, spellings: Tensor) -> None:
        super().__init__()
        self.vectors = nn.Embedding.from_pretrained(vectors)
        self.spellings = nn.Buffer(spellings)
        self.characters = nn.Embedding(512, 24)
        self.filters = nn.Conv1d(24, 100, 5)
        self.width = vectors.shape[1] + 100

    def forward(self, words: Tensor) -> Tensor:
        spellings = self.spellings[words.flatten()]
        spellings = spellings[:, : max(5, int(spellings.any(0).sum()))]
        features = self.filters(self.characters(spellings).transpose(1, 2)).max(2).values.relu()
        return torch.cat([self.vectors(words), features.unflatten(0, words.shape)], -1)


class Similarity(nn.Module):
    """Seo et al.'s trilinear score, without forming the pairwise products."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.randn(3, width) / width**0.5)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        pairwise = (first * self.weights[2]) @ second.transpose(1, 2)
        return pairwise + (first @ self.weights[0])[..., None] + (second @ self.weights[1])[:, None]


def attend(scores: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    return scores.masked_fill(~mask[:, None], MASKED).softmax(-1) @ values


class Recurrent(nn.Module):
    """What both models begin with: embeddings, a shared BiLSTM and a similarity matrix."""

    def __init__(self, embedder: Embedder, width: int) -> None:
        super().__init__()
        self.embedder = embedder
        self.encoder = bilstm(embedder.width, width)
        self.similarity = Similarity(2 * width)

    def drop(self, inputs: Tensor) -> Tensor:
        return variational_dropout(inputs, 0.2, self.training)

    def encode(self, words: Tensor) -> Tensor:
        return self.drop(self.encoder(self.drop(self.embedder(words)))[0])


class BiDAF(Recurrent):
    def __init__(self, embedder: Embedder) -> None:
        super().__init__(embedder, 100)
        self.dense = nn.Linear(800, 200)
        self.layers = nn.ModuleList([bilstm(200, 100), bilstm(200, 100)])
        self.output = nn.Linear(200, 2)

    def forward(self, question: Tensor, passage: Tensor) -> Tensor:
        question_mask, passage_mask = question > 0, passage > 0
        question, passage = self.encode(question), self.encode(passage)
        scores = self.similarity(passage, question)
        context = attend(scores, question, question_mask)
        best = scores.masked_fill(~question_mask[:, None], MASKED).max(2).values
        summary = attend(best[:, None], passage, passage_mask)
        fused = torch.cat([passage, context, passage * context, passage * summary], -1)
        states = self.dense(self.drop(fused)).relu()
        for layer in self.layers:
            states = layer(self.drop(states))[0]
        return self.output(self.drop(states)).masked_fill(~passage_mask[..., None], MASKED)


class CoAttention(Recurrent):
    def __init__(self, embedder: Embedder) -> None:
        super().__init__(embedder, 200)
        self.pooler = bilstm(1200, 200)
        self.dense = nn.Linear(800, 50)
        self.output = nn.Linear(50, 3)

    def pool(self, states: Tensor, context: Tensor, mask: Tensor) -> Tensor:
        states = self.pooler(self.drop(torch.cat([states, context, states * context], -1)))[0]
        return states.masked_fill(~mask[..., None], MASKED).max(1).values

    def forward(self, premise: Tensor, hypothesis: Tensor) -> Tensor:
        premise_mask, hypothesis_mask = premise > 0, hypothesis > 0
        premise, hypothesis = self.encode(premise), self.encode(hypothesis)
        scores = self.similarity(premise, hypothesis)
        pooled = [
            self.pool(premise, attend(scores, hypothesis, hypothesis_mask), premise_mask),
            self.pool(hypothesis, attend(scores.mT, premise, premise_mask), hypothesis_mask),
        ]
        hidden = self.dense(functional.dropout(torch.cat(pooled, -1), 0.2, self.training)).relu()
        return self.output(functional.dropout(hidden, 0.2, self.training))
