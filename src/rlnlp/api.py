"""`rlnlp.train`, which trains from Python. Hydra and torch are imported by the first call, not with this module."""

from typing import TYPE_CHECKING

from rlnlp.errors import UserError

if TYPE_CHECKING:
    from rlnlp.model import Model


def train(*overrides: str) -> "Model":
    """Train one run, and return its model as `rlnlp.load` does. `model.folder.path` is the run folder.

    Each argument is one word of the command line, as in `rlnlp.train("task=babi", "baseline=leave_one_out")`.
    `hydra.run.dir=FOLDER` and `--config-dir=DIR` work too. A mistake raises `rlnlp.UserError`, and so does a sweep.
    Progress goes to standard error. Ctrl-C saves a checkpoint and then raises KeyboardInterrupt.
    """
    for override in overrides:
        if not isinstance(override, str):
            raise UserError(f'rlnlp.train takes strings such as "task=babi", but it was given {override!r:.80}.')
    from rlnlp.cli.launching.from_python import train_and_load

    return train_and_load(list(overrides))
