"""bAbI's Lightning module. An answer is an action."""

from torch.nn import functional as F

from rlnlp.core import TablePolicy
from rlnlp.data.corpus import Batch
from rlnlp.tasks.babi.classifier import Classifier
from rlnlp.tasks.babi.vocabulary import UNSEEN_ANSWER
from rlnlp.training.module import Act, PolicyGradientModule


class BabiModule(PolicyGradientModule):
    def act(self, network: Classifier, batch: Batch) -> Act:
        features = network.features(batch)
        logits = network.head(features)
        supervised = F.cross_entropy(logits, batch["answer"], ignore_index=UNSEEN_ANSWER, reduction="none")
        return Act(TablePolicy(logits), supervised, features.detach())
