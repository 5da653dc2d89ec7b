"""Which questions are trained on, and on how much of their contexts."""

from bisect import bisect_left, bisect_right
from functools import lru_cache

from rlnlp.data.files.records import Reading
from rlnlp.tasks.span_qa.data.reader import Question
from rlnlp.tasks.span_qa.data.scripts import UNSPACED, script_of


class CroppedQuestion(Question):
    """A question whose context was cropped. This is a class because a new field would change stored fingerprints."""

    __slots__ = ()


def trainable(questions: list[Question], max_words: int) -> Reading[Question]:
    """Keep the questions that are unanswerable or whose answer is in the context, and crop long contexts around it."""
    if all(question.unanswerable for question in questions):
        return Reading([], ["no training question has an answer"])
    located = [question for question in questions if question.start >= 0 or question.unanswerable]
    cropped = [_crop(question, max_words) for question in located]
    counts = {
        "questions are left out, as their answer is not in their context": len(questions) - len(located),
        f"questions are trained on the {max_words} words around their answer": sum(
            isinstance(question, CroppedQuestion) for question in cropped
        ),
    }
    return Reading(cropped, [f"{count:,} {event}" for event, count in counts.items() if count])


def is_longer_than_training(question: Question, max_words: int) -> bool:
    """Whether the context exceeds `max_words`. It is False for a cropped question, even if a long answer was kept."""
    return not isinstance(question, CroppedQuestion) and len(_word_bounds(question.context, max_words)[0]) > max_words


def _crop(question: Question, max_words: int) -> Question:
    starts, ends = _word_bounds(question.context, max_words)
    if len(starts) <= max_words:
        return question
    if question.unanswerable:
        return _keeping(question, 0, ends[max_words - 1])
    first, last = bisect_right(ends, question.start), bisect_left(starts, question.end) - 1
    # The crop's position varies with the offset, or the model would learn that answers lie in the middle.
    lead = question.start % max(1, max_words - (last - first))
    first = max(0, min(first - lead, len(starts) - max_words))
    return _keeping(question, starts[first], ends[max(last, first + max_words - 1)])


def _keeping(whole: Question, begin: int, end: int) -> CroppedQuestion:
    context = whole.context[begin:end]
    return CroppedQuestion(whole.id, context, whole.question, whole.references, whole.start - begin, whole.end - begin)


@lru_cache(maxsize=8)  # questions about one context come together
def _word_bounds(context: str, max_words: int) -> tuple[tuple[int, ...], ...]:
    """Return the words' start and end offsets. Both are empty for a context that is clearly short enough."""
    script = script_of(context)
    if len(context if script is UNSPACED else context.split()) <= max_words:
        return (), ()
    return tuple(zip(*(word.span() for word in script.word.finditer(context)), strict=True))
