"""Print a bAbI sweep's test errors as CSV, with each task's best seed chosen on validation.

python experiments/babi/best_of_seeds.py SWEEP > errors.csv
"""

import argparse
import csv
import sys
from collections import defaultdict
from statistics import fmean
from typing import Any

from rlnlp.errors import UserError
from rlnlp.runs.sweep import SweepFolder


def results_by_task(sweep: SweepFolder) -> dict[int, list[dict[str, Any]]]:
    results: defaultdict[int, list[dict[str, Any]]] = defaultdict(list)
    for job in sweep.jobs():
        if job.status != "finished":
            raise UserError(f"{job.folder.path} is {job.status}. Finish the sweep with `resume`.")
        tasks, result = job.folder.plan().data.get("tasks", []), job.folder.result()
        if len(tasks) != 1 or any(other["seed"] == result["seed"] for other in results[tasks[0]]):
            raise UserError(f"{job.folder.path}: the sweep must hold one run for each single bAbI task and seed.")
        results[tasks[0]].append(result)
    return dict(sorted(results.items()))


def task_row(results: list[dict[str, Any]]) -> dict[str, float]:
    """Errors in percent. Of seeds that tie on validation, the lowest is chosen."""
    best = max(results, key=lambda result: (result["metrics"]["val/accuracy"], -result["seed"]))
    errors = {f"seed_{result['seed']}": 100 - result["metrics"]["test/accuracy"] for result in results}
    return {
        "majority": 100 - best["metrics"]["test/majority"],
        **errors,
        "chosen": errors[f"seed_{best['seed']}"],
        "chosen_validation": 100 - best["metrics"]["val/accuracy"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep")
    sweep = SweepFolder.open(parser.parse_args().sweep)
    rows = {str(task): task_row(results) for task, results in results_by_task(sweep).items()}
    columns = list(next(iter(rows.values())))
    rows["mean"] = {column: fmean(row[column] for row in rows.values()) for column in columns}
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["task", *columns])
    writer.writerows([task, *(f"{row[column]:.1f}" for column in columns)] for task, row in rows.items())


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"Error: {error}")
