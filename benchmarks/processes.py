"""Every measurement gets a process of its own, so that none inherits another's memory, caches or settings.

A child's peak memory starts from its parent's, so whatever calls these must not have imported torch.
"""

import faulthandler
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from table import Measurement

from rlnlp.errors import UserError

PROGRAM = [sys.executable, str(Path(__file__).parents[1] / "run.py")]
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def isolated(function: str, *arguments: Any, log: Path = Path(os.devnull), seconds: float | None = None) -> Any:
    """Call `module:function` in a new process, which adds its output to `log` and is ended after `seconds`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["rlnlp.jobs.job"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_call, function, arguments, log, seconds).result()


def _call(function: str, arguments: tuple, log: Path, seconds: float | None) -> Any:
    with log.open("a") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    if seconds:
        faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        return resolve_name(function)(*arguments)
    except Exception:
        traceback.print_exc()
        raise


def time_command(*arguments: object, rounds: int = 1, status: int = 0, until: str | None = None) -> Measurement:
    """From typing the command to its end, or to the moment when it shows the text `until`."""
    seconds, peak = [], 0
    for _ in range(rounds):
        with tempfile.TemporaryFile() as output:
            started = time.perf_counter()
            with subprocess.Popen([*PROGRAM, *map(str, arguments)], stdout=output, stderr=subprocess.PIPE) as process:
                shown, reached = _watch(process, until)
                _, ending, usage = os.wait4(process.pid, 0)
                seconds.append((reached or time.perf_counter()) - started)
                process.returncode = os.waitstatus_to_exitcode(ending)
        if not reached and (until or process.returncode != status):
            raise UserError(shown.strip().rpartition("Error: ")[2] or f"exit status {process.returncode}")
        peak = max(peak, usage.ru_maxrss * RSS_UNIT)
    return Measurement(seconds, peak)


def _watch(process: subprocess.Popen, until: str | None) -> tuple[str, float | None]:
    """Its standard error, and when that showed `until`, whereupon the process is ended."""
    assert process.stderr
    shown = ""
    while block := os.read(process.stderr.fileno(), 2**16):
        shown += block.decode(errors="replace")
        if until and until in shown:
            reached = time.perf_counter()
            os.kill(process.pid, signal.SIGKILL)  # `process.kill` might reap it, and its usage with it
            return shown, reached
    return shown, None


def attempt(measure: Callable[..., Measurement], *arguments: Any, **options: Any) -> Measurement | str:
    """A peer that is not installed, or a file that cannot be had, costs its own row and not the table."""
    try:
        return measure(*arguments, **options)
    except ModuleNotFoundError as error:
        return f"{error.name} is not installed: pip install -e '.[peers]'"
    except UserError as error:
        return str(error).partition("\n")[0]
