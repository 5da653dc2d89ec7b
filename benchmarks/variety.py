"""The reward that the package and TRL are both given."""


def varied_words(predictions: list[str], *_: object) -> list[float]:
    return [len(set(words)) / max(1, len(words)) for words in map(str.split, predictions)]
