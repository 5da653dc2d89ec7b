"""Checks on what a user's code returns. A tensor of the wrong shape would often broadcast to a wrong gradient."""

from torch import Tensor

from rlnlp.errors import UserError


class ShapeError(UserError, ValueError):
    """A reward or a baseline returned something other than a tensor of the shape that was asked for."""


def check_shape(value: object, source: str, axes: str, *allowed: tuple[int, ...]) -> None:
    """`source` names what returned the value, and `axes` says in words what the shapes mean."""
    found = tuple(value.shape) if isinstance(value, Tensor) else f"a {type(value).__name__}"
    if found not in allowed:
        wanted = " or ".join(map(str, dict.fromkeys(allowed)))
        raise ShapeError(f"{source} must return shape {wanted}, not {found}: a tensor of [{axes}].")
