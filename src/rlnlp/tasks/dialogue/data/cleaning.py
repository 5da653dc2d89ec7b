"""Make the corpora's text read as ordinary writing."""

import re

_CURLY_CONTRACTION = re.compile(r"’(?<=[A-Za-z]’)(?=[A-Za-z])")

_PLAIN_QUOTES = str.maketrans("“”", '""')
_APOSTROPHE = re.compile("[’‘′´`]")
_SPACED_CONTRACTION = re.compile(r"(?<=\w)(?: ' ?|' )(s|t|m|d|ll|ve|re)\b(?!')", re.IGNORECASE)
_SPACED_NAME = re.compile(r"\b(o|ma(?= ' am)) ' (?=\w)", re.IGNORECASE)
_QUOTED = re.compile(r'" ?([^"]*?) ?"')
_SINGLE_QUOTED = re.compile(r"(?<!\S)' ([^']+) '(?!\w)")
_PLURAL_POSSESSIVE = re.compile(r"(?<=s) '(?!\w)")
_NEEDLESS_SPACE = re.compile(r" (?=[,;:!?%)]|\.(?!\d))|(?<=[(]) |(?<=[$£¥]) (?=\d)")
_SPACE_IN_FIGURE = re.compile(r"(?<=\d,) (?=000\b)|(?<=\d:) (?=\d\d\b)|(?<=\b[ap]\.) (?=m\.)")
_SPACED_JOINER = re.compile(r"(?<=\w) (/|(?<=\d )-|-(?= \d)) (?=\w)")
# Initials (U.S.A), a.m. and web addresses stay whole.
_MISSING_SPACE = re.compile(
    r"(?:(?<=\w\w[.?!])|(?<=\bI[.?!]))(?<!www\.)(?<!Ph\.)(?!(?:com|net|org|edu|gov|cn)\b)(?=[A-Za-z])"
)

_TOKENISED = re.compile(r" [.,?!](?: |$)| [’'] ")

_MARKUP = re.compile(r'[<\[\]{()":#*♪♫’´`]')
_TAG = re.compile(r"</? ?(?:[ibus]|br|p|a|font|center)(?: [^<>]*)?/?>", re.IGNORECASE)
_DESCRIPTION = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}|^\W?\W?\[[^\[\]]*$|^[^\[\]]*\]$|(?<=[.?!] )\([^()]*\)$")
_LEAD_IN = re.compile(r"(?:[ ♪♫]|[-‐–—](?!\d)|[#*]+ |\([^()]*\):?|[A-Z][A-Z0-9 .]{0,20}: |: )*")
_APOSTROPHE_IN_WORD = re.compile(r"(?:(?<=[A-Za-z])|(?<=[A-Za-z] ))[’´`]")
_DROPPED_G = re.compile(r"(?<=in) '(?!\w)")
_DROPPED_START = re.compile(r"(?<!\S)' (?=(?:em|cause|bout|til|round|tis|\d\d)\b)", re.IGNORECASE)
_LONG_ELLIPSIS = re.compile(r"\.{3}(?: ?\.)+")
_WORD_CHARACTER = re.compile(r"\w")


def collapse(text: str) -> str:
    return " ".join(text.split())


def tidy(text: str) -> str:
    """Normalise spaces and apostrophes in typed text, so that "I’m" and "I'm" are one word."""
    return collapse(_CURLY_CONTRACTION.sub("'", text))


def detokenized(turns: list[str]) -> list[str]:
    """Detokenise a conversation if it looks tokenised. Ordinary writing is left as it is, so "np.array" stays whole."""
    return list(map(rejoin if any(map(_TOKENISED.search, turns)) else tidy, turns))


def rejoin(text: str) -> str:
    """Undo DailyDialog's tokenisation: "Say , Jim . I ’ m fine.Thanks" becomes "Say, Jim. I'm fine. Thanks"."""
    text = _rejoin_quotes(_rejoin_contractions(_APOSTROPHE.sub("'", collapse(text)).translate(_PLAIN_QUOTES)))
    text = _NEEDLESS_SPACE.sub("", _PLURAL_POSSESSIVE.sub("'", text))
    return _SPACE_IN_FIGURE.sub("", _MISSING_SPACE.sub(" ", _SPACED_JOINER.sub(r"\1", text)))


def spoken(line: str) -> str:
    """What is said in a line of subtitles, without tags, sound descriptions, a leading dash or a speaker's name."""
    line = collapse(line)
    if line[:1].isalnum() and not _MARKUP.search(line) and not _is_oddly_spaced(line):  # most lines
        return line
    text = collapse(_DESCRIPTION.sub(" ", without_tags(line)))
    if lead_in := _LEAD_IN.match(text):
        text = text[lead_in.end() :]
    text = text.rstrip(" ♪♫").removesuffix(" #").removesuffix(" *")
    text = _APOSTROPHE_IN_WORD.sub("'", text)
    if "'" in text or '"' in text:
        text = _DROPPED_START.sub("'", _DROPPED_G.sub("'", _rejoin_contractions(text)))
        text = _PLURAL_POSSESSIVE.sub("'", _rejoin_quotes(text))
    if text != line and text.isascii() and not _WORD_CHARACTER.search(text):
        return ""
    return _SPACE_IN_FIGURE.sub("", _LONG_ELLIPSIS.sub("...", text))


def without_tags(text: str) -> str:
    return collapse(_TAG.sub("", text)) if "<" in text else text


def _is_oddly_spaced(line: str) -> bool:
    return " '" in line or "' " in line or "....." in line or "... ." in line or ", 000" in line or ". m." in line


def _rejoin_contractions(text: str) -> str:
    if "'" not in text:
        return text
    # DailyDialog writes "I ’ Ve", while "I ' VE" is shouted.
    text = _SPACED_CONTRACTION.sub(lambda found: "'" + (found[1] if found[1].isupper() else found[1].lower()), text)
    return _SPACED_NAME.sub(r"\1'", text)


def _rejoin_quotes(text: str) -> str:
    if text.count('"') % 2:  # the quotation runs on in another line
        text = text.removeprefix('" ') if text.startswith('" ') else text.removesuffix(' "')
        text = text.replace(', " ', ', "')
    if text.count('"') % 2 == 0:
        text = _QUOTED.sub(r'"\1"', text)
    return _SINGLE_QUOTED.sub(r"'\1'", text)
