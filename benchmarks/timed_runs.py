"""The command lines whose training rate compare.py reads from the run's own metrics."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cases import FAMILIES
from workloads import WORKLOADS

_TIMED_ROWS = 4
_LITTLE_ELSE = "data.train_examples=2000 data.validation_examples=4 trainer.validate_every=1e6"
_LITTLE_SIMULATION = "model.openings=2 model.side_by_side=false"

# The demos' sizes, whose short steps show any time that is spent between steps.
# Each has its task, its timed stage, further overrides, and the steps per logged row on a CPU and on a GPU.
_SMALL = [
    ("babi", "main", "", 20, 200),
    ("babi", "main", "baseline=leave_one_out trainer.batch_size=4", 50, 200),
    ("dcnplus", "main", "", 3, 25),
    ("mnemonic_reader", "main", "", 2, 25),
    ("transformer_qa", "main", "model.encoder={bert} trainer.batch_size=8", 4, 25),
    ("refresh", "main", "", 10, 50),
    ("dialogue", "forward", "", 10, 50),
    ("dialogue", "simulation", "model.last_turns=2", 2, 15),
]


class TimedRun(NamedTuple):
    name: str
    stage: str
    overrides: list[str]
    warm_up_rows: int  # the first logged rows, which include compiling and recording graphs


def timed_runs(stand_ins: dict[str, Path], on_gpu: bool, paper: bool) -> Iterator[TimedRun]:
    for task, stage, variant, cpu_steps, gpu_steps in _SMALL:
        overrides = [f"task={task}", *(word.format(**stand_ins) for word in variant.split())]
        name = f"{task} {variant}".strip().replace("{", "").replace("}", "")
        yield _timed(f"{name}: rate of {stage}", task, stage, overrides, gpu_steps if on_gpu else cpu_steps, on_gpu)
    for task, workload in WORKLOADS.items() if paper else ():
        size = workload.on_gpu if on_gpu else workload.on_cpu
        overrides = workload.on_demo_data(task, size.batch, stand_ins)
        name = f"{task} size=paper: rate of {workload.stage} at batch {size.batch}"
        yield _timed(name, task, workload.stage, overrides, size.steps, on_gpu)


def _timed(name: str, task: str, stage: str, overrides: list[str], steps_per_row: int, on_gpu: bool) -> TimedRun:
    """Every other stage takes one step, and evaluation is kept short."""
    warm_up_rows = 2 if on_gpu else 1
    steps = dict.fromkeys(FAMILIES[task].stages, 1) | {stage: steps_per_row * (warm_up_rows + _TIMED_ROWS)}
    lengths = [f"stages.{each}.steps={count}" for each, count in steps.items()]
    brief = f"{_LITTLE_ELSE} {_LITTLE_SIMULATION if task == 'dialogue' else ''}".split()
    return TimedRun(name, stage, [*overrides, *lengths, *brief, f"log_every={steps_per_row}"], warm_up_rows)
