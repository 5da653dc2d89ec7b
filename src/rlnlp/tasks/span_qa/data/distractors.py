"""Lengthens training contexts with unrelated ones.

A reader that has only seen windows with an answer finds an answer in every window. Here, windows without the answer
share one softmax with the answer's window, as they will in a long context (Clark and Gardner 2018).
"""

import random
from collections import defaultdict
from dataclasses import replace

from rlnlp.data.files.records import Reading
from rlnlp.data.files.streams import counted
from rlnlp.metrics.squad import normalized_words
from rlnlp.tasks.span_qa.data.reader import Question
from rlnlp.tasks.span_qa.data.scripts import script_of

_CANDIDATES = 50  # sampled for each question; a few usually fill its context
_SEPARATOR = "\n\n"


def with_distractors(questions: list[Question], share: float, words: int) -> Reading[Question]:
    """Surround the contexts of that share of the questions with other contexts, up to `words` words in all."""
    generator = random.Random(0)  # prepared data is shared between seeds
    contexts = list(dict.fromkeys(question.context for question in questions))
    asked_of = defaultdict(set)
    for question in questions:
        asked_of[_normalized(question.question)].add(question.context)
    lengthened = list(questions)
    for number in generator.sample(range(len(questions)), round(share * len(questions))):
        question = questions[number]
        # Another context that is asked the same question has its own answer to it, so it cannot be a distractor.
        answering = asked_of[_normalized(question.question)]
        candidates = generator.sample(contexts, min(_CANDIDATES, len(contexts)))
        others = _distractors(question, [context for context in candidates if context not in answering], words)
        if others:
            lengthened[number] = _placed(question, others, generator.randint(0, len(others)))
    count = sum(long is not short for long, short in zip(lengthened, questions, strict=True))
    wording = "trained on with distractors, which are other questions' contexts"
    return Reading(lengthened, counted(count, f"question is {wording}", f"questions are {wording}"))


def _distractors(question: Question, candidates: list[str], words: int) -> list[str]:
    """The first candidates that are in the context's script and hold no answer. The last is cut to fit."""
    script = script_of(question.context)
    answers = [answer for answer in map(_normalized, question.references) if answer]
    room, chosen = words - len(script.word.findall(question.context)), []
    for context in candidates:
        if room <= 0:
            break
        normalized = _normalized(context)
        if script_of(context) is script and not any(answer in normalized for answer in answers):
            ends = [match.end() for match in script.word.finditer(context)][:room]
            chosen.append(context[: ends[-1]])
            room -= len(ends)
    return chosen


def _placed(question: Question, others: list[str], place: int) -> Question:
    context = _SEPARATOR.join([*others[:place], question.context, *others[place:]])
    shift = 0 if question.unanswerable else sum(len(other) + len(_SEPARATOR) for other in others[:place])
    return replace(question, context=context, start=question.start + shift, end=question.end + shift)


def _normalized(text: str) -> str:
    return " ".join(normalized_words(text))
