"""Which split picks a run's weights. By default it is never the split whose score is reported."""

from collections.abc import Collection


def keeps_best(keep: str, splits: Collection[str]) -> bool:
    """Without a test split the validation score is the reported one, so `auto` then keeps the last weights."""
    return keep == "best" or (keep == "auto" and "test" in splits)


def picking_split(keep: str, patience: int | None, splits: Collection[str]) -> str | None:
    """The split whose score picks the weights, or None. Early stopping also counts as picking them."""
    if not keeps_best(keep, splits) and not patience:
        return None
    return "selection" if "selection" in splits else "validation"
