"""DCN+ and its mixed objective as a plain loop."""

import torch
from plain import padded, run_packed
from plain_spans import Item, items_of, span_f1
from torch import Tensor, nn
from torch.distributions import Categorical
from torch.nn import functional as F

from rlnlp.jobs.session import Session
from rlnlp.nn.dropout import SequenceDropout
from rlnlp.tasks.span_qa.spec import DCNSettings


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
        tokens, lengths = zip(*(padded(side, device) for side in sides), strict=True)
        masks = [side > 0 for side in tokens]
        context, question = (self.embedding(side) for side in tokens)
        if self.training:
            context = context * (torch.rand_like(context[..., :1]) >= self.settings.word_dropout)
        outputs = []
        for layer in range(2):
            context = run_packed(self.lstms[layer], self.dropout(context), lengths[0])[0]
            question = run_packed(self.lstms[layer], self.dropout(question), lengths[1])[0]
            if layer == 0:
                question = self.question_projection(question).tanh()
            summary, question, coattention = coattend(context, question, self.sentinels[layer], masks)
            outputs += [context, summary, coattention]
            context = summary
        encoded, _ = run_packed(self.lstms[2], self.dropout(torch.cat(outputs, -1)), lengths[0])
        return self.dropout(encoded), masks[0]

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

    def forward(self, batch: list[Item]) -> Tensor:
        encoded, mask = self.encode(batch)
        greedy, gold_log_prob = self.decode(encoded, mask, torch.stack([i.gold for i in batch]).to(mask.device))
        sampled, sampled_log_prob = self.decode(encoded, mask, None)
        rewards, baseline = (span_f1(batch, spans, self.settings.max_answer_tokens) for spans in (sampled, greedy))
        surrogate = -((rewards - baseline) * sampled_log_prob).mean()
        losses = torch.stack([-gold_log_prob.mean(), surrogate - surrogate.detach() + 1 - rewards.mean()])
        return (losses * (-self.log_variances).exp() / 2 + self.log_variances).sum()


def build(session: Session) -> tuple[list[Item], PlainDCN]:
    corpus = session.data.corpus("train")
    return items_of(corpus, session.data.examples("train")), PlainDCN(session.task.settings, corpus.tables["vectors"])
