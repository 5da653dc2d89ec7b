"""Parses lists and objects that a CSV cell holds as one string, as JSON, Python or NumPy print them."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any, override

from rlnlp.data.files.records import describe
from rlnlp.errors import UserError

_OPENING = re.compile(r"""\s*(?:array\(|[\[(]\s*(?:["'{]|np\.)|\{\s*["'])""")
# Without a quote this could be an answer, such as "[1, p. 2]", so it is a list only if it reads as one.
_BARE_LIST = re.compile(r"\s*\[.*\]\s*", re.DOTALL)
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[\d.]++|\})(\s+(?=['"{\d-]))?""")
_WRAPPER = re.compile(r"(?:(?:np|numpy)\.)?(?:array|str_|u?int\d+|float\d+)")


def unpacked(value: Any, place: str, key: str) -> Any:
    """The list or object that a string spells. Any other value, and any other string, is returned as it is."""
    if not isinstance(value, str) or not (_OPENING.match(value) or _BARE_LIST.fullmatch(value)):
        return value
    for parse in (json.loads, _python_value):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(value)
    if _OPENING.match(value):
        raise UserError(
            f"{place}: '{key}' is a list or an object stored as one string, which cannot be read: {describe(value)}. "
            "It may have been cut short. Store it as JSON, or save the rows as JSON lines."
        )
    return value


def _python_value(text: str) -> Any:
    # NumPy prints no commas between items, and Python would then join two answers into one.
    separated = _ITEM.sub(lambda match: f"{match[1]}," if match[2] else match[1], text.strip())
    with warnings.catch_warnings(action="ignore"):  # about unknown escapes
        return ast.literal_eval(_WithoutNumPy().visit(ast.parse(separated, mode="eval")))


class _WithoutNumPy(ast.NodeTransformer):
    """Replaces `array([7], dtype=int32)` and `np.int64(7)` by what they hold, and `nan` by None."""

    @override
    def visit_Call(self, node: ast.Call) -> ast.AST:
        return self.visit(node.args[0]) if node.args and _WRAPPER.fullmatch(ast.unparse(node.func)) else node

    @override
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(None) if node.id == "nan" else node
