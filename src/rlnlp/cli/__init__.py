"""The command line: arguments and config in, text out. Nothing slow is imported until a command needs it."""

__lazy_modules__ = ["rlnlp.cli.summary", "rlnlp.cli.usage"]

import sys
from collections.abc import Sequence

from rlnlp.cli.commands import COMMANDS
from rlnlp.cli.process import tune_process
from rlnlp.cli.summary import resume_command
from rlnlp.cli.terminal import say
from rlnlp.cli.usage import usage
from rlnlp.errors import Interrupted, UserError


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if _asks_for_usage(arguments):
            print(usage())
            return 0 if arguments else 2
        tune_process()
        if arguments[0] in COMMANDS:
            return COMMANDS[arguments[0]](arguments[1:])
        if arguments[0].isalpha():
            raise UserError(f"There is no command {arguments[0]!r}. Give task=NAME, or one of: {', '.join(COMMANDS)}.")
        from rlnlp.cli.launch import launch

        return launch(arguments)
    except UserError as error:
        say(f"Error: {error}")
        return 1
    except Interrupted as stop:
        say(f"Stopped. Continue with:\n  {resume_command(stop.folder)}")
        return 128 + stop.signal
    except KeyboardInterrupt:
        say("Stopped.")
        return 130


def _asks_for_usage(arguments: list[str]) -> bool:
    if not arguments or arguments[0] == "help":
        return True
    has_own_help = arguments[0] in COMMANDS and arguments[0] != "prepare"
    return not has_own_help and not {"-h", "--help"}.isdisjoint(arguments)
