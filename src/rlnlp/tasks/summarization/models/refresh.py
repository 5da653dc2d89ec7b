"""REFRESH (Narayan, Cohen and Lapata 2018). N counts sentences, W the positions in an article's stream of words."""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlnlp.data.corpus import Batch
from rlnlp.nn.recurrent import MaskedLSTM
from rlnlp.tasks.summarization.encoding.cues import CUES
from rlnlp.tasks.summarization.models.network import Extracts, SentenceRanker
from rlnlp.tasks.summarization.spec import ConvolutionSettings, RankerSettings

# Adam moves a weight by about the learning rate per step. This gain lets the cues matter within dozens of steps.
_CUE_GAIN = 30


def pool_sentences(values: Tensor, batch: Batch, reduce: str) -> Tensor:
    """Pool values [B, W, C] over each sentence with `amax` or `sum`, giving [B, N, C].

    The values must be zero at padding and never negative.
    """
    rows, sentences = batch["sentence_mask"].shape
    owners = batch["places"][..., 0] + torch.arange(rows, device=values.device)[:, None] * sentences
    flat = values.flatten(0, 1)
    pooled = flat.new_zeros(rows * sentences, flat.shape[1])
    return pooled.scatter_reduce(0, owners.view(-1, 1).expand_as(flat), flat, reduce).view(rows, sentences, -1)


class Convolutions(nn.Module):
    """Convolutions of 1 to `widths` words, each max-pooled over its sentence. None crosses a sentence boundary."""

    def __init__(self, inputs: int, settings: ConvolutionSettings) -> None:
        super().__init__()
        self.filters = nn.ModuleList(
            nn.Linear(width * inputs, settings.channels) for width in range(1, settings.widths + 1)
        )
        self.size = settings.widths * settings.channels

    def forward(self, words: Tensor, batch: Batch) -> Tensor:
        """Map word vectors [B, W, inputs] to sentence vectors [B, N, size]."""
        widest, inputs = len(self.filters), words.shape[-1]
        windows = F.pad(words.flatten(1), (0, (widest - 1) * inputs)).unfold(1, widest * inputs, inputs).contiguous()
        responses = [
            layer(windows[..., : layer.in_features]).relu() * (batch["places"][..., 1, None] >= width)
            for width, layer in enumerate(self.filters, 1)
        ]
        pooled = pool_sentences(torch.cat(responses, -1), batch, "amax")
        # The authors' code normalises each width's channels, though the paper does not say so.
        by_width = pooled.view(-1, self.size // widest, 1).float()
        return F.local_response_norm(by_width, size=9, alpha=0.001, beta=0.75).view_as(pooled)


class WordEncoder(nn.Module):
    """Encodes each sentence with convolutions over its word vectors, as [B, N, size]."""

    def __init__(self, vector_size: int, settings: ConvolutionSettings) -> None:
        super().__init__()
        self.convolutions = Convolutions(vector_size, settings)
        self.size = self.convolutions.size

    def forward(self, batch: Batch) -> Tensor:
        return self.convolutions(F.embedding(batch["token"], batch["vectors"]).float(), batch)


class FrozenEncoder(nn.Module):
    """Normalises the precomputed sentence embeddings [B, N, size]."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, batch: Batch) -> Tensor:
        return F.layer_norm(batch["embedding"].float(), [self.size])


class CueWeights(nn.Module):
    """A linear score of each sentence's cues, which starts at zero."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(CUES))

    def forward(self, cues: Tensor) -> Tensor:
        return _CUE_GAIN * (cues.float() @ self.weight)


class Refresh(SentenceRanker):
    """One LSTM encodes the article, and a second one starts from its state and scores each sentence."""

    def __init__(
        self, settings: RankerSettings, sentence_encoder: WordEncoder | FrozenEncoder, extracts: Extracts
    ) -> None:
        super().__init__(extracts, settings.hidden)
        self.settings = settings
        self.sentence_encoder = sentence_encoder
        self.dropout = nn.Dropout(settings.dropout)
        self.document_encoder = MaskedLSTM(sentence_encoder.size, settings.hidden, bidirectional=False)
        self.extractor = MaskedLSTM(sentence_encoder.size, settings.hidden, bidirectional=False)
        # The paper's two-way softmax is the sigmoid of one logit.
        self.output = nn.Linear(settings.hidden, 1)
        self.cues = CueWeights() if settings.cues else None

    @override
    def rank(self, batch: Batch) -> tuple[Tensor, Tensor]:
        sentences, mask = self.dropout(self.sentence_encoder(batch)), batch["sentence_mask"]
        # The article is read backwards, so the padding comes first and the opening sentences are read last.
        _, document = self.document_encoder.run(sentences.flip(1), mask.flip(1))
        states, _ = self.extractor.run(sentences, mask, document)
        # Half precision is too coarse to rank sentences.
        with torch.autocast(states.device.type, enabled=False):
            logits = self.output(states.float())[..., 0]
            if self.cues is not None:
                logits = logits + self.cues(batch["cues"])
        return logits, document[0][0]
