"""DCN+ and its mixed objective as one would write them from the paper: the yardstick for the fast path.

Eager PyTorch, shuffled batches padded to their longest example, packed LSTMs, and the official scorer on the host.
It has the same parameters as the package's network, and a test checks that it computes the same function.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import Categorical
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from rlnlp.data.corpus import Corpus
from rlnlp.metrics import squad_f1
from rlnlp.nn.dropout import SequenceDropout
from rlnlp.tasks.span_qa.reader import Question
from rlnlp.tasks.span_qa.spec import DCNSettings


class Item(NamedTuple):
    context: Tensor
    question: Tensor
    gold: Tensor
    token_from: Tensor
    token_to: Tensor
    source: Question


def items_of(corpus: Corpus, questions: list[Question]) -> list[Item]:
    """The same tokens as the package trains on, one example at a time."""

    def rows(axis_name: str, key: str) -> list[Tensor]:
        axis = corpus.axes[axis_name]
        values = axis.values[f"{axis_name}_{key}"].long()
        return [values[a : a + n] for a, n in zip(axis.starts.tolist(), axis.lengths.tolist(), strict=True)]

    columns = rows("context", "token"), rows("question", "token"), corpus.columns["gold"]
    return [Item(*row) for row in zip(*columns, rows("context", "from"), rows("context", "to"), questions, strict=True)]


def batches(items: list[Item], size: int) -> Iterator[list[Item]]:
    shuffler = random.Random(0)
    while True:
        order = shuffler.sample(items, len(items))
        yield from (order[first : first + size] for first in range(0, len(order), size))


def read(lstm: nn.LSTM, inputs: Tensor, lengths: Tensor) -> Tensor:
    packed = pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False)
    return pad_packed_sequence(lstm(packed)[0], batch_first=True)[0]


def coattend(context: Tensor, question: Tensor, sentinels: Tensor, masks: list[Tensor]) -> tuple[Tensor, ...]:
    context = torch.cat([sentinels[0].expand(len(context), 1, -1), context], 1)
    question = torch.cat([sentinels[1].expand(len(question), 1, -1), question], 1)
    context_mask, question_mask = (F.pad(mask, (1, 0), value=True) for mask in masks)
    affinity = context @ question.mT
    over_question = affinity.masked_fill(~question_mask[:, None], -torch.inf).softmax(2)
    over_context = affinity.masked_fill(~context_mask[:, :, None], -torch.inf).softmax(1)
    context_summary = over_context.mT @ context
    return (over_question @ question)[:, 1:], context_summary[:, 1:], (over_question @ context_summary)[:, 1:]


class PlainMaxout(nn.Module):
    def __init__(self, hidden: int, pool: int) -> None:
        super().__init__()
        self.shape = (pool, hidden)
        self.summary = nn.Linear(5 * hidden, hidden, bias=False)
        self.experts = nn.Linear(3 * hidden, pool * hidden)
        self.gate = nn.Linear(3 * hidden, pool)
        self.second = nn.Linear(hidden, pool * hidden)
        self.third = nn.Linear(2 * hidden, pool)

    def forward(self, encoded: Tensor, state: Tensor) -> Tensor:
        summary = self.summary(state).tanh()[:, None].expand(-1, encoded.shape[1], -1)
        inputs = torch.cat([encoded, summary], -1)
        top, chosen = self.gate(inputs).topk(2)
        units = self.experts(inputs).unflatten(-1, self.shape).take_along_dim(chosen[..., None], 2)
        first = (top.softmax(-1)[..., None] * units).sum(2)
        second = self.second(first).unflatten(-1, self.shape).max(2).values
        return self.third(torch.cat([first, second], -1)).max(-1).values


class PlainDCN(nn.Module):
    def __init__(self, settings: DCNSettings, vectors: Tensor) -> None:
        super().__init__()
        hidden, self.settings = settings.hidden, settings
        self.embedding = nn.Embedding.from_pretrained(vectors.float())
        sizes = (vectors.shape[1], 2 * hidden, 12 * hidden)
        self.lstms = nn.ModuleList(nn.LSTM(size, hidden, batch_first=True, bidirectional=True) for size in sizes)
        self.question_projection = nn.Linear(2 * hidden, 2 * hidden)
        self.sentinels = nn.Parameter(torch.randn(2, 2, 2 * hidden) * 0.1)
        self.cell = nn.LSTMCell(4 * hidden, hidden)
        self.scorers = nn.ModuleList(PlainMaxout(hidden, settings.pool) for _ in range(2))
        self.dropout = SequenceDropout(settings.dropout)
        self.log_variances = nn.Parameter(torch.zeros(2))

    def encode(self, batch: list[Item]) -> tuple[Tensor, Tensor]:
        device = self.sentinels.device
        sides = [item.context for item in batch], [item.question for item in batch]
        lengths = [torch.tensor([len(row) for row in side]) for side in sides]
        tokens = [pad_sequence(side, batch_first=True).to(device) for side in sides]
        masks = [side > 0 for side in tokens]
        context, question = (self.embedding(side) for side in tokens)
        if self.training:
            context = context * (torch.rand_like(context[..., :1]) >= self.settings.word_dropout)
        outputs = []
        for layer in range(2):
            context = read(self.lstms[layer], self.dropout(context), lengths[0])
            question = read(self.lstms[layer], self.dropout(question), lengths[1])
            if layer == 0:
                question = self.question_projection(question).tanh()
            summary, question, coattention = coattend(context, question, self.sentinels[layer], masks)
            outputs += [context, summary, coattention]
            context = summary
        return self.dropout(read(self.lstms[2], self.dropout(torch.cat(outputs, -1)), lengths[0])), masks[0]

    def decode(self, encoded: Tensor, mask: Tensor, targets: Tensor | None) -> tuple[Tensor, Tensor]:
        """Greedily, with the targets' log-probability; or without targets by sampling, with the draws'."""
        rows = torch.arange(len(encoded), device=encoded.device)
        span = torch.stack([torch.zeros_like(rows), mask.sum(1) - 1], 1)
        memory, active, total = None, torch.ones_like(mask[:, 0]), encoded.new_zeros(len(rows))
        for step in range(self.settings.decoder_steps):
            ends = encoded[rows[:, None], span].flatten(1)
            memory = self.cell(ends, memory)
            logits = torch.stack([scorer(encoded, torch.cat([memory[0], ends], -1)) for scorer in self.scorers], 1)
            positions = Categorical(logits=logits.float().masked_fill(~mask[:, None], -torch.inf), validate_args=False)
            chosen = positions.sample() if targets is None else positions.logits.argmax(-1)
            total = total + active * positions.log_prob(chosen if targets is None else targets).sum(1)
            chosen = chosen.where(active[:, None], span)
            active, span = (chosen != span).any(1) | (step == 0), chosen
        return span, total

    def rewards(self, batch: list[Item], spans: Tensor) -> Tensor:
        scores = []
        for item, (start, end) in zip(batch, spans.tolist(), strict=True):
            valid = 0 <= end - start < self.settings.max_answer_tokens
            text = item.source.context[item.token_from[start] : item.token_to[end]] if valid else ""
            scores.append(squad_f1(text, item.source.references))
        return torch.tensor(scores, device=spans.device)

    def forward(self, batch: list[Item]) -> Tensor:
        encoded, mask = self.encode(batch)
        greedy, gold_log_prob = self.decode(encoded, mask, torch.stack([i.gold for i in batch]).to(mask.device))
        sampled, sampled_log_prob = self.decode(encoded, mask, None)
        rewards = self.rewards(batch, sampled)
        surrogate = -((rewards - self.rewards(batch, greedy)) * sampled_log_prob).mean()
        losses = torch.stack([-gold_log_prob.mean(), surrogate - surrogate.detach() + 1 - rewards.mean()])
        return (losses * (-self.log_variances).exp() / 2 + self.log_variances).sum()
