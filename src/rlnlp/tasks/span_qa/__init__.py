"""Answering a question with a span of its context."""

from rlnlp.exports import lazy_exports

_EXPORTS = {
    "SpanQAModule": ".module",
    "SpanQADataModule": ".module",
    "DCN": ".models.dcn",
    "MnemonicReader": ".models.mnemonic",
    "TransformerReader": ".models.transformer",
    "Embedded": ".models.windows",
    "SpanNetwork": ".models.network",
    "Spans": ".spans",
    "TokenInputs": ".models.embedding",
    "WordNetwork": ".models.network",
}

__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)
