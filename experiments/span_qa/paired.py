"""Each method's gain over continued cross-entropy, from the folder that compare.sh fills.

`rlnlp report` would not pool these seeds, since each starts from weights of its own.
"""

import argparse
from pathlib import Path
from statistics import fmean

from rlnlp.analysis.intervals import paired_difference
from rlnlp.runs.folder import RunFolder

METHODS = ("self_critical", "dynamic_critical", "leave_one_out", "exact")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=Path, nargs="+", help="each seed's folder")
    options = parser.parse_args()

    def scores(method: str) -> list[float]:
        return [RunFolder.open(seed / "final" / method).result()["metrics"]["test/f1"] for seed in options.seeds]

    for method in ("supervised", *METHODS):
        line = f"{method}: F1 {', '.join(f'{score:.2f}' for score in scores(method))}; mean {fmean(scores(method)):.2f}"
        if method in METHODS:
            gain, _ = paired_difference(scores(method), scores("supervised"), len(METHODS))
            interval = " [{:+.2f}, {:+.2f}]".format(*gain.interval) if gain.interval else ""
            line += f"; paired difference {gain.mean:+.2f}{interval}"
        print(line)


if __name__ == "__main__":
    main()
