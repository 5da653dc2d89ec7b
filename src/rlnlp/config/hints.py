"""What the user may have meant by a name that does not exist."""

from collections.abc import Iterable
from difflib import get_close_matches


def did_you_mean(name: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence that suggests known names, or "". A dotted key also matches its last word or initials, as in `lr`."""
    known, word = list(known), name.rpartition(".")[2].lower().replace("-", "_")
    words = {key: key.rpartition(".")[2] for key in known}
    initials = {key: "".join(part[:1] for part in last.split("_")) for key, last in words.items() if "_" in last}
    alike = get_close_matches(word, set(words.values()), 1, 0.75)
    found = (
        [key for key in known if word in (words[key], initials.get(key))]
        or get_close_matches(name, known, 1, 0.85)
        or [key for key in known if words[key] in alike]
    )
    return f" Did you mean {' or '.join(prefix + key for key in found[:4])}?" if found else ""
