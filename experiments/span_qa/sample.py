"""Writes a fixed random sample of a file's questions, in their order, for studies that cannot afford them all."""

import argparse
import json
import random
from pathlib import Path

from rlnlp.tasks.span_qa.data.reader import read_questions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("count", type=int)
    options = parser.parse_args()
    questions = read_questions(options.file, labelled=True).examples
    for number in sorted(random.Random(0).sample(range(len(questions)), options.count)):
        one = questions[number]
        answers = [{"text": one.context[one.start : one.end], "answer_start": one.start}, *one.references]
        print(json.dumps({"id": one.id, "context": one.context, "question": one.question, "answers": answers}))


if __name__ == "__main__":
    main()
