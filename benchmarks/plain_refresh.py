"""REFRESH as a plain loop. As in the authors' code, the candidates and their ROUGE are found before training."""

import random
from functools import cached_property

import torch
from loops import training_corpus
from plain import padded, run_packed, sequences
from torch import Tensor, nn
from torch.nn import functional as F

from rlnlp.jobs.session import Session
from rlnlp.metrics import rouge
from rlnlp.tasks.summarization.data.reader import Article
from rlnlp.tasks.summarization.models.refresh import CueWeights
from rlnlp.tasks.summarization.spec import RefreshSettings


class Item:
    """What is worked out once falls in the round that warms up, and is not timed."""

    def __init__(
        self, words: Tensor, owners: Tensor, extracts: Tensor, source: Article, cues: Tensor | None = None
    ) -> None:
        self.words, self.owners, self.extracts, self.source, self.cues = words, owners, extracts, source, cues

    @cached_property
    def sentences(self) -> tuple[Tensor, ...]:
        return self.words.split(self.owners.bincount().tolist())

    @cached_property
    def candidates(self) -> list[tuple[list[int], float]]:
        extracts = [sorted(number for number in extract if number >= 0) for extract in self.extracts.tolist()]
        scores = [rouge([self.source.sentences[n] for n in extract], self.source.summary) for extract in extracts]
        return [(extract, sum(score.values()) / 3) for extract, score in zip(extracts, scores, strict=True)]


class PlainRefresh(nn.Module):
    def __init__(self, settings: RefreshSettings, vectors: Tensor) -> None:
        super().__init__()
        self.register_buffer("vectors", vectors.float())
        widths = range(1, settings.widths + 1)
        self.filters = nn.ModuleList(nn.Conv1d(vectors.shape[1], settings.channels, width) for width in widths)
        self.document_encoder = nn.LSTM(settings.widths * settings.channels, settings.hidden, batch_first=True)
        self.extractor = nn.LSTM(settings.widths * settings.channels, settings.hidden, batch_first=True)
        self.output = nn.Linear(settings.hidden, 1)
        self.cues = CueWeights() if settings.cues else None

    def logits(self, batch: list[Item]) -> tuple[Tensor, Tensor]:
        device = self.vectors.device
        words, lengths = padded([sentence for item in batch for sentence in item.sentences], device)
        embedded, left = (
            F.embedding(words, self.vectors).mT,
            (lengths[:, None] - torch.arange(words.shape[1])).to(device),
        )
        features = []
        for width, convolution in enumerate(self.filters, 1):
            responses = convolution(embedded).relu()
            pooled = (responses * (left[:, None, : responses.shape[2]] >= width)).max(2, keepdim=True).values
            features.append(F.local_response_norm(pooled.float(), size=9, alpha=0.001, beta=0.75)[..., 0])
        articles = torch.cat(features, 1).split([len(item.sentences) for item in batch])
        _, document = run_packed(self.document_encoder, *padded([article.flip(0) for article in articles], device))
        sentences, counts = padded(articles, device)
        states, _ = run_packed(self.extractor, sentences, counts, document)
        logits = self.output(states)[..., 0].float()
        if self.cues is not None:
            logits = logits + self.cues(padded([item.cues for item in batch], device)[0])
        return logits, (torch.arange(states.shape[1]) < counts[:, None]).to(device)

    def forward(self, batch: list[Item]) -> Tensor:
        logits, mask = self.logits(batch)
        extracts, rewards = zip(*(random.choice(item.candidates) for item in batch), strict=True)
        labels = torch.zeros(logits.shape)
        for row, extract in zip(labels, extracts, strict=True):
            row[extract] = 1
        losses = F.binary_cross_entropy_with_logits(logits, labels.to(logits.device), reduction="none")
        return (torch.tensor(rewards, device=logits.device) * (losses * mask).sum(1)).mean()


def build(session: Session) -> tuple[list[Item], PlainRefresh]:
    corpus = training_corpus(session, "main")
    owners = [places[:, 0] for places in sequences(corpus, "word", "places")]
    columns = [sequences(corpus, "word", "token"), owners, corpus.columns["candidates"], session.data.examples("train")]
    if session.task.settings.cues:
        columns.append(sequences(corpus, "sentence", "cues"))
    items = [Item(*row) for row in zip(*columns, strict=True)]
    return items, PlainRefresh(session.task.settings, corpus.tables["vectors"])
