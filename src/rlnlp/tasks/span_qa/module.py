"""Span QA's Lightning module and data module."""

from rlnlp.tasks.base import TaskDataModule
from rlnlp.training.module import PolicyGradientModule


class SpanQAModule(PolicyGradientModule):
    """Trains a reader. An action is a span of the context, and its reward is `f1` or `exact_match`."""


class SpanQADataModule(TaskDataModule):
    """Questions for the task `dcnplus`, which is the default, or for `mnemonic_reader` or `transformer_qa`."""

    default_task = "dcnplus"
