"""Text from data or from other people's files, made safe to show."""

import re

# Control characters, line separators, bidirectional overrides, lone surrogates, and the two that XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """`text` on one line, with whatever could drive a terminal spelled out, as in `\\x1b` and `\\n`."""
    return _UNPRINTABLE.sub(lambda match: match.group().encode("unicode_escape").decode(), text)
