"""Your own reward: python run.py task=dcnplus reward=examples/concise_reward.py:concise_f1"""

from rlnlp.metrics import squad_f1


def concise_f1(predictions: list[str], references: list[list[str]], examples: list[object]) -> list[float]:
    """F1, less a point for each word."""
    return [squad_f1(text, gold) - 0.01 * len(text.split()) for text, gold in zip(predictions, references, strict=True)]
