"""Questions as tensors, for the readers whose tokens are words."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rlnlp.data.corpus import Axis, Corpus, id_table
from rlnlp.data.vectors.word_vectors import WordVectors
from rlnlp.tasks.span_qa.data.reader import Question
from rlnlp.tasks.span_qa.encoding.answers import Passages, encode_answers, unknown_notes
from rlnlp.tasks.span_qa.encoding.pairs import NULL_SUBWORD, PairEncoding
from rlnlp.tasks.span_qa.encoding.tokens import Texts
from rlnlp.tasks.span_qa.spans import Spans

CHARACTER_IDS = 4096  # code points are hashed to these, so that no character is unknown
_SPELLING_LETTERS = 16
_STEM_LETTERS = 5
_USUAL_QUESTION_TOKENS = 24
_NULL_TOKEN = " "  # no text has a space as a token
_UNKNOWN_WORD = "\U00013000"  # a hieroglyph, to see what a table gives a word that it lacks


def encode_words(
    questions: Sequence[Question],
    vectors: WordVectors,
    pairs: PairEncoding | None,
    spans: Spans,
    korean_syllables: bool = True,
) -> Corpus:
    passages, vocabulary = Passages(questions), id_table()
    in_contexts, in_queries = passages.contexts.words(korean_syllables), passages.queries.words(korean_syllables)
    context = {"token": (_to_ids(passages.contexts, in_contexts, vocabulary), vocabulary[_NULL_TOKEN])}
    question = {"question_token": _to_ids(passages.queries, in_queries, vocabulary)}
    paired = Corpus({})
    if pairs:
        paired, context_subwords, query_subwords = pairs.encode(passages)
        context["subword"] = (context_subwords.covering(in_contexts), NULL_SUBWORD)
        question["question_subword"] = (query_subwords.covering(in_queries) + pairs.before_question).astype(np.int32)
    answers = encode_answers(passages, in_contexts, spans, context)
    main_axes = {
        "context": answers.axes["context"],
        "question": Axis.of(np.diff(passages.queries.edges(in_queries)), _USUAL_QUESTION_TOKENS, **question),
    }
    tables = _token_tables(list(vocabulary), vectors)
    is_unknown = (tables["vectors"] == vectors.lookup([_UNKNOWN_WORD]).half()).all(1).numpy()
    return Corpus(
        main_axes | paired.axes | answers.axes,
        answers.columns | paired.columns,
        answers.tables | tables,
        answers.notes + paired.notes + unknown_notes(is_unknown[context["token"][0]], "model.vectors"),
        (paired if pairs else answers).cut,
    )


def _to_ids(texts: Texts, tokens: np.ndarray, vocabulary: defaultdict[str, int]) -> np.ndarray:
    joined = texts.joined
    return np.array([vocabulary[joined[start:end]] for start, end in zip(*tokens.T.tolist(), strict=True)], np.int32)


def _token_tables(tokens: list[str], vectors: WordVectors) -> dict[str, Tensor]:
    """Return each distinct token's vector, matching forms, shape and spelling. Row 0 is zero, for padding."""
    forms = id_table()
    matched = [(number, forms[t.lower()], forms[t.lower()[:_STEM_LETTERS]]) for number, t in enumerate(tokens, 1)]
    shapes = [(t[0].isupper(), t.isupper(), t[0].isdigit()) for t in tokens]
    code_points = np.array(tokens, f"U{_SPELLING_LETTERS}").view(np.int32).reshape(len(tokens), -1)
    tables = {
        "vectors": vectors.lookup(tokens).half(),
        "forms": torch.tensor(matched, dtype=torch.int32),
        "shapes": torch.tensor(shapes),
        "spellings": torch.from_numpy((code_points % (CHARACTER_IDS - 1) + 1) * (code_points > 0)).short(),
    }
    return {name: torch.cat([torch.zeros_like(table[:1]), table]) for name, table in tables.items()}
