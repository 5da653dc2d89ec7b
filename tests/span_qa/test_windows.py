"""Joining windows, with a reader whose logits say which window they came from."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rlnlp.tasks.span_qa.models.windows import Embedded, Pointers, read_in_windows

NULL = 1000


def batch_of(lengths, abstains, padding=0):
    """Tokens are numbered from 1, and each row's question is its own number."""
    numbers = torch.arange(max(lengths) + abstains + padding) + (1 - abstains)
    mask = numbers <= torch.tensor(lengths)[:, None]
    tokens = numbers.where(numbers > 0, NULL) * mask
    return Embedded(tokens, torch.arange(len(lengths))[:, None], mask, mask[:, :1])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.integers(1, 60), min_size=1, max_size=3),
    st.integers(4, 12),
    st.sampled_from([0, 2, 4, 100]),
    st.booleans(),
    st.integers(0, 20),
)
def test_each_token_is_read_with_its_question_and_as_far_from_an_edge_as_any_window_allows(
    lengths, size, overlap, abstains, padding
):
    def read(window):
        tokens = window.context * window.context_mask
        assert tokens.shape[1] <= size
        first = tokens[:, abstains : abstains + 1].expand_as(tokens)
        return Pointers(torch.stack([tokens + 100 * window.question, first], -1).float(), tokens)

    logits = read_in_windows(read, batch_of(lengths, abstains, padding), size, overlap, abstains).logits
    room = size - abstains
    for row, length in enumerate(lengths):
        firsts = [1]
        while firsts[-1] + room <= length:
            firsts.append(firsts[-1] + room - min(overlap, room // 2))
        for token, (label, first) in enumerate(logits[row, abstains : abstains + length].tolist(), 1):
            depths = {start: min(token - start, start + room - 1 - token) for start in firsts}
            assert label == token + 100 * row
            assert depths[first] == max(depths.values())


def test_the_window_least_willing_to_abstain_speaks_for_the_null_token():
    def read(window):
        tokens = window.context * window.context_mask
        assert (tokens[:, 0] == NULL).all()
        has_answer, is_padding = (tokens == 17).any(1), tokens[:, 1] == 0
        null = 5.0 - 8 * has_answer - 100 * is_padding
        return Pointers(null[:, None, None].expand(-1, tokens.shape[1], 2), tokens)

    logits = read_in_windows(read, batch_of([40, 10], abstains=True), size=6, overlap=0, abstains=True).logits
    assert logits[:, 0].tolist() == [[-3, -3], [5, 5]]
    assert logits[1, 11:].isneginf().all()
