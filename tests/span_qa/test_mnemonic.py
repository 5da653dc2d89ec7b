"""The Mnemonic Reader against the paper's equations, written out here for one unpadded example."""

import math

import pytest
import torch
from running import TINY, first_rows, open_session

from rlnlp.config.composing import plans_for
from rlnlp.tasks.span_qa.models.alignment import AligningBlock, Memory
from rlnlp.tasks.span_qa.models.embedding import CharacterEncoder


def compare(comparison, x, y):
    return comparison.linear(torch.cat([x, y.expand_as(x), x * y, x - y], -1))


def fuse(fusion, x, y):
    candidate, gate = compare(fusion.comparison, x, y).chunk(2, -1)
    return gate.sigmoid() * candidate.relu() + (1 - gate.sigmoid()) * x


def similarity(layer, attended, attending):
    return layer.attended(attended).relu() @ layer.attending(attending).relu().T


def lstm(masked, inputs):
    return masked.lstm(inputs)[0]


def by_the_paper(network, context, question, reattention, mask_diagonal):
    """E is [question, context] and S is [context, context], and a column attends over the rows."""
    x, v = lstm(network.encoder, context), lstm(network.encoder, question)
    aligned, past = [], None
    for block, collector in zip(network.blocks, network.collectors, strict=True):
        e_past = s_past = 0
        if past and reattention:
            e_past = block.gammas[0] * past[0].softmax(1) @ past[1].softmax(0)
            s_past = block.gammas[1] * past[1].softmax(1) @ past[1].softmax(0)
        e = similarity(block.to_question, v, x) + e_past
        h = fuse(block.question_fusion, x, e.softmax(0).T @ v)
        s = (1 - torch.eye(len(h))) * (similarity(block.to_context, h, h) + s_past)
        s = s - 1e9 * mask_diagonal * torch.eye(len(h))
        aligned.append(fuse(block.context_fusion, h, s.softmax(0).T @ h))
        x, past = lstm(collector, torch.cat(aligned, -1) if len(aligned) == 3 else aligned[-1]), (e, s)
    pointer = network.pointer
    q = pointer.question_weights(v).softmax(0).T @ v
    start = pointer.outputs[0](compare(pointer.comparisons[0], x, q).tanh()).softmax(0)
    q = fuse(pointer.fusion, q, start.T @ x)
    end = pointer.outputs[1](compare(pointer.comparisons[1], x, q).tanh()).softmax(0)
    return torch.cat([start, end], 1).log()


@pytest.mark.parametrize(("reattention", "mask_diagonal"), [(True, False), (False, False), (True, True)])
def test_a_padded_batch_gives_what_the_equations_do(tmp_path, reattention, mask_diagonal):
    switches = [f"model.reattention={reattention}", f"model.mask_diagonal={mask_diagonal}"]
    session = open_session(tmp_path, "task=mnemonic_reader", *TINY, "model.hidden=4", *switches)
    network = session.network.eval()
    for parameter in network.parameters():
        parameter.data *= 4  # so that attention is far from uniform
    batch = first_rows(session.data.corpus("train"), 3, padding=5)
    found, _ = network.point(batch)
    for row, (context, question) in enumerate(zip(*network.inputs(batch)[:2], strict=True)):
        real = batch["context_mask"][row]
        wanted = by_the_paper(network, context[real], question[batch["question_mask"][row]], reattention, mask_diagonal)
        torch.testing.assert_close(found[row, real], wanted, atol=1e-3, rtol=1e-3)
        assert found[row, ~real].isneginf().all()


def test_reattention_worked_by_hand():
    # The one question token looked at the two context tokens 3:1. They looked at themselves 1:4 and 1:1.
    to_question = torch.tensor([[[math.log(3)], [0.0]]])
    to_context = torch.tensor([[[0.0, math.log(4)], [0.0, 0.0]]])
    past = Memory(to_question, to_context, to_context.softmax(-1))
    block = AligningBlock(size=2, reattends=True, mask_diagonal=False)
    for layer in (block.to_question, block.to_context):
        layer.attended.weight.data.zero_()  # which leaves only the past
    real = torch.ones(1, 2, dtype=torch.bool)
    _, memory = block(torch.ones(1, 2, 2), torch.ones(1, 1, 2), real, real[:, :1], past)

    gamma = 3
    with_question = [[0.2 * 0.75 + 0.8 * 0.25], [0.5 * 0.75 + 0.5 * 0.25]]
    # The second context token was looked at 4:1, and the first 1:1.
    with_each_other = [[0, 0.2 * 0.8 + 0.8 * 0.2], [0.5 * 0.5 + 0.5 * 0.5, 0]]
    torch.testing.assert_close(memory.to_question[0], gamma * torch.tensor(with_question))
    torch.testing.assert_close(memory.to_context[0], gamma * torch.tensor(with_each_other))


def test_a_spelling_is_the_last_states_of_an_unpadded_lstm():
    speller = CharacterEncoder(hidden=3)
    spellings = torch.tensor([[[5, 6, 7, 0], [8, 0, 0, 0], [0, 0, 0, 0]]])
    found = speller(spellings)[0]
    for row, length in enumerate([3, 1]):
        _, (last, _) = speller.lstm.lstm(speller.embedding(spellings[0, row, :length]))
        torch.testing.assert_close(found[row], last.flatten())
    assert not found[2].any()


def test_the_task_alone_is_the_papers_method():
    (plan,) = plans_for(["task=mnemonic_reader", "data=squad"])
    warm_start, main = plan.stages.values()
    assert (warm_start.objective.name, warm_start.learning_rate) == ("supervised", 8e-4)
    assert (main.objective.name, main.learning_rate) == ("uncertainty", 1e-4)
    assert (main.estimator.name, main.estimator.k, main.baseline.name) == ("top_k", 10, "dynamic_critical")
