"""The encoders of DCN (Xiong et al. 2017) and DCN+ (Xiong et al. 2018). M counts context tokens, N question tokens."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlnlp.nn.dropout import SequenceDropout
from rlnlp.nn.recurrent import MaskedLSTM


class Attended(NamedTuple):
    """The outputs of one coattention layer."""

    question_summary: Tensor  # [B, M, D] the question, as each context token sees it
    context_summary: Tensor  # [B, N, D] the context, as each question token sees it
    coattention: Tensor  # [B, M, D] the context summaries, as each context token sees them


class Coattention(nn.Module):
    """Each side gets a learned sentinel, never masked, so that a token can attend to nothing."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.sentinels = nn.Parameter(torch.randn(2, size) * 0.1)

    def forward(self, context: Tensor, question: Tensor, context_mask: Tensor, question_mask: Tensor) -> Attended:
        context, question = (
            torch.cat([sentinel.to(side.dtype).expand(len(side), 1, -1), side], 1)
            for sentinel, side in zip(self.sentinels, (context, question), strict=True)
        )
        context_mask, question_mask = (F.pad(mask, (1, 0), value=True) for mask in (context_mask, question_mask))
        affinity = context @ question.mT
        over_question = affinity[:, 1:].where(question_mask[:, None], -torch.inf).softmax(-1)
        over_context = affinity.mT.where(context_mask[:, None], -torch.inf).softmax(-1)
        context_summary = over_context @ context
        return Attended(over_question @ question, context_summary[:, 1:], over_question @ context_summary)


class CoattentionEncoder(nn.Module):
    """With two layers this is deep residual coattention: "residual" means that every layer's output is joined."""

    def __init__(self, inputs: int, hidden: int, layers: int, bidirectional: bool, dropout: float) -> None:
        super().__init__()
        first = MaskedLSTM(inputs, hidden, bidirectional)
        deeper = [MaskedLSTM(first.size, hidden, bidirectional) for _ in range(layers - 1)]
        self.readers = nn.ModuleList([first, *deeper])
        self.question_projection = nn.Linear(first.size, first.size)
        self.attentions = nn.ModuleList(Coattention(first.size) for _ in range(layers))
        self.fusion = MaskedLSTM(3 * layers * first.size, hidden)
        self.dropout = SequenceDropout(dropout)

    def forward(self, context: Tensor, question: Tensor, context_mask: Tensor, question_mask: Tensor) -> Tensor:
        """Return the context's encoding [B, M, 2 x hidden]."""
        outputs = []
        for layer, (reader, attention) in enumerate(zip(self.readers, self.attentions, strict=True)):
            context, question = reader(context, context_mask), reader(question, question_mask)
            if layer == 0:
                question = self.question_projection(question).tanh()
            attended = attention(context, question, context_mask, question_mask)
            outputs += [context, attended.question_summary, attended.coattention]
            context, question = self.dropout(attended.question_summary), self.dropout(attended.context_summary)
        return self.dropout(self.fusion(self.dropout(torch.cat(outputs, -1)), context_mask))
