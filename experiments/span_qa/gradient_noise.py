"""Each sampled method's gradient against the exact one, on one batch, in float32 and without dropout."""

import argparse
import random
from pathlib import Path

import numpy as np
import torch

import rlnlp
from rlnlp import core
from rlnlp.core.diagnostics import gradient, gradient_moments
from rlnlp.data.buckets import Buckets
from rlnlp.tasks.span_qa import rewards
from rlnlp.tasks.span_qa.data.reader import Question, read_questions

BASELINES = (core.NoBaseline, core.SelfCritical, core.DynamicCritical, core.LeaveOneOut)


def measure(run: str, questions: list[Question], samples: int, draws: int) -> None:
    model = rlnlp.load(run, "cpu")
    corpus = model.task.encode(questions)
    numbers, widths = Buckets(corpus).rows(np.arange(len(corpus)))
    batch = corpus.batch(torch.from_numpy(numbers), widths)
    problem = (model.network(batch), lambda spans: rewards.f1(batch, spans), list(model.network.parameters()))
    exact = gradient(core.Method(estimator=core.Exact()), *problem)
    for baseline in BASELINES:
        moments = gradient_moments(core.Method(estimator=core.Sampled(samples), baseline=baseline()), *problem, draws)
        print(f"{run} {baseline.__name__}: noise {moments.noise(exact):.2f}, bias {moments.bias(exact):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("runs", nargs="+", help="DCN+ runs with one decoder step, whose exact gradient is the true one")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--samples", type=int, default=4)
    parser.add_argument("--draws", type=int, default=16)
    options = parser.parse_args()
    questions = random.Random(0).sample(read_questions(options.file, labelled=True).examples, options.batch)
    torch.manual_seed(0)
    for run in options.runs:
        measure(run, questions, options.samples, options.draws)


if __name__ == "__main__":
    main()
