"""Print the accuracy table of an `experiment=babi_article` sweep, and draw its loss curves.

python experiments/babi/article.py SWEEP FIGURE.svg
"""

import argparse
import math
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from rlnlp.analysis.plotting import COLOURS, add_panel, paper_style, to_svg
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.sweep import SweepFolder

type Study = dict[int, dict[str, list[RunFolder]]]  # task -> model -> one run per seed

PANEL_WIDTH, PANEL_HEIGHT, MARGIN = 1.7, 1.6, 0.5  # inches


def read_study(sweep: SweepFolder) -> Study:
    study: Study = defaultdict(lambda: defaultdict(list))
    for job in sweep.jobs():
        if job.status != "finished":
            raise UserError(f"{job.folder.path} is {job.status}. Finish the sweep with `resume`.")
        plan = job.folder.plan()
        if len(plan.data.get("tasks", [])) != 1:
            raise UserError(f"{job.folder.path} is not a run on a single bAbI task.")
        study[plan.data["tasks"][0]][plan.model["name"]].append(job.folder)
    return study


def accuracy_table(study: Study) -> str:
    """Test accuracy: the mean over seeds, then the lowest and the highest."""
    models = list(next(iter(study.values())))
    rows = [["Task", "Majority", *models], ["--:"] * (len(models) + 2)]
    for task, runs in study.items():
        majority = runs[models[0]][0].result()["metrics"]["test/majority"]
        scores = [[run.result()["metrics"]["test/accuracy"] for run in runs[model]] for model in models]
        rows.append([str(task), f"{majority:.1f}", *(f"{fmean(s):.1f} ({min(s):.1f} to {max(s):.1f})" for s in scores)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def loss_by_epoch(run: RunFolder) -> dict[int, float]:
    """Each logged row is a mean over the steps since the row before, and every epoch ends with a row."""
    steps_per_epoch = math.ceil(run.result()["examples"]["train"] / run.plan().trainer.batch_size)
    steps: defaultdict[int, list[float]] = defaultdict(list)
    previous = 0
    for row in run.metric_rows():
        steps[math.ceil(row["step"] / steps_per_epoch)] += [row["train/loss/supervised"]] * (row["step"] - previous)
        previous = row["step"]
    return {epoch: fmean(losses) for epoch, losses in steps.items()}


def loss_figure(study: Study) -> str:
    """One panel per task, and one line per run."""
    with paper_style():
        figure = Figure((len(study) * (PANEL_WIDTH + MARGIN) + MARGIN / 2, PANEL_HEIGHT + 2.2 * MARGIN))
        for column, (task, runs) in enumerate(study.items()):
            left = MARGIN + column * (PANEL_WIDTH + MARGIN)
            axes = add_panel(figure, left, MARGIN, PANEL_WIDTH, PANEL_HEIGHT, "epoch")
            lines = {}
            for colour, (model, seeds) in zip(COLOURS, runs.items(), strict=False):
                for losses in map(loss_by_epoch, seeds):
                    (lines[model],) = axes.plot(list(losses), list(losses.values()), color=colour, linewidth=0.9)
            axes.set(title=f"Task {task}: training loss", ylim=(0, None))
        figure.legend(lines.values(), lines.keys(), loc="upper center", ncols=len(lines))
        return to_svg(figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep")
    parser.add_argument("figure", type=Path)
    arguments = parser.parse_args()
    study = read_study(SweepFolder.open(arguments.sweep))
    print(accuracy_table(study))
    arguments.figure.write_text(loss_figure(study), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"Error: {error}")
