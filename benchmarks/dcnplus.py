"""DCN+ training speed: the package's default path beside a plain PyTorch loop, on one machine in one run.

python benchmarks/dcnplus.py data=squad [data.train=FILE data.validation=FILE trainer.batch_size=N]
"""

import argparse
import statistics
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import torch
from plain_dcnplus import Item, PlainDCN, batches, items_of

from rlnlp.cli.composing import plans_for
from rlnlp.data.cache import link_tree
from rlnlp.runs.folder import RunFolder
from rlnlp.tasks import find_task
from rlnlp.training.prepare import prepare
from rlnlp.training.schedule import Schedule
from rlnlp.training.session import Session
from rlnlp.training.stage import train_stage

ROUNDS = 3  # timed, after one more that warms up


class Timing(NamedTuple):
    rates: list[float]  # examples per second, in each timed round
    warm_up: float  # seconds that the first round took beyond the others: compiling and capturing
    parameters: int


class EnoughError(Exception):
    pass


def timing(seconds: list[float], examples: int, parameters: int) -> Timing:
    return Timing([examples / s for s in seconds[1:]], max(0, seconds[0] - statistics.mean(seconds[1:])), parameters)


def time_package(session: Session) -> Timing:
    """Through Lightning, with logging and the weight average, as a user's run goes."""
    clock = [time.perf_counter()]

    def on_rows() -> None:
        clock.append(time.perf_counter())
        if len(clock) == ROUNDS + 2:
            raise EnoughError

    with suppress(EnoughError):
        train_stage(session, "main", on_rows)
    parameters = sum(p.numel() for p in session.network.parameters() if p.requires_grad)
    examples = session.plan.runtime.log_every * session.plan.trainer.batch_size
    return timing([b - a for a, b in zip(clock, clock[1:], strict=False)], examples, parameters)  # noqa: RUF007


def time_plain(session: Session, items: list[Item], steps: int, switches: bool, autocast: bool) -> Timing:
    device, batch_size = session.device, session.plan.trainer.batch_size
    torch.set_float32_matmul_precision("high" if switches and device.type == "cuda" else "highest")
    model = PlainDCN(session.task.settings, session.corpus("train").tables["vectors"]).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    # Sorted by length, it gets the very batches that the package does.
    schedule = Schedule(session.plan, "main", session.corpus("train"), torch.device("cpu"), rank=0)
    bucketed = ([items[row] for row in schedule.work(step).parts[0, 0].tolist()] for step in count())
    stream, seconds = bucketed if switches else batches(items, batch_size), []
    for _ in range(ROUNDS + 1):
        started = time.perf_counter()
        for _ in range(steps):
            with torch.autocast(device.type, torch.bfloat16, enabled=autocast):
                loss = model(next(stream))
            optimizer.zero_grad()
            loss.backward()
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            optimizer.step()
        norm.item()  # waits for the device
        seconds.append(time.perf_counter() - started)
    parameters = sum(p.numel() for p in model.parameters() if p.requires_grad) - len(model.log_variances)
    return timing(seconds, steps * batch_size, parameters)


def compare(session: Session, plain_steps: int) -> None:
    on_gpu = session.device.type == "cuda"
    sorted_steps = plain_steps if on_gpu else session.plan.runtime.log_every
    items = items_of(session.corpus("train"), session.examples("train"))
    contenders = {
        "plain loop": lambda: time_plain(session, items, plain_steps, False, False),
        "rlnlp": lambda: time_package(session),
        "plain, length-sorted" + ", TF32" * on_gpu: lambda: time_plain(session, items, sorted_steps, True, False),
        "plain, length-sorted, autocast": lambda: time_plain(session, items, sorted_steps, True, True),
    }
    print(torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads", torch.__version__)
    print("| Loop | Examples/s | Range | Over plain | Warm-up, s | Peak GPU GiB | Parameters |\n" + "|---" * 7 + "|")
    plain = None
    for name, measure in contenders.items():
        if on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        rates, warm_up, parameters = measure()
        rate = statistics.harmonic_mean(rates)
        plain = plain or rate
        memory = f"{torch.cuda.max_memory_allocated() / 2**30:.1f}" if on_gpu else ""
        cells = f"{rate:,.1f} | {min(rates):,.1f} to {max(rates):,.1f} | {rate / plain:.1f}x | {warm_up:.0f} | {memory}"
        print(f"| {name} | {cells} | {parameters:,} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--steps", type=int, default=300 if torch.cuda.is_available() else 5, help="per round")
    parser.add_argument("--plain-steps", type=int, default=15 if torch.cuda.is_available() else 2, help="per round")
    options = parser.parse_args()
    if others := [text for text in options.overrides if not text.startswith(("data", "trainer.", "cache_dir="))]:
        parser.error(f"the plain loop is the paper's model and method, so {others[0]} would compare unlike things")
    fixed = ["task=dcnplus", "size=paper", "trainer.validate_every=1000", f"stages.main.steps={100 * options.steps}"]
    (plan,) = plans_for([*fixed, f"log_every={options.steps}", "checkpoint_minutes=1000", *options.overrides])
    spec = find_task(plan.task)
    with tempfile.TemporaryDirectory() as folder:
        session = Session(plan, spec, RunFolder(Path(folder)), prepare(plan, spec))
        link_tree(session.prepared.assets, session.run.model)
        compare(session, options.plain_steps)


if __name__ == "__main__":
    main()
