"""Scores a run on SQuAD questions whose paragraph comes last, after unrelated ones."""

import argparse
import random
import resource
import time
from pathlib import Path
from statistics import fmean, stdev

import rlnlp
from rlnlp.metrics import squad_f1
from rlnlp.tasks.span_qa.data.reader import Question, read_questions


def lengthened(question: Question, others: list[str], words: int) -> dict:
    filler = " ".join(others).split()[: max(0, words - len(question.context.split()))]
    context = " ".join([*filler, question.context])
    return {"context": context, "question": question.question}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("file", type=Path, help="questions come from its second half, and the filler from its first")
    parser.add_argument("--words", type=int, nargs="+", default=[0, 5000])
    parser.add_argument("--questions", type=int, default=200)
    parser.add_argument("--window", type=int, help="in place of a word reader's own")
    parser.add_argument("--short-window", type=int, help="in place of a pretrained reader's own")
    options = parser.parse_args()
    windows = {"window": options.window, "short_window": options.short_window}
    model = rlnlp.load(options.run, **{key: size for key, size in windows.items() if size})
    questions = read_questions(options.file, labelled=True).examples
    half, generator = len(questions) // 2, random.Random(0)
    others = list(dict.fromkeys(question.context for question in questions[:half]))
    chosen = generator.sample(questions[half:], options.questions)
    first: list[float] = []
    for words in options.words:
        rows = [lengthened(question, generator.sample(others, len(others)), words) for question in chosen]
        started = time.process_time()
        answers = zip(model.predict(rows), chosen, strict=True)
        scores = [100 * squad_f1(row["answer"], question.references) for row, question in answers]
        seconds = (time.process_time() - started) / len(rows)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        first = first or scores
        losses = [before - after for before, after in zip(first, scores, strict=True)]
        print(
            f"{words:,} words: F1 {fmean(scores):.1f}, loss {fmean(losses):.1f} "
            f"(standard error {stdev(losses) / len(losses) ** 0.5:.1f}), "
            f"{seconds:.2f} CPU seconds a question, {peak:.1f} GB at most so far"
        )


if __name__ == "__main__":
    main()
