"""Extractive summarization: choose the sentences of an article that best stand for it."""

from rlnlp.exports import lazy_exports

_EXPORTS = {
    "SummarizationModule": ".module",
    "SummarizationDataModule": ".module",
    "Summarized": ".models.refresh",
}

__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)
