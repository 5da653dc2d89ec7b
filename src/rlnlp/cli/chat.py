"""A conversation with a dialogue model, one line a turn."""

import sys
from typing import TYPE_CHECKING

from rlnlp.cli.terminal import say, show
from rlnlp.errors import UserError

if TYPE_CHECKING:
    from rlnlp.model import Model


def converse(model: "Model") -> None:
    if model.task.output != "reply":
        raise UserError(f"chat needs a run of task=dialogue, and this one is task={model.plan.task}. Use predict.")
    interactive = sys.stdin.isatty()
    if interactive:
        say("An empty line starts a new conversation. Ctrl-D leaves.")
    turns: list[str] = []
    while True:
        try:
            message = input("> " if interactive else "").strip()
        except EOFError:
            return
        if not message:
            turns = []
            continue
        try:
            (row,) = model.predict([{"turns": [*turns, message]}])
        except UserError as error:
            say(str(error))  # one bad line should not end the conversation
            continue
        show(row["reply"])
        turns = [*turns, message, row["reply"]][-model.task.settings.context_turns :] if row["reply"] else []
