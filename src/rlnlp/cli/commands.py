"""The commands other than training. Each takes its arguments and config directories, and returns the exit code."""

__lazy_modules__ = [
    "rlnlp.cli.summary",
    "rlnlp.config.registry",
    "rlnlp.training.preparing.prepare",
    "rlnlp.jobs.preparing",
]

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import rlnlp
from rlnlp.cli.arguments import read_arguments
from rlnlp.cli.chat import converse
from rlnlp.cli.summary import show_report
from rlnlp.cli.terminal import program, say, show, show_json, typed
from rlnlp.config.registry import find_task
from rlnlp.errors import UserError
from rlnlp.jobs.preparing import prepare as prepare_data
from rlnlp.jobs.preparing import prepare_targets
from rlnlp.runs.caveats import caveats
from rlnlp.runs.folder import RunFolder
from rlnlp.training.preparing.prepare import Prepared

if TYPE_CHECKING:
    from rlnlp.model import Model


def predict(arguments: list[str], config_dirs: list[Path]) -> int:
    options = _run_and_file("predict", arguments)
    for row in _load(options, config_dirs).stream(options.file):
        show_json(row)
    return 0


def evaluate(arguments: list[str], config_dirs: list[Path]) -> int:
    options = _run_and_file("evaluate", arguments)
    show_json(_load(options, config_dirs).evaluate(options.file))
    return 0


def chat(arguments: list[str], config_dirs: list[Path]) -> int:
    options = _run_and_file("chat", arguments, file=False)
    converse(_load(options, config_dirs))
    return 0


def export(arguments: list[str], config_dirs: list[Path]) -> int:
    parser = _parser("export")
    parser.add_argument("run", type=_not_empty, help="a run folder")
    parser.add_argument("folder", type=_path, help="a new or empty folder")
    parser.add_argument("settings", nargs="*", type=_setting, help="task=FILE.py:NAME or model=FILE.py:NAME")
    parser.set_defaults(accelerator="cpu")
    options = parser.parse_args(arguments)
    _load(options, config_dirs).export(options.folder)
    show(f"Exported to {typed(options.folder)}")
    return 0


def prepare(arguments: list[str], config_dirs: list[Path]) -> int:
    from rlnlp.config.composing import plans_for

    given = read_arguments(arguments, config_dirs)
    if given.only_shows:
        raise UserError("prepare always prepares data. To see the settings, leave out the word prepare.")
    plans = plans_for(given.overrides, with_recorded=True, config_dirs=config_dirs, config_name=given.config_name)
    notes: dict[Prepared, list[str]] = {}
    for plan in plans:
        spec = find_task(plan.task)
        prepared = prepare_data(plan, spec)
        source = RunFolder.open(plan.init_from) if plan.init_from else None
        summary = prepared.summary()
        overlap = prepared.overlap_with(prepared.trained_inputs(source, trains=not plan.only_scores))
        notes.setdefault(prepared, []).extend(summary["notes"] + caveats(summary | {"overlap": overlap}))
        prepare_targets(plan, spec, prepared)
    for prepared, own_notes in notes.items():
        for note in dict.fromkeys(own_notes):
            say(f"Note: {note}")
        counts = ", ".join(f"{count:,} {split}" for split, count in prepared.summary()["examples"].items())
        show(f"Prepared {counts} examples in {typed(prepared.path)}")
    return 0


def check(arguments: list[str], config_dirs: list[Path]) -> int:
    from rlnlp.cli.check import check_methods

    return check_methods(arguments, config_dirs)


def resume(arguments: list[str], config_dirs: list[Path]) -> int:
    parser = _parser("resume")
    parser.add_argument("folder", type=_path, help="a run folder or a sweep folder")
    parser.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="FILE.py:NAME",
        help="code that the folder names and that may run",
    )
    options = parser.parse_args(arguments)
    from rlnlp.cli.launching.resuming import resume as resume_folder

    return resume_folder(options.folder.absolute(), options.trust, config_dirs)


def report(arguments: list[str], config_dirs: list[Path]) -> int:
    parser = _parser("report")
    parser.add_argument("folders", type=_path, nargs="+", help="sweep folders or run folders")
    parser.add_argument("--reference", metavar="KEY=VALUE", help="the setting that the others are compared with")
    parser.add_argument("--metric", help="for example val/exact_match; by default the task's headline score")
    parser.add_argument("--output", type=_path, help="by default the first folder")
    options = parser.parse_args(arguments)
    show_report(options.folders, options.output or options.folders[0], options.reference, options.metric)
    return 0


def dashboard(arguments: list[str], config_dirs: list[Path]) -> int:
    parser = _parser("dashboard")
    parser.add_argument("sweep", type=_path)
    sweep = parser.parse_args(arguments).sweep
    from rlnlp.analysis.dashboard import save_dashboard

    show(save_dashboard(sweep))
    return 0


def rate(arguments: list[str], config_dirs: list[Path]) -> int:
    parser = _parser("rate")
    parser.usage = "%(prog)s RUN_A RUN_B SHEET.csv [options]\n       %(prog)s --score SHEET.csv... [--key FILE]"
    parser.add_argument(
        "paths", type=_path, nargs="+", help="two dialogue runs and a new sheet, or the sheets to score"
    )
    parser.add_argument("--pairs", type=int, metavar="N", help="the most pairs to write; by default 100")
    parser.add_argument("--seed", type=int, metavar="N", help="decides the pairs, their order and sides; by default 0")
    parser.add_argument("--separator", choices=(",", ";"), metavar="MARK", help="; where Excel has decimal commas")
    parser.add_argument("--score", action="store_true", help="read the answers, from one sheet for each rater")
    parser.add_argument("--key", type=_path, metavar="FILE", help="the sheets' key, if it is not beside them")
    options = parser.parse_intermixed_args(arguments)
    for_writing = {name: value for name in ("pairs", "seed", "separator") if (value := vars(options)[name]) is not None}
    if options.score and for_writing:
        parser.error("--pairs, --seed and --separator are for writing a sheet, and do not go with --score")
    if not options.score and (options.key or len(options.paths) != 3):
        parser.error("give two runs and a new sheet, or --score and the sheets that raters filled in")
    from rlnlp.cli.rate import make_sheet, score_sheets

    if options.score:
        score_sheets(options.paths, options.key)
    else:
        make_sheet(*options.paths, **for_writing)
    return 0


def _load(options: argparse.Namespace, config_dirs: list[Path]) -> "Model":
    settings = dict(options.settings)
    if config_dirs:
        from rlnlp.cli.config_dirs import with_code_from

        settings = with_code_from(config_dirs, RunFolder.open(options.run).plan(), settings)
    return rlnlp.load(options.run, options.accelerator, **settings)


def _parser(command: str) -> argparse.ArgumentParser:
    about = "--config-dir DIR adds a directory of your own config files, as it does in training."
    return argparse.ArgumentParser(prog=f"{program()} {command}", epilog=about)


def _not_empty(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")  # Path would take it for the current folder
    return text


def _path(text: str) -> Path:
    return Path(_not_empty(text)).expanduser()


def _setting(text: str) -> tuple[str, str | None]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, and only one path is taken here")
    return key.lstrip("+").removeprefix("model."), None if value == "null" else value


def _run_and_file(command: str, arguments: list[str], file: bool = True) -> argparse.Namespace:
    parser = _parser(command)
    parser.add_argument("run", type=_not_empty, help="a run folder")
    settings = "such as model.beam=5, or your own code as task=FILE.py:NAME or model=FILE.py:NAME"
    if file:
        about = "examples, in any format that the run's task reads, or - for standard input"
        parser.add_argument("file", type=_path, help=about)
        settings += "; data.* settings, such as the names of the file's columns, may be given too"
    parser.add_argument("settings", nargs="*", type=_setting, help=settings)
    parser.add_argument("--accelerator", choices=("auto", "cpu", "cuda"), default="auto")
    # trainer.accelerator=cpu, as it is spelled in training, works too.
    return parser.parse_intermixed_args([re.sub(r"^(trainer\.)?(?=accelerator=)", "--", each) for each in arguments])


COMMANDS: dict[str, Callable[[list[str], list[Path]], int]] = {
    command.__name__: command
    for command in (predict, evaluate, chat, export, prepare, check, resume, report, dashboard, rate)
}
