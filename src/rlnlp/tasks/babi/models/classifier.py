"""What the bAbI networks have in common."""

from torch import Tensor, nn

from rlnlp.data.corpus import Batch


class Classifier(nn.Module):
    """Sums up a story and its question in one vector, and scores every answer from that."""

    def __init__(self, feature_size: int, answers: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.feature_size = feature_size
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(feature_size, answers))

    def features(self, batch: Batch) -> Tensor:
        """[B, feature_size]"""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        """Logits [B, answers]"""
        return self.head(self.features(batch))
