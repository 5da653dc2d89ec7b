"""The GPU machines lack some libraries, and their Python 3.12 imports a lazy module at once."""

import ast
from pathlib import Path

import rlnlp

SOURCE = Path(rlnlp.__file__).parent
ABSENT = {"hydra", "omegaconf", "wandb", "wandb_workspaces", "rouge_score", "nltk", "pysubs2", "pooch", "sentencex"}


def imported_at_the_top(path):
    for statement in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(statement, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield statement.module.partition(".")[0]


def test_training_and_predicting_import_them_only_where_they_are_used():
    needing = {path.relative_to(SOURCE) for path in SOURCE.rglob("*.py") if ABSENT & set(imported_at_the_top(path))}
    outside_the_command_line = {path.as_posix() for path in needing if path.parts[0] not in ("cli", "config")}
    assert outside_the_command_line == {"analysis/account.py", "analysis/dashboard.py"}
