"""What a reader must know beside a run's scores."""

from collections.abc import Mapping
from typing import Any


def caveats(result: Mapping[str, Any]) -> list[str]:
    return []
