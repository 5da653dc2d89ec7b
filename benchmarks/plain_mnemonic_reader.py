"""The Reinforced Mnemonic Reader and its dynamic-critical reinforcement learning as a plain loop."""

import torch
from plain import padded, run_packed
from plain_spans import Item, items_of, span_f1
from torch import Tensor, nn
from torch.nn import functional as F

from rlnlp.jobs.session import Session
from rlnlp.nn.dropout import SequenceDropout
from rlnlp.tasks.span_qa.encoding.words import CHARACTER_IDS
from rlnlp.tasks.span_qa.spec import MnemonicSettings

TOP_K = 10


def compared(x: Tensor, y: Tensor) -> Tensor:
    return torch.cat([x, y.expand_as(x), x * y, x - y], -1)


def fuse(layer: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    candidate, gate = layer(compared(x, y)).chunk(2, -1)
    gate = gate.sigmoid()
    return gate * candidate.relu() + (1 - gate) * x


def softmax(scores: Tensor, mask: Tensor, axis: int) -> Tensor:
    return scores.masked_fill(~mask.unsqueeze(3 - axis), -torch.inf).softmax(axis)


class PlainBlock(nn.Module):
    def __init__(self, size: int, reattends: bool) -> None:
        super().__init__()
        self.gammas = nn.Parameter(torch.full((2,), 3.0)) if reattends else None
        self.projections = nn.ModuleList(nn.Linear(size, size, bias=False) for _ in range(4))
        self.fusions = nn.ModuleList(nn.Linear(4 * size, 2 * size) for _ in range(2))

    def forward(self, context: Tensor, question: Tensor, masks: list[Tensor], past: list[Tensor]) -> tuple:
        similarities = []
        for side, mask in enumerate(reversed(masks)):
            other = context if side else question
            scores = self.projections[2 * side](context).relu() @ self.projections[2 * side + 1](other).relu().mT
            if past:
                scores = scores + self.gammas[side] * (past[2] @ softmax(past[side], masks[0], 1))
            if side:
                scores = scores * (1 - torch.eye(scores.shape[1], device=scores.device))
            weights = softmax(scores, mask, 2)
            context = fuse(self.fusions[side], context, weights @ other)
            similarities.append(scores)
        return context, [*similarities, weights]


class PlainMnemonicReader(nn.Module):
    def __init__(self, settings: MnemonicSettings, tables: dict[str, Tensor]) -> None:
        super().__init__()
        self.settings, size, letters = settings, 2 * settings.hidden, settings.character_hidden
        for name in ("vectors", "forms", "shapes"):
            self.register_buffer(name, tables[name].float() if name == "vectors" else tables[name])
        self.spellings = tables["spellings"].long()
        self.letters = nn.Embedding(CHARACTER_IDS, letters)
        self.speller = nn.LSTM(letters, letters, batch_first=True, bidirectional=True)
        widths = [self.vectors.shape[1] + 2 * letters + 6, *[size] * (settings.blocks - 1), size * settings.blocks]
        self.lstms = nn.ModuleList(nn.LSTM(n, settings.hidden, batch_first=True, bidirectional=True) for n in widths)
        self.blocks = nn.ModuleList(PlainBlock(size, number > 0) for number in range(settings.blocks))
        self.question_weights = nn.Linear(size, 1, bias=False)
        self.pointers = nn.ModuleList(
            nn.Sequential(nn.Linear(4 * size, size), nn.Tanh(), nn.Linear(size, 1, bias=False)) for _ in range(2)
        )
        self.pointer_fusion = nn.Linear(4 * size, 2 * size)
        self.dropout = SequenceDropout(settings.dropout)
        self.log_variances = nn.Parameter(torch.zeros(2))

    def embed(self, rows: list[Tensor], tokens: Tensor, other: Tensor) -> Tensor:
        letters = self.spellings[torch.cat(rows)]
        _, (last, _) = run_packed(self.speller, self.letters(letters.to(tokens.device)), (letters > 0).sum(1))
        spelt, _ = padded(torch.cat(list(last), -1).split([len(row) for row in rows]), tokens.device)
        same = (self.forms[tokens][:, :, None] == self.forms[other][:, None]).any(2)
        return torch.cat([self.dropout(torch.cat([self.vectors[tokens], spelt], -1)), same, self.shapes[tokens]], -1)

    def point(self, batch: list[Item]) -> Tensor:
        """The log-probabilities [B, 2, N] of the start and the end."""
        sides = [item.context for item in batch], [item.question for item in batch]
        tokens, lengths = zip(*(padded(side, self.vectors.device) for side in sides), strict=True)
        masks = [side > 0 for side in tokens]
        context, question = (
            self.dropout(run_packed(self.lstms[0], self.embed(sides[n], tokens[n], tokens[1 - n]), lengths[n])[0])
            for n in range(2)
        )
        aligned, past = [], []
        for block, lstm in zip(self.blocks, self.lstms[1:], strict=True):
            output, past = block(context, question, masks, past)
            aligned.append(output)
            evidence = torch.cat(aligned, -1) if block is self.blocks[-1] else output
            context = self.dropout(run_packed(lstm, evidence, lengths[0])[0])
        summary = softmax(self.question_weights(question).mT, masks[1], 2) @ question
        start = self.pointers[0](compared(context, summary)).mT
        summary = fuse(self.pointer_fusion, summary, softmax(start, masks[0], 2) @ context)
        end = self.pointers[1](compared(context, summary)).mT
        return torch.cat([start, end], 1).float().masked_fill(~masks[0][:, None], -torch.inf).log_softmax(-1)

    def forward(self, batch: list[Item]) -> Tensor:
        log_probs, longest = self.point(batch), self.settings.max_answer_tokens
        gold = torch.stack([item.gold for item in batch]).to(log_probs.device)
        ends = F.pad(log_probs[:, 1], (0, longest - 1), value=-torch.inf).unfold(1, longest, 1)
        top, places = (log_probs[:, 0, :, None] + ends).flatten(1).topk(TOP_K)
        drawn = 1 + top[:, 1:].detach().softmax(1).multinomial(1)
        ranks = F.pad(drawn, (1, 0))  # the greedy span, and the drawn one
        top, places = top.gather(1, ranks), places.gather(1, ranks)
        spans = torch.stack([places // longest, places // longest + places % longest], -1)
        greedy, sampled = (span_f1(batch, spans[:, side], longest) for side in range(2))
        surrogate = -((sampled - greedy).abs() * top[:, 1].where(sampled > greedy, top[:, 0])).mean()
        supervised = -log_probs.gather(2, gold[..., None]).sum() / len(batch)
        losses = torch.stack([supervised, surrogate - surrogate.detach() + 1 - sampled.mean()])
        return (losses * (-self.log_variances).exp() / 2 + self.log_variances).sum()


def build(session: Session) -> tuple[list[Item], PlainMnemonicReader]:
    corpus = session.data.corpus("train")
    return items_of(corpus, session.data.examples("train")), PlainMnemonicReader(session.task.settings, corpus.tables)
