"""Extractive summarization: choose the sentences that best summarize an article."""

from rlnlp.exports import lazy_exports

_EXPORTS = {
    "SummarizationModule": ".module",
    "SummarizationDataModule": ".module",
    "Extracts": ".models.network",
    "SentenceRanker": ".models.network",
    "Summarized": ".models.network",
    "Summarizer": ".models.network",
}

__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)
