"""Calls functions with the package of a chosen checkout. Nothing here may import the package at the top."""

import multiprocessing
import os
import sys
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from pkgutil import resolve_name
from typing import Any


class Checkout:
    """One long-lived process, so that the libraries are imported only once. It works in `folder`."""

    def __init__(self, source: Path, folder: Path) -> None:
        self.source, self.folder = source, folder
        folder.mkdir(parents=True, exist_ok=True)
        self.log = folder / "output.log"
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _enter, (source, self.log))

    def call(self, function: str, *arguments: Any) -> Future:
        """Start `module:function`."""
        return self._process.submit(_call, self.source, function, arguments)

    def train(self, name: str, overrides: list[str]) -> Future:
        """Start a run in the folder `name`, with this checkout's own cache."""
        return self.call("outcomes:train", self.folder / name, [*overrides, f"cache_dir='{self.folder / 'cache'}'"])

    def close(self) -> None:
        self._process.shutdown(cancel_futures=True)


def _enter(source: Path, log: Path) -> None:
    sys.path.insert(0, str(source / "src"))
    sys.dont_write_bytecode = True  # the checkout is left as it was
    os.environ["HF_HUB_OFFLINE"] = "1"
    with log.open("a") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    resolve_name("rlnlp.cli.process:tune_process")()


def _call(source: Path, function: str, arguments: tuple) -> Any:
    imported = Path(sys.modules["rlnlp"].__path__[0])
    if not imported.is_relative_to(source):
        raise RuntimeError(f"The package was imported from {imported}, and not from {source}.")
    return resolve_name(function)(*arguments)
