"""How to read and print the scores in result.json."""

# The built-in tasks' other scores are percentages.
_READINGS = {
    "turns": "a count",
    "length": "words",
    "tokens": "a count",
    "kl": "nats",
    "distinct_1": "0 to 1",
    "distinct_2": "0 to 1",
    "perplexity": "lower is better",
    "backward_perplexity": "lower is better",
    "fluency": "loss in nats per token",
    "relevance": "gain in nats per token",
}


def decimals(*scores: float) -> int:
    return 2 if any(abs(score) >= 1 for score in scores) or not any(scores) else 4


def score_text(score: float) -> str:
    return f"{score:.{decimals(score)}f}"


def with_reading(name: str) -> str:
    """A score's name, such as `val/perplexity`, and how to read it if it is not a percentage."""
    is_reward = name.split("/")[:2] in (["val", "reward"], ["test", "reward"])
    reading = "its own scale" if is_reward else _READINGS.get(name.rpartition("/")[2])
    return f"{name} ({reading})" if reading else name
