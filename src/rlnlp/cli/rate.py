"""The `rate` command, which writes a sheet for raters or scores the sheets that they return."""

__lazy_modules__ = ["rlnlp.analysis.statistics.shares"]

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

from rlnlp.analysis.statistics.shares import share_interval
from rlnlp.cli.terminal import program, say, show, typed
from rlnlp.errors import UserError
from rlnlp.rating.conversations import common_conversations
from rlnlp.rating.key import Key, Origin, find_key, key_beside, read_key
from rlnlp.rating.layout import QUESTIONS
from rlnlp.rating.pairs import draw_pairs
from rlnlp.rating.reading import Rating, read_ratings
from rlnlp.rating.scores import OUTCOMES, Tally, tally
from rlnlp.rating.writing import write_sheet
from rlnlp.runs.text import aligned


def make_sheet(
    first: Path, second: Path, sheet: Path, *, pairs: int = 100, seed: int = 0, separator: str = ","
) -> None:
    if pairs < 1:
        raise UserError(f"--pairs must be at least 1, but is {pairs}.")
    split, matches = common_conversations(first, second)
    drawn = draw_pairs(matches, pairs, seed)
    origins = {pair.id: Origin(example=pair.example, first_run_side=pair.first_run_side) for pair in drawn}
    key = Key(first_run=str(first.resolve()), second_run=str(second.resolve()), split=split, seed=seed, pairs=origins)
    write_sheet(sheet, drawn, key, separator)
    show(f"Wrote {len(drawn):,} of the {len(matches):,} pairs that the {split} split has to {typed(sheet)}")
    show(f"Keep the key from the raters: {typed(key_beside(sheet))}")
    show(f"When they have answered, run: {program()} rate --score {typed(sheet)}")


def score_sheets(sheets: Sequence[Path], key_file: Path | None) -> None:
    ratings = _read_all(sheets)
    key_file = key_file or find_key(sheets, ratings[0].pair)
    key = read_key(key_file)
    for rating in ratings:
        if rating.pair not in key.pairs:
            raise UserError(
                f"{rating.place}: {rating.pair} is not in {key_file}, so it belongs to another key. "
                "Score only copies of one sheet together, and name their key with --key."
            )
    _show_scores({question: tally(question, ratings, key) for question in QUESTIONS}, key)


def _read_all(sheets: Sequence[Path]) -> list[Rating]:
    by_sheet = {sheet: read_ratings(sheet) for sheet in sheets}
    for one, other in combinations(sheets, 2):
        if one.samefile(other):
            raise UserError(f"{other} is given twice, which would give its rater two votes.")
    unanswered = [sheet for sheet, ratings in by_sheet.items() if not any(rating.answers for rating in ratings)]
    if len(unanswered) == len(sheets):
        raise UserError(f"There are no answers in {', '.join(map(str, sheets))}. Raters write A, B or tie.")
    for sheet in unanswered:
        say(f"Note: {sheet} has no answers.")
    return [rating for ratings in by_sheet.values() for rating in ratings]


def _show_scores(tallies: Mapping[str, Tally], key: Key) -> None:
    header = ["question", *OUTCOMES, "pairs", "answers", "no majority"]
    rows = []
    for question, (outcomes, answers, without_majority) in tallies.items():
        shares = [_share(outcomes[outcome], outcomes.total()) for outcome in OUTCOMES]
        rows.append([question, *shares, f"{outcomes.total():,}", f"{answers:,}", f"{without_majority:,}"])
    show(f"{typed(Path(key.first_run))} against {typed(Path(key.second_run))}, on the {key.split} split\n")
    show("\n".join(aligned(header, rows, numeric=[column != "question" for column in header])))
    show("\nPercentages of pairs, with exact 95% intervals. A win is a pair in which the first run was preferred.")
    show("Each pair counts once, by the majority of its raters. A pair with no majority is a tie.")


def _share(count: int, total: int) -> str:
    if total == 0:
        return "-"
    low, high = share_interval(count, total)
    return f"{100 * count / total:.1f} [{100 * low:.1f}, {100 * high:.1f}]"
