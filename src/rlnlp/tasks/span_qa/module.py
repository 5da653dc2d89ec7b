"""Span QA's Lightning modules."""

from rlnlp.data.corpus import Batch
from rlnlp.tasks.span_qa.dcn import DCN
from rlnlp.tasks.span_qa.network import SpanNetwork
from rlnlp.training.module import Act, PolicyGradientModule


class SpanQAModule(PolicyGradientModule):
    """For DCN, whose action is a whole run of its decoder."""

    def act(self, network: DCN, batch: Batch) -> Act:
        trajectory = network(batch)
        return Act(trajectory, trajectory.cross_entropy(batch["gold"]), trajectory.features())


class OnePassModule(PolicyGradientModule):
    """For the readers that score every span at once. The action is one of the valid spans."""

    def act(self, network: SpanNetwork, batch: Batch) -> Act:
        log_probs, features = network.point(batch)
        return Act(network.table(log_probs), -log_probs.gather(1, batch["gold"][:, None]).sum((1, 2)), features)
