"""What answering without a model scores on a Chinese test file."""

import argparse
import random
import re
from pathlib import Path

from rlnlp.tasks.span_qa.data.reader import Question, read_questions
from rlnlp.tasks.span_qa.official import official_scores


def sentences(question: Question) -> list[str]:
    return re.findall(r"[^。！？]+", question.context)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a random span is as long as a random answer of this file")
    parser.add_argument("test", type=Path)
    options = parser.parse_args()
    train, test = (read_questions(path, labelled=True).examples for path in (options.train, options.test))
    generator = random.Random(0)

    def random_span(question: Question) -> str:
        length = len(generator.choice(train).references[0])
        start = generator.randint(0, max(0, len(question.context) - length))
        return question.context[start : start + length]

    guesses = {
        "a random span": random_span,
        "the first sentence": lambda question: sentences(question)[0],
        "the sentence that shares most characters with the question": lambda question: max(
            sentences(question), key=lambda sentence: len(set(sentence) & set(question.question))
        ),
    }
    for name, guess in guesses.items():
        scores = official_scores([guess(question) for question in test], test)
        print(f"{name}: EM {scores['exact_match']:.1f}, F1 {scores['f1']:.1f}")


if __name__ == "__main__":
    main()
