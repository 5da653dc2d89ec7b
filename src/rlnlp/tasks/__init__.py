"""The tasks, by the names that users type. No task imports another."""

from pkgutil import resolve_name

from rlnlp.errors import UserError
from rlnlp.training.spec import TaskSpec

TASKS = {
    "dcnplus": "rlnlp.tasks.span_qa.spec:DCNPLUS",
    "mnemonic_reader": "rlnlp.tasks.span_qa.spec:MNEMONIC_READER",
    "transformer_qa": "rlnlp.tasks.span_qa.spec:TRANSFORMER_QA",
    "dialogue": "rlnlp.tasks.dialogue.spec:DIALOGUE",
    "babi": "rlnlp.tasks.babi.spec:BABI",
    "refresh": "rlnlp.tasks.summarization.spec:REFRESH",
}


def find_task(name: str) -> TaskSpec:
    if name not in TASKS:
        raise UserError(f"There is no task {name!r}. Choose from: {', '.join(TASKS)}.")
    return resolve_name(TASKS[name])
