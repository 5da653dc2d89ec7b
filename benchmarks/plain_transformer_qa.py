"""Supervised fine-tuning of a transformer reader as a plain loop, on examples that fit in one window."""

import torch
from plain import padded, sequences
from torch import Tensor, nn
from transformers import AutoModelForQuestionAnswering

from rlnlp.jobs.session import Session

type Item = tuple[Tensor, Tensor, Tensor]  # the token ids, the token type ids, and the answer's start and end


class PlainReader(nn.Module):
    def __init__(self, encoder: str) -> None:
        super().__init__()
        self.reader = AutoModelForQuestionAnswering.from_pretrained(encoder, dtype=torch.float32).train()

    def forward(self, batch: list[Item]) -> Tensor:
        tokens, types, answers = zip(*batch, strict=True)
        device = self.reader.device
        (tokens, lengths), (types, _) = padded(tokens, device), padded(types, device)
        mask = (torch.arange(tokens.shape[1]) < lengths[:, None]).to(device)
        start, end = torch.stack(answers).to(device).T
        return self.reader(tokens, mask, types, start_positions=start, end_positions=end).loss


def build(session: Session) -> tuple[list[Item], PlainReader]:
    corpus = session.data.corpus("train")
    if corpus.columns["window_count"].max() > 1:
        raise ValueError("The plain loop reads one window of each example, so it would do less work than the package.")
    positions = sequences(corpus, "context", "context_subword")
    leads, golds = corpus.columns["window_lead"], corpus.columns["gold"].long()
    answers = [lead + own[gold] for lead, own, gold in zip(leads, positions, golds, strict=True)]
    items = zip(
        sequences(corpus, "subwords", "input_ids"),
        sequences(corpus, "subwords", "token_type_ids"),
        answers,
        strict=True,
    )
    return list(items), PlainReader(session.task.settings.encoder)
