"""The built-in tasks, one folder for each family. No task imports another."""

from rlnlp.config.registry import TASKS

__all__ = ["TASKS"]
