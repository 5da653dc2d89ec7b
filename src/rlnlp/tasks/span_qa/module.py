"""Span QA's Lightning module."""

from rlnlp.data.corpus import Batch
from rlnlp.tasks.span_qa.dcn import DCN
from rlnlp.training.module import Act, PolicyGradientModule


class SpanQAModule(PolicyGradientModule):
    def act(self, network: DCN, batch: Batch) -> Act:
        trajectory = network(batch)
        # The encoding is zero at padding, so this is the mean over real tokens.
        features = trajectory.encoded.detach().sum(1) / batch["context_mask"].sum(1, keepdim=True)
        return Act(trajectory, trajectory.cross_entropy(batch["gold"]), features)
