"""Text from data or from other people's files, made safe to show."""

import re
from collections.abc import Sequence

# Control characters, line separators, bidirectional overrides, lone surrogates, and the two that XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """`text` on one line, with whatever could drive a terminal spelled out, as in `\\x1b` and `\\n`."""
    return _UNPRINTABLE.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def aligned(header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> list[str]:
    """A table's lines for a terminal. `numeric` says which columns are aligned to the right."""
    cells = [[printable(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    forms = [f"{'>' if right else '<'}{width}" for right, width in zip(numeric, widths, strict=True)]
    return ["  ".join(map(format, row, forms)) for row in cells]
