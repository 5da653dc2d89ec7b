"""The Reinforced Mnemonic Reader (Hu et al. 2018, arXiv v6)."""

from typing import override

import torch
from torch import Tensor, nn

from rlnlp.nn.dropout import SequenceDropout
from rlnlp.nn.recurrent import MaskedLSTM
from rlnlp.tasks.span_qa.models.alignment import AligningBlock, Comparison, Fusion, attention
from rlnlp.tasks.span_qa.models.embedding import TokenInputs
from rlnlp.tasks.span_qa.models.network import WordNetwork
from rlnlp.tasks.span_qa.models.windows import Embedded, Pointers
from rlnlp.tasks.span_qa.spans import Spans
from rlnlp.tasks.span_qa.spec import MnemonicSettings


class AnswerPointer(nn.Module):
    """Scores the end given the whole distribution of the start, so that one pass scores every span."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.question_weights = nn.Linear(size, 1, bias=False)
        self.comparisons = nn.ModuleList(Comparison(size, size) for _ in ("start", "end"))
        self.outputs = nn.ModuleList(nn.Linear(size, 1, bias=False) for _ in ("start", "end"))
        self.fusion = Fusion(size)

    def forward(self, context: Tensor, question: Tensor, context_mask: Tensor, question_mask: Tensor) -> Pointers:
        summary = attention(self.question_weights(question).mT, question_mask) @ question
        start = self._logits(0, context, summary)
        summary = self.fusion(summary, attention(start.mT, context_mask) @ context)
        logits = torch.cat([start, self._logits(1, context, summary)], -1)
        return Pointers(logits, summary[:, 0].detach())

    def _logits(self, side: int, context: Tensor, summary: Tensor) -> Tensor:
        return self.outputs[side](self.comparisons[side](context, summary).tanh())


class MnemonicReader(WordNetwork):
    """An LSTM encoder, a stack of aligning blocks and an answer pointer."""

    def __init__(self, settings: MnemonicSettings, inputs: TokenInputs, spans: Spans) -> None:
        size = 2 * settings.hidden
        super().__init__(inputs, spans, size)
        self.encoder = MaskedLSTM(self.inputs.size, settings.hidden)
        self.blocks = nn.ModuleList(
            AligningBlock(size, settings.reattention and number > 0, settings.mask_diagonal)
            for number in range(settings.blocks)
        )
        # The last one reads every block's output.
        widths = [size] * (settings.blocks - 1) + [size * settings.blocks]
        self.collectors = nn.ModuleList(MaskedLSTM(width, settings.hidden) for width in widths)
        self.pointer = AnswerPointer(size)
        self.dropout = SequenceDropout(settings.dropout)

    @override
    def read(self, inputs: Embedded) -> Pointers:
        masks = (inputs.context_mask, inputs.question_mask)
        context = self.dropout(self.encoder(inputs.context, inputs.context_mask))
        question = self.dropout(self.encoder(inputs.question, inputs.question_mask))
        aligned, memory = [], None
        for block, collector in zip(self.blocks, self.collectors, strict=True):
            output, memory = block(context, question, *masks, memory)
            aligned.append(output)
            evidence = torch.cat(aligned, -1) if len(aligned) == len(self.blocks) else output
            context = self.dropout(collector(evidence, masks[0]))
        return self.pointer(context, question, *masks)
