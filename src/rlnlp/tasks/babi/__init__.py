"""Question answering on the bAbI tasks (Weston et al. 2015)."""

from rlnlp.exports import lazy_exports

_EXPORTS = {
    "BabiModule": ".module",
    "BabiDataModule": ".module",
    "Classifier": ".models.classifier",
    "Vocabulary": ".data.vocabulary",
}

__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)
