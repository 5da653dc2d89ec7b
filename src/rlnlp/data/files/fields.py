"""Reads a record's values, in the forms in which JSON, spreadsheets and data frames write them."""

import math
from numbers import Integral

from rlnlp.data.files.records import Record, describe, is_valid_unicode
from rlnlp.errors import UserError


def is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))  # data frames write gaps as NaN


def whole_characters(text: str, place: str, noun: str) -> str:
    if not is_valid_unicode(text):
        raise UserError(f"{place}: the {noun} holds half of a character (a lone surrogate, as from a cut emoji).")
    return text


def text_or_number(value: object, place: str, noun: str) -> str:
    if isinstance(value, str):
        return whole_characters(value, place, noun)
    if isinstance(value, float) and math.isfinite(value):
        return str(value).removesuffix(".0")  # data frames turn whole numbers into floats
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    raise UserError(f"{place}: the {noun} must be text or a number, but is {describe(value)}.")


def optional_name(record: Record, key: str) -> str:
    """Return a field such as an id as text, or an empty string if the record has none."""
    value = record.fields.get(key)
    return "" if is_missing(value) else text_or_number(value, record.place, key)
