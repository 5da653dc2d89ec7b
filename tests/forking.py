"""Processes that start as copies of this one, and so save the ten seconds of importing torch and Lightning.

A test that is about start-up or exit needs a new interpreter instead: see `running.command`.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch

from rlnlp.cli import main

# A process that has used CUDA cannot fork, so on such a machine the processes start afresh.
START_METHOD = "spawn" if torch.cuda.is_available() else "fork"


def fork_workers(monkeypatch):
    """Have the workers of a distributed run forked."""
    start = partial(torch.multiprocessing.start_processes, start_method=START_METHOD)
    monkeypatch.setattr(torch.multiprocessing, "start_processes", start)
    warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)


def fork_joblib_workers(monkeypatch):
    """Use it with `forked_command`, or joblib would keep these workers for later tests."""
    monkeypatch.setattr("joblib.externals.loky.backend.context._DEFAULT_START_METHOD", START_METHOD)


@contextmanager
def forked(*arguments, **environment):
    """Start the program in a process of its own. Yields a function that waits for it and returns how it ended."""
    with tempfile.NamedTemporaryFile("r") as stdout, tempfile.NamedTemporaryFile("r") as stderr:
        inputs = (list(map(str, arguments)), environment, Path(stdout.name), Path(stderr.name))
        process = multiprocessing.get_context(START_METHOD).Process(target=_run, args=inputs)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            process.start()

        def wait(timeout=None):
            process.join(timeout)
            return subprocess.CompletedProcess(arguments, process.exitcode, stdout.read(), stderr.read())

        try:
            yield wait
        finally:
            process.kill()
            process.join()


def forked_command(*arguments):
    with forked(*arguments) as wait:
        return wait()


def _run(arguments, environment, stdout, stderr):
    os.environ.update(environment)
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    with stdout.open("a", buffering=1) as sys.stdout, stderr.open("a", buffering=1) as sys.stderr:
        os.dup2(sys.stdout.fileno(), 1)
        os.dup2(sys.stderr.fileno(), 2)
        sys.exit(main(arguments))
