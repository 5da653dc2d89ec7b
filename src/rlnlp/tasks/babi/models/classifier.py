"""The base class of the bAbI networks."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from rlnlp.data.corpus import Batch


class Classifier(nn.Module, ABC):
    """Encodes a story and its question as one vector, from which a linear layer scores every answer."""

    def __init__(self, feature_size: int, answers: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.feature_size = feature_size
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(feature_size, answers))

    @abstractmethod
    def features(self, batch: Batch) -> Tensor:
        """Return one vector for each question, [B, feature_size]."""

    def forward(self, batch: Batch) -> Tensor:
        """Return the logits [B, answers]."""
        return self.head(self.features(batch))
