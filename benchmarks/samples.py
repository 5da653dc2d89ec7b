"""Input files of any size, from the tasks' generated demo data."""

import json
from pathlib import Path

from rlnlp.config.composing import plans_for
from rlnlp.config.registry import find_task
from rlnlp.tasks.dialogue.data.demo import demo_exchanges

# A file's names for the fields of an example that `predict` needs.
_FIELDS = {"context": "context", "question": "question", "story": "story", "turns": "turns", "sentences": "article"}


def write_inputs(task: str, count: int, path: Path) -> None:
    (plan,) = plans_for([f"task={task}"])
    with path.open("w") as file:
        for example in find_task(task).task(plan.model, Path()).demo(count, seed=3):
            row = {key: getattr(example, name) for name, key in _FIELDS.items() if hasattr(example, name)}
            print(json.dumps(row), file=file)


def write_turns(path: Path) -> None:
    """One to a line, as subtitles are."""
    path.write_text("".join(f"{exchange.reply}\n" for exchange in demo_exchanges(20_000, seed=3)))
