"""What the report says about a block, as plain strings that each output format escapes in its own way."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from rlnlp.analysis.records import canonical, setting_text
from rlnlp.analysis.statistics.comparisons import Comparison
from rlnlp.analysis.statistics.grouping import Block, Setting, is_per_token, split_of
from rlnlp.analysis.statistics.intervals import SEEDS_FOR_A_CLAIM, Estimate, two_groups, unseen_share
from rlnlp.runs.caveats import cut_caveats, data_caveats, picked_on_caveat
from rlnlp.runs.scores import decimals, with_reading

type Comparisons = Mapping[Setting, Comparison]
BLANK = "-"
SURVIVORS = "* Over finished seeds only, which flatters a setting whose worst seeds failed."
_METRICS_ACROSS = 8  # with more metrics than this, each gets a row instead of a column


@dataclass(frozen=True)
class Table:
    """Rows of text under a header."""

    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]  # per column


@dataclass(frozen=True)
class Summary:
    """The tables, verdicts and notes about one block."""

    title: str
    scoring: str
    results: Table
    seeds: Table
    verdicts: list[str]
    differences: list[tuple[str, list[str]]]
    notes: list[str]
    caveats: list[str]  # the notes that must stay with the table wherever it is copied


def summarize(block: Block, comparisons: Comparisons) -> Summary:
    digits = decimals(*(score for setting in block.settings for score in setting.scores.values()))
    scoring = block.scoring
    choices = [f"{key}={value}" for key, value in block.choices.items() if key != "task"]
    caveats = _caveats(block)
    setting_notes = [note for setting in block.settings for note in _setting_notes(setting, digits)]
    return Summary(
        title=" ".join([scoring.task, *choices])
        + f": {with_reading(scoring.metric)}"
        + (" (demo data)" if scoring.demo else ""),
        scoring=_scoring(block),
        results=_results(block, comparisons, digits),
        seeds=_seeds(block, digits),
        verdicts=[
            f"{setting.label} against {comparison.reference.label}: {comparison.verdict}."
            for setting in block.settings
            if (comparison := comparisons.get(setting))
        ],
        differences=[
            (setting.label, [f"{key}={value}" for key, value in setting.differences.items()])
            for setting in block.settings
            if setting.differences
        ],
        notes=caveats + _block_notes(block) + setting_notes,
        caveats=caveats,
    )


def interval_method(comparisons: int) -> str:
    text = "Intervals are 95% t intervals over seeds, on one fixed data set."
    if comparisons:
        text += " Differences are paired by seed"
        text += f" and Bonferroni-corrected for {comparisons} comparisons." if comparisons > 1 else "."
    return text


def reading_guide(blocks: Sequence[Block], comparisons: Comparisons) -> str:
    counts = [len(setting.observations) for block in blocks for setting in block.settings]
    if max(counts) < 2:
        return "An interval needs at least two finished seeds."
    seeds = min(count for count in counts if count > 1)
    text = interval_method(len(comparisons)) + (
        f" They assume roughly normal scores, and are too narrow if every seed missed a second outcome, such as not"
        f" learning: {seeds} seeds can miss one that occurs in up to {unseen_share(seeds):.0%} of runs."
    )
    if comparisons:
        text += f" So a verdict is about typical runs, not rare ones. A claim needs {SEEDS_FOR_A_CLAIM} seeds,"
        text += ' and "no detectable difference" does not mean equal.'
    return text


def other_metrics(block: Block) -> Table:
    """The means of all the other metrics, such as the majority or lead-3 score."""
    found = dict.fromkeys(name for setting in block.settings for run in setting.runs for name in run.metrics)
    names = [name for name in found if name != block.scoring.metric]
    labels = [setting.label for setting in block.settings]
    means = {_heading(block, name): _means(block, name) for name in names}
    if len(names) > max(len(labels), _METRICS_ACROSS):
        return Table(["Metric", *labels], [[name, *row] for name, row in means.items()], [False] + [True] * len(labels))
    rows = [list(row) for row in zip(labels, *means.values(), strict=True)]
    return Table(["Setting", *means], rows if names else [], [False] + [True] * len(names))


def _heading(block: Block, name: str) -> str:
    scored = (run for setting in block.settings for run in setting.runs if name in run.metrics)
    if is_per_token(name) and len({run.vocabulary for run in scored}) > 1:
        return f"{name} (not comparable: the vocabularies differ)"
    return with_reading(name)


def _means(block: Block, name: str) -> list[str]:
    found = [[run.metrics[name] for run in setting.runs if name in run.metrics] for setting in block.settings]
    digits = decimals(*(fmean(values) for values in found if values))
    return [
        f"{fmean(values):.{digits}f}" + "*" * (len(values) < len(setting.runs)) if values else BLANK
        for setting, values in zip(block.settings, found, strict=True)
    ]


def _scoring(block: Block) -> str:
    if not any(setting.scores for setting in block.settings):
        return "No run here has a score."
    scorer = ", ".join(f"{key}={setting_text(value)}" for key, value in json.loads(block.scoring.scorer).items())
    return f"Scored on data {block.scoring.data[:12]}" + (f", with scorer {scorer}." if scorer else ".")


def _interval(estimate: Estimate | None, digits: int, sign: str = "") -> str:
    if estimate is None or estimate.interval is None:
        return BLANK
    return "[{:{form}}, {:{form}}]".format(*estimate.interval, form=f"{sign}.{digits}f")


def _results(block: Block, comparisons: Comparisons, digits: int) -> Table:
    header = ["Setting", "Finished", "Mean", "95% interval", "Difference", "Corrected interval"]
    rows = []
    for setting in block.settings:
        estimate, mark = setting.estimate, "*" if setting.missing else ""
        row = [setting.label, f"{len(setting.scores)}/{len(setting.runs)}"]
        row += [f"{estimate.mean:.{digits}f}{mark}" if estimate else BLANK, _interval(estimate, digits)]
        comparison = comparisons.get(setting)
        if comparison and (difference := comparison.difference):
            mark = "*" if setting.missing or comparison.reference.missing else ""
            row += [f"{difference.mean:+.{digits}f}{mark}", _interval(difference, digits, "+")]
        else:
            row += [BLANK if comparison else "reference", BLANK]
        rows.append(row)
    width = len(header) if any(setting in comparisons for setting in block.settings) else 4
    return Table(header[:width], [row[:width] for row in rows], [False] + [True] * (width - 1))


def _seed_name(seed: int | None) -> str:
    return "default seed" if seed is None else f"seed {seed}"


def _seeds(block: Block, digits: int) -> Table:
    found = {run.seed for setting in block.settings for run in setting.runs}
    seeds = sorted(found, key=lambda seed: (seed is None, seed))
    rows = []
    for setting in block.settings:
        cells = {run.seed: run.outcome(setting.metric) for run in setting.missing}
        cells |= {seed: f"{score:.{digits}f}" for seed, score in setting.scores.items()}
        rows.append([setting.label, *(cells.get(seed, BLANK) for seed in seeds)])
    return Table(["Setting", *map(_seed_name, seeds)], rows, [False] + [True] * len(seeds))


def _caveats(block: Block) -> list[str]:
    """List each caveat once. If it applies to only some settings, name them."""
    split, labels = split_of(block.scoring.metric), defaultdict(list)
    scored = [setting for setting in block.settings if setting.scores]
    for setting in scored:
        results = [run.result for run in setting.runs if run.finished]
        found = [caveat for result in results for caveat in data_caveats(result, split) + cut_caveats(result, "train")]
        found += [picked_on_caveat(split)] if setting.has_selection_bias else []
        found += [note for result in results for note in result.get("starting_notes", [])]
        if constant := sum("constant_action" in result for result in results):
            found.append(f"{constant} of {len(results)} seeds ended on one constant output")
        for caveat in dict.fromkeys(found):
            labels[caveat].append(setting.label)
    caveats = [f"{'Note' if len(own) == len(scored) else '; '.join(own)}: {caveat}." for caveat, own in labels.items()]
    return caveats + ([SURVIVORS] if any(setting.missing for setting in scored) else [])


def _block_notes(block: Block) -> list[str]:
    notes = []
    if block.scoring.demo:
        notes.append("Demo data: these scores show that the code runs, and say nothing about the methods.")
    finished = [run for setting in block.settings for run in setting.runs if run.finished]
    for field, name in (("commit", "commits"), ("versions", "sets of package versions")):
        if (count := len({canonical(run.result.get(field)) for run in finished})) > 1:
            notes.append(f"These runs were made with {count} different {name}.")
    return notes


def _setting_notes(setting: Setting, digits: int) -> list[str]:
    notes = []
    if setting.missing:
        failures: dict[str, list[str]] = {}
        for run in setting.missing:
            error = str(run.result.get("error") or "").strip().partition("\n")[0][:200].rstrip(".")
            cause = run.outcome(setting.metric) + (f" ({error})" if error else "")
            failures.setdefault(cause, []).append(_seed_name(run.seed))
        causes = "; ".join(f"{', '.join(seeds)} {cause}" for cause, seeds in failures.items())
        notes.append(f"{causes}.")
    scores = setting.observations
    if len(scores) < len(setting.scores):
        notes.append(f"seeds with the same weights count once, which leaves {len(scores)} of {len(setting.scores)}.")
    if len(scores) > 1 and setting.estimate and setting.estimate.interval is None:
        notes.append(f"all {len(scores)} seeds scored the same, so there is no interval. Another seed may differ.")
    if groups := two_groups(scores):
        low, high = (f"{len(group)} near {fmean(group):.{digits}f}" for group in groups)
        notes.append(f"the seeds fall into two groups, {low} and {high}, so the interval is rough.")
    if setting.repeats:
        folders = ", ".join(str(run.folder.path) for run in setting.repeats)
        notes.append(f"a seed that was run again counts once. Left out: {folders}.")
    return [f"{setting.label}: {note}" for note in notes]
