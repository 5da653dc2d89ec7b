"""A Hugging Face encoder with a linear layer that scores each subword token as the answer's start and end."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, override

import torch
from torch import Tensor, nn

from rlnlp.data.corpus import Batch, Corpus
from rlnlp.nn import pretrained
from rlnlp.tasks.span_qa.data.reader import Question
from rlnlp.tasks.span_qa.encoding.answers import Passages, encode_answers
from rlnlp.tasks.span_qa.encoding.pairs import NULL_SUBWORD, PairEncoding, at_context, read_pairs
from rlnlp.tasks.span_qa.models.network import SpanNetwork
from rlnlp.tasks.span_qa.models.windows import with_null
from rlnlp.tasks.span_qa.spans import Spans

_USUAL_CONTEXT_SUBWORDS = 256


def encode_subwords(
    questions: Sequence[Question], pairs: PairEncoding, spans: Spans, windows: Sequence[int] | None = None
) -> Corpus:
    """Encode the questions so that a context's tokens are the encoder's own subword tokens."""
    passages = Passages(questions)
    paired, subwords, _ = pairs.encode(passages, windows)
    tokens, kept = passages.contexts.fitted(subwords.bounds)
    answers = encode_answers(passages, tokens, spans, {"subword": (subwords.within_text(kept, tokens), NULL_SUBWORD)})
    # This axis costs almost nothing compared with the encoder, so it is padded generously.
    context = replace(answers.axes["context"], usual=_USUAL_CONTEXT_SUBWORDS)
    return Corpus(
        paired.axes | answers.axes | {"context": context},
        answers.columns | paired.columns,
        answers.tables,
        answers.notes + paired.notes,
        paired.cut,
    )


class TransformerReader(SpanNetwork):
    """Fine-tunes an encoder to point at spans. The first token of a window, [CLS], is the null token."""

    def __init__(self, encoder_folder: Path, spans: Spans, window_size: int, dropout: float | None) -> None:
        encoder: Any = pretrained.load_encoder(encoder_folder)
        super().__init__(spans, encoder.config.hidden_size)
        self.encoder = encoder
        self.head = pretrained.load_span_head(encoder_folder, encoder.config.hidden_size)
        self.window = window_size
        for module in encoder.modules():
            if isinstance(module, nn.Dropout) and dropout is not None:
                module.p = dropout

    @override
    def point(self, batch: Batch) -> tuple[Tensor, Tensor]:
        summaries: list[Tensor] = []
        windows = read_pairs(partial(self._read, summaries), batch, self.window)
        logits, first = at_context(windows, batch), windows[:, 0]
        outside = (batch["subwords_mask"] & ~batch["in_context"])[:, : first.shape[1]]
        if self.spans.abstains:
            logits = with_null(logits, windows[:, :, 0], batch["window_count"][:, None])
            first, outside = first[:, 1:], outside[:, 1:]
        logits = logits.where(batch["context_mask"][..., None], -torch.inf)
        # The question's tokens share the softmax, as in BERT. Otherwise they could win in an exported model.
        total = torch.cat([logits, first.where(outside[..., None], -torch.inf)], 1).logsumexp(1, keepdim=True)
        return logits - total, torch.cat(summaries).unflatten(0, windows.shape[:2])[:, 0]

    def _read(self, summaries: list[Tensor], input_ids: Tensor, token_type_ids: Tensor, mask: Tensor) -> Tensor:
        (states,) = pretrained.encode(self.encoder, input_ids, token_type_ids, mask)
        summaries.append(states[:, 0].detach().clone())  # a view would keep every window's states alive
        # In bfloat16, the logits of close answers would tie.
        with torch.autocast(states.device.type, enabled=False):
            return self.head(states.float())
