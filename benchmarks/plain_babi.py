"""bAbI's LSTM baseline as a plain loop."""

import torch
from plain import padded, run_packed, sequences
from torch import Tensor, nn
from torch.nn import functional as F

from rlnlp.jobs.session import Session

type Item = tuple[Tensor, int]  # the words, and the answer


class PlainLSTM(nn.Module):
    def __init__(self, words: int, embedding: int, hidden: int, answers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, embedding)
        self.lstm = nn.LSTM(embedding, hidden, batch_first=True)
        self.head = nn.Linear(hidden, answers)

    def forward(self, batch: list[Item]) -> Tensor:
        rows, answers = zip(*batch, strict=True)
        words, lengths = padded(rows, self.head.weight.device)
        _, (last, _) = run_packed(self.lstm, self.embedding(words), lengths)
        return F.cross_entropy(self.head(last[0]), torch.tensor(answers, device=words.device))


def build(session: Session) -> tuple[list[Item], PlainLSTM]:
    corpus, ours = session.data.corpus("train"), session.task.network()
    items = list(zip(sequences(corpus, "words", "word"), corpus.columns["answer"].tolist(), strict=True))
    return items, PlainLSTM(*ours.embedding.weight.shape, ours.feature_size, ours.head[-1].out_features)
