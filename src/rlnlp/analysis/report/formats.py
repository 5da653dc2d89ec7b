"""Formats tables for the terminal, Markdown, LaTeX and spreadsheets, and escapes the text in them."""

import csv
import io
import re
import textwrap
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

from rlnlp.analysis.report.summary import Comparisons, Summary, Table, interval_method
from rlnlp.analysis.statistics.grouping import Block, Setting, split_of
from rlnlp.analysis.statistics.intervals import Estimate
from rlnlp.runs.text import aligned, printable

_TERMINAL_DIFFERENCES = 6
# An underscore inside a word is not markup. The last line's characters would start a link, a heading or a list.
_MARKDOWN = re.compile(
    r"[\\`*<>&|~$#@]|(?<![^\W_])_|_(?![^\W_])|\[(?![-+]?\d[\d.]*, [-+]?\d[\d.]*\]$)"
    r"|:(?=//)|(?<=www)\.|^[-+=](?=[-=\s])|(?<=\d)[.)](?=\s)"
)
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def terminal_text(summaries: Sequence[Summary], guide: str) -> str:
    parts = []
    for summary in summaries:
        differences = []
        for label, values in summary.differences:
            more = len(values) - _TERMINAL_DIFFERENCES
            shown = values[:_TERMINAL_DIFFERENCES] + ([f"and {more} more in the report"] if more > 0 else [])
            differences.append(f"{label} also has {', '.join(shown)}")
        table = [summary.title, summary.scoring, *aligned(*astuple(summary.results))]
        parts += [table, summary.verdicts, differences, summary.notes]
    parts.append(textwrap.wrap(guide, 110))
    return "\n\n".join("\n".join(map(printable, lines)) for lines in parts if lines)


def markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def markdown_table(table: Table) -> str:
    header, *rows = ([markdown(cell) for cell in row] for row in [table.header, *table.rows])
    rule = ["--:" if numeric else ":--" for numeric in table.numeric]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in printable(text))


def latex_table(summary: Summary, comparisons: int) -> str:
    """A booktabs table. Its caption includes the caveats, because the table will be read without the report."""
    table = summary.results

    def line(row: list[str]) -> str:
        cells = [latex(row[0]), *(re.sub(r"[-+](?=\d)", r"$\g<0>$", latex(cell)) for cell in row[1:])]
        guard = "{}" if row[0].startswith(("[", "*")) else ""  # or the previous line's \\ takes it for an argument
        return "    " + guard + " & ".join(cells) + r" \\"

    caption = [f"{summary.title}.", interval_method(comparisons), *summary.caveats]
    return "\n".join(
        [
            r"\begin{table}",
            r"  \centering",
            rf"  \caption{{{latex(' '.join(caption))}}}",
            rf"  \begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric)}}}",
            r"    \toprule",
            line(table.header),
            r"    \midrule",
            *map(line, table.rows),
            r"    \bottomrule",
            r"  \end{tabular}",
            r"\end{table}",
        ]
    )


def results_csv(blocks: Sequence[Block], comparisons: Comparisons) -> str:
    """One row per counted run, at full precision, with its setting's statistics repeated on each."""
    rows: list[dict[str, Any]] = []
    for number, block in enumerate(blocks, 1):
        for setting in block.settings:
            statistics = _statistics(setting, comparisons)
            rows += [
                {"block": number, **block.scoring._asdict(), "setting": setting.label, "seed": run.seed}
                | {"status": run.outcome(setting.metric), "score": run.metrics.get(setting.metric), **statistics}
                | _caveat_columns(run.result, split_of(setting.metric))
                | {"error": run.result.get("error"), "folder": str(run.folder.path)}
                | {f"override:{key}": value for key, value in setting.choices.items()}
                | {f"resolved:{key}": value for key, value in setting.differences.items()}
                | run.metrics
                for run in setting.runs
            ]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    buffer = io.StringIO()
    lines: list[list[Any]] = [columns, *([row.get(column) for column in columns] for row in rows)]
    csv.writer(buffer, lineterminator="\n").writerows(map(_spreadsheet_cell, line) for line in lines)
    return buffer.getvalue()


def _caveat_columns(result: dict[str, Any], split: str) -> dict[str, int | None]:
    """The counts of overlapping and truncated examples. They are empty for a run that did not record them."""
    return {
        "overlap": result["overlap"].get(split, {}).get("train", 0) if "overlap" in result else None,
        "cut": result["cut"].get(split, 0) if "cut" in result else None,
    }


def _statistics(setting: Setting, comparisons: Comparisons) -> dict[str, Any]:
    comparison = comparisons.get(setting)
    return {
        "seeds": len(setting.runs),
        "finished": len(setting.scores),
        **_estimate_columns("mean", setting.estimate),
        "reference": comparison and comparison.reference.label,
        **_estimate_columns("difference", comparison.difference if comparison else None),
        "verdict": comparison and comparison.verdict,
    }


def _estimate_columns(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    low, high = (estimate and estimate.interval) or (None, None)
    return {name: estimate.mean if estimate else None, f"{name}_low": low, f"{name}_high": high}


def _spreadsheet_cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = printable(value)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[-+][\d.]+(e[-+]?\d+)?", text)
    return "'" + text if is_formula else text
