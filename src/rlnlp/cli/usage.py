"""`--help`. Its lists of choices come from the tables that decide what is accepted."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

from rlnlp.cli.terminal import program, typed
from rlnlp.config.choices import BASELINES, ESTIMATORS, OBJECTIVES
from rlnlp.config.files import choice_files
from rlnlp.config.own_choices import OWN_KINDS
from rlnlp.config.registry import TASKS, find_task
from rlnlp.plugins.own_code import installed

_COMMANDS = """Policy-gradient training for NLP.

  {program} task=NAME [KEY=VALUE...]         train, on demo data unless data= says otherwise
  {program} experiment=NAME [KEY=VALUE...]   train with the settings of an experiment file
  {program} -m task=NAME KEY=A,B seed=0,1,2  train every combination, then write a report
  {program} task=NAME --cfg job              list every setting that can be typed
  {program} task=NAME --cfg job --resolve    show the method that will run

  {program} predict RUN FILE                 print a line of JSON for each example
  {program} evaluate RUN FILE                print the scores as JSON
  {program} prepare task=NAME [KEY=VALUE...] download and cache the data, and train nothing
  {program} check [KEY=VALUE...] [--json]    give the exact bias and variance of a method
  {program} resume RUN_OR_SWEEP              continue whatever is unfinished
  {program} report SWEEP...                  write report.html, report.md and results.csv
  {program} dashboard SWEEP                  save a Weights & Biases workspace
  {program} chat RUN                         talk with a dialogue model
  {program} rate RUN_A RUN_B SHEET.csv       write blind pairs of conversations for people to rate
  {program} rate --score SHEET.csv...        give win, lose and tie from their answers
  {program} export RUN FOLDER                write a pretrained model in Hugging Face format
  {program} --version

In predict and evaluate, FILE may be - for standard input, and data.* settings such as column names may follow.
Every command takes --config-dir DIR, a directory of your own config files such as DIR/experiment/NAME.yaml.
"""
_OTHERS = (
    "seed=N",
    "estimator.samples=N",
    "estimator.divisor=tokens",
    "baseline.scale_by=batch",
    "reward=dialogue",
    "init_from=RUN",
    "trainer.max_epochs=N",
    "trainer.profiler=simple",
    "diagnostics=gradient",
    "debug=smoke",
    "hydra.run.dir=FOLDER",
)


def usage(config_dirs: list[Path]) -> str:
    lines = [_COMMANDS.format(program=program())]
    for spec in map(find_task, TASKS):
        lines.append(f"  task={spec.name}")
        lines += [_row("  model", spec.models), _row("  data", spec.data), _row("  reward", spec.rewards)]
    lines += ["", _row("algorithm", choice_files("algorithm"))]
    lines += [_row("objective", OBJECTIVES), _row("estimator", ESTIMATORS), _row("baseline", BASELINES)]
    lines += [_row(group, choice_files(group)) for group in ("optimizer", "scheduler", "callbacks", "logger")]
    if own := [f"{kind}={name}" for kind in OWN_KINDS for name in installed(kind)]:
        lines.append(_row("installed", own))
    lines += [
        _row("your data", ["data=files data.train=FILE [data.validation=FILE] [data.test=FILE]"]),
        _row("your code", [f"{kind}=FILE.py:NAME" for kind in OWN_KINDS]),
        _row("others", _OTHERS),
    ]
    for directory in config_dirs:
        lines += ["", f"  Your choices in {typed(directory)}:", *_choices_in(directory)]
    return "\n".join(lines)


def _choices_in(directory: Path) -> list[str]:
    groups: dict[str, list[str]] = {}
    for file in sorted(directory.glob("*/*.yaml")):
        groups.setdefault(file.parent.name, []).append(file.stem)
    return [_row(group, names) for group, names in groups.items()] or ["  None. A choice is a file GROUP/NAME.yaml."]


def _row(label: str, names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(names), 100, initial_indent=f"  {label} ".ljust(13), subsequent_indent=" " * 13)
