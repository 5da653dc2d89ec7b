"""bAbI's Lightning module and data module."""

from rlnlp.tasks.base import TaskDataModule
from rlnlp.training.module import PolicyGradientModule


class BabiModule(PolicyGradientModule):
    """Trains a bAbI network. An action is one of the answers, and its reward is `accuracy`."""


class BabiDataModule(TaskDataModule):
    """Stories and their questions, from `data="demo"`, `"babi"` or `"files"`."""

    default_task = "babi"
