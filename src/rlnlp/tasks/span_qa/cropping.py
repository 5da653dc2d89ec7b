"""Which questions are trained on, and on how much of their contexts."""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from functools import lru_cache

from rlnlp.data.files import Reading
from rlnlp.tasks.span_qa.reader import Question
from rlnlp.tasks.span_qa.scripts import UNSPACED, script_of


def trainable(questions: list[Question], max_words: int) -> Reading[Question]:
    """Questions whose answer is in their context or that have none, with long contexts cut down around the answer."""
    if all(question.unanswerable for question in questions):
        return Reading([], ["no training question has an answer"])
    located = [question for question in questions if question.start >= 0 or question.unanswerable]
    cropped = [_crop(question, max_words) for question in located]
    counts = {
        "questions are left out, as their answer is not in their context": len(questions) - len(located),
        f"questions are trained on the {max_words} words around their answer": sum(
            short is not whole for short, whole in zip(cropped, located, strict=True)
        ),
    }
    return Reading(cropped, [f"{count:,} {event}" for event, count in counts.items() if count])


def _crop(question: Question, max_words: int) -> Question:
    starts, ends = _word_bounds(question.context, max_words)
    if len(starts) <= max_words:
        return question
    if question.unanswerable:
        return replace(question, context=question.context[: ends[max_words - 1]])
    first, last = bisect_right(ends, question.start), bisect_left(starts, question.end) - 1
    # Varied by the offset, or the model would learn that answers lie in the middle.
    lead = question.start % max(1, max_words - (last - first))
    first = max(0, min(first - lead, len(starts) - max_words))
    begin, end = starts[first], ends[max(last, first + max_words - 1)]
    return replace(
        question, context=question.context[begin:end], start=question.start - begin, end=question.end - begin
    )


@lru_cache(maxsize=8)  # questions about one context come together
def _word_bounds(context: str, max_words: int) -> tuple[tuple[int, ...], ...]:
    """Where words start and where they end. Both are empty for a context that is plainly short enough."""
    script = script_of(context)
    if len(context if script is UNSPACED else context.split()) <= max_words:
        return (), ()
    return tuple(zip(*(word.span() for word in script.word.finditer(context)), strict=True))
