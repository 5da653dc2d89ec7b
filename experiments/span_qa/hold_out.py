"""Splits a SQuAD file by article, so that tuning never sees a paragraph of an article that was trained on."""

import argparse
import hashlib
import json
from pathlib import Path

from rlnlp.data.files.records import read_records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("folder", type=Path, help="where fit.json and held_out.json are written")
    parser.add_argument("--articles", type=int, default=16, help="how many to hold out")
    options = parser.parse_args()
    (record,) = read_records(options.file)
    articles = sorted(record.fields["data"], key=lambda article: hashlib.sha256(article["title"].encode()).digest())
    options.folder.mkdir(parents=True, exist_ok=True)
    for name, part in {"held_out": articles[: options.articles], "fit": articles[options.articles :]}.items():
        (options.folder / f"{name}.json").write_text(json.dumps({"data": part}))


if __name__ == "__main__":
    main()
