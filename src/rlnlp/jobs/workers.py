"""Several processes for one run. Each starts from the run's plan, so none of them replays the command line."""

import os
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.queues import SimpleQueue

import torch
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment
from pytorch_lightning.utilities import rank_zero_only
from torch import distributed, multiprocessing

from rlnlp.errors import Interrupted, UserError
from rlnlp.jobs.loggers.following import RunLoggers
from rlnlp.jobs.progress import saved_position, unfinished_stages
from rlnlp.jobs.session import Session
from rlnlp.jobs.stage import train_stage
from rlnlp.runs.signals import handle_stops, restoring_handlers, stop_at_once
from rlnlp.training.devices import from_each_process, memory_advice


def node_rank() -> int:
    return int(os.environ.get("NODE_RANK") or os.environ.get("SLURM_NODEID") or 0)


def train_in_workers(session: Session, stages: list[str], on_rows: Callable[[], None] = lambda: None) -> None:
    """Start this node's processes and wait for them to train those stages."""
    settings = session.plan.trainer
    # A child takes over its parent's start method, and in a joblib worker that is one it does not know.
    multiprocessing.set_start_method("spawn", force=True)
    errors: SimpleQueue = multiprocessing.SimpleQueue()
    threads = settings.threads or max(1, torch.get_num_threads() // settings.devices)
    arguments = (replace(session), stages, _meeting_place(settings.num_nodes), threads, errors)
    workers = multiprocessing.start_processes(_work, arguments, settings.devices, join=False)
    stops = []

    def pass_on(number: int, _: object) -> None:
        stops.append(number)
        for process in workers.processes:
            if process.is_alive():
                os.kill(process.pid, number)

    try:
        with restoring_handlers():
            handle_stops(pass_on)
            while not workers.join(timeout=2, grace_period=10):
                on_rows()
    except (multiprocessing.ProcessExitedException, multiprocessing.ProcessRaisedException) as failure:
        # The first worker to stop knows why. The others only saw it go.
        if not errors.empty():
            raise errors.get() from None
        if not stops:
            if getattr(failure, "signal_name", None) == "SIGKILL":
                raise UserError(
                    "A training process was killed, which is what the system does when memory runs out. "
                    + memory_advice(settings.accumulate)
                ) from failure
            raise
    finally:
        for process in workers.processes:
            process.kill()
    if stops:
        raise Interrupted(stops[0], session.run.path)


def _meeting_place(nodes: int) -> dict[str, str]:
    if nodes == 1:
        return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(LightningEnvironment().main_port), "NODE_RANK": "0"}
    if "SLURM_JOB_ID" not in os.environ and not {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK"} <= os.environ.keys():
        raise UserError("Outside Slurm, trainer.num_nodes needs MASTER_ADDR, MASTER_PORT and NODE_RANK on each node.")
    cluster = SLURMEnvironment() if "SLURM_JOB_ID" in os.environ else LightningEnvironment()
    return {"MASTER_ADDR": cluster.main_address, "MASTER_PORT": str(cluster.main_port), "NODE_RANK": str(node_rank())}


def _work(
    local_rank: int, session: Session, stages: list[str], place: dict[str, str], threads: int, errors: SimpleQueue
) -> None:
    handle_stops(stop_at_once(session.run.path))
    os.environ.update(place, LOCAL_RANK=str(local_rank))
    torch.set_num_threads(threads)
    settings = session.plan.trainer
    rank = node_rank() * settings.devices + local_rank
    # Loggers are built before the Trainer would set this.
    rank_zero_only.rank = rank  # type: ignore[attr-defined]
    on_gpu = session.device.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(local_rank)
    distributed.init_process_group("nccl" if on_gpu else "gloo", rank=rank, world_size=settings.processes)
    try:
        folders = [session.run]
        distributed.broadcast_object_list(folders)  # each node made up a timestamp of its own
        _train_stages(replace(session, run=folders[0]), stages, rank)
    except (UserError, Interrupted) as error:
        handle_stops(signal.SIG_IGN)  # type: ignore[arg-type]
        errors.put(error)
        sys.exit(1)
    finally:
        distributed.destroy_process_group()


def _train_stages(session: Session, stages: list[str], rank: int) -> None:
    # A worker can outlive a killed parent for a moment, so it holds a lock of its own.
    with session.run.locked(f"worker{rank}"):
        loggers = RunLoggers(session.plan, session.run)
        for stage in stages:
            distributed.barrier()  # the leader has written what the others are about to read
            positions = from_each_process(saved_position(session.plan, session.run), session.plan.trainer.processes)
            if len({(each.stage, each.step, each.finished) for each in positions}) > 1:
                raise UserError(f"The nodes see different checkpoints in {session.run.path}. They must share it.")
            if stage in unfinished_stages(session.plan, session.run):
                train_stage(session, stage, loggers)
