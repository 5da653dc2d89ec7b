"""Writes docs/api.md from the signatures and docstrings of the names in each public package's `__all__`.

Run it as a script to rewrite the page. Signatures are copied from the source text, so the page is the same on every
version of Python.
"""

import ast
import inspect
import re
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from textwrap import dedent, indent
from typing import NamedTuple, TypeAliasType

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src"
PAGE = ROOT / "docs" / "api.md"
INTRODUCTION = """# API reference

This page lists the public names of each package, with their signatures and docstrings. A class shows the attributes and
methods that it defines itself, and not those that it inherits. If you are new here, start with the
[tutorial](tutorial.md).

The page is generated from the source. After you change a docstring or a signature, update it with this command:

    python tests/api_reference.py"""
# From `def` to the colon that ends the signature, which may be several lines further down.
SIGNATURE = re.compile(r"def .*?\)(?: -> .*?)?:(?=\n| \.\.\.|  #)", re.DOTALL)
INDENT = "    "
SPECIAL_METHODS = ("__init__", "__call__")
SHOWN_DECORATORS = ("abstractmethod", "cached_property", "classmethod", "dataclass", "property", "staticmethod")


class Definition(NamedTuple):
    path: Path
    node: ast.AST  # the statement that defines the name, or the whole file if the name is a module
    docstring: str | None


def packages():
    """The packages that the page covers. One without an `__all__` has no public names."""
    families = sorted(path.parent.name for path in SOURCE.glob("rlnlp/tasks/*/__init__.py"))
    names = ["rlnlp", "rlnlp.core", "rlnlp.metrics", "rlnlp.training", "rlnlp.tasks"]
    names += [f"rlnlp.tasks.{family}" for family in families]
    return [name for name in names if public_names(name)]


def public_names(package):
    return getattr(import_module(package), "__all__", [])


def definition_of(package, name):
    value = getattr(import_module(package), name)
    if inspect.ismodule(value):
        path = _file_of(value.__name__)
        return Definition(path, _parse(path), ast.get_docstring(_parse(path)))
    knows_its_module = inspect.isclass(value) or inspect.isfunction(value) or isinstance(value, TypeAliasType)
    return _find_definition(value.__module__ if knows_its_module else package, name)


def names_without_a_docstring():
    return [
        f"{package}.{name}"
        for package in packages()
        for name in public_names(package)
        if not definition_of(package, name).docstring
    ]


def current_page():
    paragraphs = [INTRODUCTION, "\n".join(f"- {_link(package)}" for package in packages())]
    first_names = {}  # a definition that several packages export is described once
    for package in packages():
        paragraphs += [f"## `{package}`", ast.get_docstring(_parse(_file_of(package)))]
        for name in public_names(package):
            definition, full_name = definition_of(package, name), f"{package}.{name}"
            if full_name in packages():
                continue  # it has a section of its own
            paragraphs.append(f"### `{full_name}`")
            first_name = first_names.setdefault(definition, full_name)
            paragraphs += _describe(definition) if first_name == full_name else [f"See {_link(first_name)}."]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _find_definition(module, name):
    """Look in the module's source, and follow its imports if the name comes from elsewhere."""
    path = _file_of(module)
    statements = _parse(path).body
    for node, following in zip(statements, [*statements[1:], None], strict=True):
        if _name_defined_by(node) == name:
            return Definition(path, node, _docstring(node, following))
    for node in ast.walk(_parse(path)):
        if isinstance(node, ast.ImportFrom) and name in [alias.name for alias in node.names]:
            return _find_definition(node.module, name)
    raise LookupError(f"{path} neither defines {name} nor imports it.")


def _describe(definition):
    path, node, docstring = definition
    lines = path.read_text(encoding="utf-8").splitlines()
    if isinstance(node, ast.ClassDef):
        code = _class_outline(node, lines)
    elif isinstance(node, ast.FunctionDef):
        code = _signature(node, lines) + " ..."
    elif isinstance(node, ast.TypeAlias):
        code = _source(node, lines)
    else:
        code = None  # the value of a constant, such as the version, would only make the page go stale
    file = path.relative_to(ROOT).as_posix()
    return [docstring, code and f"```python\n{code}\n```", f"Defined in [`{file}`](../{file})."]


def _class_outline(node, lines):
    """The class with its public attributes and methods, but without the methods' bodies."""
    bases = ", ".join(map(ast.unparse, node.bases))
    header = f"{_decorators(node)}class {node.name}" + (f"({bases}):" if bases else ":")
    members = [member for member in node.body if _is_public(_name_defined_by(member))]
    attributes = [_attribute(member, lines) for member in members if not isinstance(member, ast.FunctionDef)]
    methods = [_method_outline(member, lines) for member in members if isinstance(member, ast.FunctionDef)]
    body = "\n\n".join(filter(None, ["\n".join(attributes), *methods]))
    return f"{header}\n{indent(body, INDENT)}" if body else f"{header} ..."


def _attribute(node, lines):
    """Its source, with the comments above it and beside it."""
    start = node.lineno - 1
    while lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return dedent("\n".join(lines[start : node.end_lineno]))


def _method_outline(node, lines):
    if ast.get_docstring(node):
        return f"{_signature(node, lines)}\n{indent(_source(node.body[0], lines), INDENT)}"
    return f"{_signature(node, lines)} ..."


def _signature(node, lines):
    return _decorators(node) + SIGNATURE.search(_source(node, lines) + "\n")[0]


def _decorators(node):
    written = map(ast.unparse, node.decorator_list)
    return "".join(f"@{text}\n" for text in written if text.startswith(SHOWN_DECORATORS))


def _docstring(node, following):
    """A constant or a type alias is documented by a string on the line after it."""
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        return ast.get_docstring(node)
    if isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant):
        return inspect.cleandoc(following.value.value)
    return None


def _name_defined_by(node):
    match node:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name) | ast.TypeAlias(name=ast.Name(id=name)):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return None


def _is_public(name):
    return name is not None and (not name.startswith("_") or name in SPECIAL_METHODS)


def _source(node, lines):
    return dedent("\n".join(lines[node.lineno - 1 : node.end_lineno]))


def _link(name):
    return f"[`{name}`](#{name.replace('.', '').lower()})"


def _file_of(module):
    path = SOURCE.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def _parse(path):
    return ast.parse(path.read_text(encoding="utf-8"))


if __name__ == "__main__":
    sys.path.insert(0, str(SOURCE))  # describe this checkout, whichever copy is installed
    PAGE.write_text(current_page(), encoding="utf-8")
