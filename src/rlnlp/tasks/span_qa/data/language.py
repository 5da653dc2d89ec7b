"""The defaults that depend on the script of the training contexts."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rlnlp.tasks.span_qa.data.reader import Question
from rlnlp.tasks.span_qa.data.scripts import KOREAN, UNSPACED, is_non_latin, script_of
from rlnlp.training.task import Chosen

ENGLISH_ENCODER = "google-bert/bert-base-uncased"
MULTILINGUAL_ENCODER = "google-bert/bert-base-multilingual-cased"
VECTOR_SIZE = 300
_SPACED_ANSWER_TOKENS = 30
_UNSPACED_ANSWER_TOKENS = 100  # a token is then one character, and a word takes several
_DECIDING_SHARE = 0.1  # the wider defaults serve English too, so a minority is enough


def choose_for_script(
    keys: Sequence[str], train: Sequence[Question], earlier: Mapping[str, Any], korean_syllables: bool
) -> Chosen:
    """Choose values for those settings.

    An `earlier` model's vectors and encoder stay, as its weights depend on them.
    """
    contexts = Counter(question.context for question in train)

    def is_common(has_script: Callable[[str], bool]) -> bool:
        return sum(count for context, count in contexts.items() if has_script(context)) > _DECIDING_SHARE * len(train)

    encoder = MULTILINGUAL_ENCODER if is_common(is_non_latin) else ENGLISH_ENCODER
    by_character = (UNSPACED, KOREAN) if korean_syllables else (UNSPACED,)
    has_short_tokens = is_common(lambda context: script_of(context) in by_character)
    longest = _UNSPACED_ANSWER_TOKENS if has_short_tokens else _SPACED_ANSWER_TOKENS
    usual = _settings(ENGLISH_ENCODER, _SPACED_ANSWER_TOKENS) | dict(earlier)
    fitting = _settings(encoder, longest) | dict(earlier)
    fitting["max_answer_tokens"] = max(longest, earlier.get("max_answer_tokens", 0))
    notes = [
        f"model.{key}={fitting[key]} was chosen for the contexts' script" for key in keys if fitting[key] != usual[key]
    ]
    return Chosen({key: fitting[key] for key in keys}, notes)


def _settings(encoder: str, longest: int) -> dict[str, Any]:
    return {"encoder": encoder, "vectors": [f"hf:{encoder}@{VECTOR_SIZE}"], "max_answer_tokens": longest}
