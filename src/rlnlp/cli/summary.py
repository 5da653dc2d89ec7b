"""What the terminal shows before and after a run or a sweep."""

import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path

from rlnlp.cli.terminal import program, say, show, typed
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan
from rlnlp.runs.sweep import SweepFolder
from rlnlp.training.choices import describe_method
from rlnlp.training.spec import TaskSpec

_SAMPLES_SHOWN = 3


def show_method(plan: Plan, spec: TaskSpec) -> None:
    say(f"task={plan.task} model={plan.model['name']} data={plan.data['name']} seed={plan.seed}")
    for name, stage in plan.stages.items():
        say(f"  stage {name}: {describe_method(stage, spec.exact_label)}")
    starts_cold = next(iter(plan.stages.values())).objective.name == "rl" and not plan.init_from
    if starts_cold and not spec.learns_from_reward_alone and not spec.model_settings(plan.model).starts_pretrained:
        say(
            "Note: RL starts from random weights, which rarely earn a reward. "
            "Consider stages.warm_start.epochs=1, init_from=RUN or objective=mixed."
        )


def show_scores(run: RunFolder) -> None:
    result = run.result()
    say(f"  {typed(run.path)}: {result['headline']} {result['metrics'][result['headline']]:.2f}")


def show_summary(run: RunFolder) -> None:
    result = run.result()
    lines = ["", "Scores on generated demo data, not comparable with any paper:" if result["demo"] else "Scores:"]
    lines += _score_lines(result["metrics"])
    lines += ["", "Sample answers:"]
    for sample in run.samples()[:_SAMPLES_SHOWN]:
        lines += [
            f"  {_short(sample['input'])}",
            f"    answer:    {textwrap.shorten(sample['greedy'], 105)}",
            f"    reference: {textwrap.shorten(sample['reference'], 105)}",
        ]
    lines += ["", f"Run folder: {typed(run.path)}  ({sum(result['seconds'].values()):.0f} s)", "Next:"]
    lines.append(f"  {program()} predict {typed(run.path)} FILE")
    if result["demo"]:
        lines.append(f"  {program()} -m task={result['task']} baseline=self_critical,leave_one_out seed=0,1,2")
    show("\n".join(lines))


def _score_lines(metrics: dict[str, float]) -> list[str]:
    """Scores that share a prefix, such as `test/lead`, share a line."""
    groups: dict[str, list[str]] = {}
    for key, value in metrics.items():
        prefix, _, name = key.rpartition("/")
        groups.setdefault(prefix, []).append(f"{name}={value:.2f}")
    width = max(map(len, groups)) + 4
    return [
        textwrap.fill("  ".join(cells), 120, initial_indent=f"  {prefix}".ljust(width), subsequent_indent=" " * width)
        for prefix, cells in groups.items()
    ]


def show_report(folders: Sequence[Path], output: Path, reference: str | None = None, metric: str | None = None) -> None:
    from rlnlp.analysis.report import write_report

    report = write_report(folders, output, reference, metric)
    show(f"\n{report.table}\n\nReport: {typed(report.html)}")


def finish_sweep(sweep: SweepFolder) -> int:
    """Report on the sweep. The exit code is zero only if every job finished."""
    statuses = [job.status for job in sweep.jobs()]
    unfinished = len(statuses) - statuses.count("finished")
    if unfinished < len(statuses):
        if sweep.is_search():
            _show_best_trial(sweep)
        else:
            show_report([sweep.path], sweep.path)
    if unfinished:
        say(
            f"{unfinished} of {len(statuses)} jobs did not finish. Try them again with:\n  {resume_command(sweep.path)}"
        )
    return int(unfinished > 0)


def _show_best_trial(sweep: SweepFolder) -> None:
    trials = [job for job in sweep.jobs() if job.score is not None]
    best = max(trials, key=lambda job: job.score or 0.0)
    result = best.folder.result()
    others = [override for override in best.overrides if not override.startswith("seed=")]
    show(
        f"\nBest of {len(trials)} trials: {typed(best.folder.path)}, with {result['selected_by']} {best.score:.2f}"
        f"{' on demo data' if result['demo'] else ''}.\n"
        "Picking the best flatters its score. Measure it on fresh seeds:\n"
        f"  {program()} -m {shlex.join(others)} seed={','.join(str(result['seed'] + n) for n in range(1, 6))}"
    )


def resume_command(folder: Path) -> str:
    sweep = SweepFolder.around(RunFolder(folder))
    return f"{program()} resume {typed(sweep.path if sweep else folder)}"


def _short(text: object) -> str:
    """The end of a long input is kept, since that is where its question is."""
    words = " ".join(str(text).split())
    return words if len(words) <= 110 else "..." + textwrap.shorten(words[::-1], 107, placeholder="")[::-1]
