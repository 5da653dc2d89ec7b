"""Prints what converse.py saved: a table of the systems' scores, or their conversations side by side."""

import argparse
import json
from pathlib import Path

from scipy import stats

from rlnlp.data.splitting import evenly_spaced

COLUMNS = dict.fromkeys(("repeats", "commonest", "echo", "length"), ".1f") | {"turns": ".2f"}
COLUMNS |= {"fluency": ".2f", "relevance": ".3f"}


def relevance_gain(system, reference):
    """The mean difference over the same openings, with its 95% interval."""
    pairs = list(zip(system["predictions"], reference["predictions"], strict=True))
    assert all(own["conversation"][0] == other["conversation"][0] for own, other in pairs)
    values = [(own["relevance"], other["relevance"]) for own, other in pairs]
    differences = [own - other for own, other in values if None not in (own, other)]
    low, high = stats.ttest_1samp(differences, 0).confidence_interval()
    return f"{(low + high) / 2:+.3f} [{low:+.3f}, {high:+.3f}]"


def print_table(systems, reference):
    columns = [name for name in COLUMNS if any(name in system["scores"] for system in systems.values())]
    headings = [*columns, *([f"relevance minus {reference}"] if reference else [])]
    print(f"| system | {' | '.join(headings)} |\n|---|{'--:|' * len(headings)}")
    for name, system in systems.items():
        scores = system["scores"]
        cells = [format(scores[column], COLUMNS[column]) if column in scores else "" for column in columns]
        if reference:
            cells.append("" if name == reference else relevance_gain(system, systems[reference]))
        print(f"| {name} | {' | '.join(cells)} |")


def print_conversations(systems, count):
    """They are evenly spaced, and so unselected."""
    rows = zip(*(system["predictions"] for system in systems.values()), strict=True)
    for number, row in enumerate(evenly_spaced(list(rows), count), 1):
        opening, *turns = zip(*(each["conversation"] for each in row), strict=True)
        print(f"\n**{number}. A:** {opening[0]}\n\n| | {' | '.join(systems)} |\n|---|{'---|' * len(systems)}")
        for place, said in enumerate(turns):
            cells = [text.replace("|", r"\|").replace("<", r"\<") for text in said]
            print(f"| {'BA'[place % 2]} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="each is named after its system")
    parser.add_argument("--reference", help="the system that the others' relevance is compared with")
    parser.add_argument("--conversations", type=int, help="print this many, in place of the table")
    options = parser.parse_args()
    systems = {path.stem: json.loads(path.read_text()) for path in options.files}
    if options.conversations:
        print_conversations(systems, options.conversations)
    else:
        print_table(systems, options.reference)


if __name__ == "__main__":
    main()
