"""The report on some folders, as data."""

import csv

from rlnlp.analysis.report.writing import write_report


def report_on(*folders, **options):
    """The terminal's text and the rows of results.csv."""
    output = folders[0].parent / "report"
    table = write_report(folders, output, **options).table
    with (output / "results.csv").open(newline="") as file:
        return table, list(csv.DictReader(file))


def seeds_by_setting(*folders):
    settings = {}
    for row in report_on(*folders)[1]:
        settings.setdefault(row["setting"], []).append(int(row["seed"]))
    return settings
