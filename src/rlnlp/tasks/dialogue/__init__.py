"""Dialogue generation (Li et al. 2016): supervised training, mutual information, then two-agent simulation."""

from rlnlp.exports import lazy_exports

_EXPORTS = {
    "DialogueModule": ".module",
    "DialogueDataModule": ".module",
    "LanguageModel": "rlnlp.nn.generation.language_model",
    "Text": "rlnlp.nn.generation.text",
}

__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)
