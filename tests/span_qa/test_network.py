import pytest
import torch
from plain_dcnplus import PlainDCN, items_of
from running import TINY_DCN, first_rows, open_session
from tiny_encoder import save_tiny_encoder

from rlnlp.nn import pretrained
from rlnlp.tasks.span_qa.data.reader import Question


def copy_weights(network, plain):
    encoder = network.encoder
    for lstm, masked in zip(plain.lstms, [*encoder.readers, encoder.fusion], strict=True):
        lstm.load_state_dict(masked.lstm.state_dict())
    plain.question_projection.load_state_dict(encoder.question_projection.state_dict())
    plain.sentinels.data = torch.stack([attention.sentinels for attention in encoder.attentions]).detach()
    plain.cell.load_state_dict(network.decoder.cell.state_dict())
    for target, source in zip(plain.scorers, network.decoder.scorers, strict=True):
        for name in ("summary", "second", "third"):
            getattr(target, name).load_state_dict(getattr(source, name).state_dict())
        for joined, token, state in [
            (target.experts, source.first_token, source.first_state),
            (target.gate, source.gate_token, source.gate_state),
        ]:
            joined.load_state_dict({"weight": torch.cat([token.weight, state.weight], 1), "bias": token.bias})


def test_the_network_computes_what_the_plain_one_does(tmp_path):
    session = open_session(tmp_path, *TINY_DCN, "model.word_features=false", "model.pool=4", "model.decoder_steps=4")
    network, corpus = session.network.eval(), session.data.corpus("train")
    for parameter in network.parameters():
        parameter.data *= 3  # so that steps differ, and some runs halt while others go on
    plain = PlainDCN(session.task.settings, corpus.tables["vectors"]).eval()
    copy_weights(network, plain)
    assert sum(p.numel() for p in plain.parameters() if p.requires_grad) - 2 == sum(
        p.numel() for p in network.parameters()
    )

    batch = first_rows(corpus, 24)
    trajectory = network(batch)
    _, log_probs = plain.decode(*plain.encode(items_of(corpus, session.data.examples("train"))[:24]), batch["gold"])
    torch.testing.assert_close(trajectory.cross_entropy(batch["gold"]), -log_probs, atol=1e-3, rtol=1e-4)
    assert len(set((trajectory.greedy().log_probs != 0).sum(-1).flatten().tolist())) > 1

    ours = torch.autograd.grad(
        trajectory.cross_entropy(batch["gold"]).sum(), network.encoder.readers[0].lstm.weight_ih_l0_reverse
    )
    theirs = torch.autograd.grad(-log_probs.sum(), plain.lstms[0].weight_ih_l0_reverse)
    assert (ours[0] - theirs[0]).norm() < 1e-3 * theirs[0].norm()


SWITCHES = [
    "model=dcnplus",
    "model=dcn",
    "model.experts=false",
    "model.coattention_layers=1",
    "model.scorer=mlp",
    "model.decoder_steps=1",
    "model.end_sees_start=true",
    "model.encoder={encoder}",
]


@pytest.mark.parametrize("switch", SWITCHES)
def test_neither_padding_nor_other_rows_change_a_loss_or_its_gradient(tmp_path, switch):
    encoder = save_tiny_encoder(tmp_path / "encoder") if "encoder" in switch else None
    session = open_session(tmp_path / "run", *TINY_DCN, switch.format(encoder=encoder))
    network = session.network.eval()
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    results = []
    for rows, padding in [(1, 0), (5, 70)]:
        batch = first_rows(session.data.corpus("train"), rows, padding)
        loss = network(batch).cross_entropy(batch["gold"])[0]
        results.append((loss, torch.autograd.grad(loss, parameters)))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_each_token_gets_the_encoders_vector_for_its_first_piece(tmp_path):
    encoder = save_tiny_encoder(tmp_path / "encoder", layers=1)
    session = open_session(tmp_path / "run", *TINY_DCN, f"model.encoder={encoder}")
    context = " ".join(f"w{number}" for number in range(40))  # more pieces than one window holds
    batch = first_rows(session.task.encode([Question("1", context, "who is it", (), -1, -1)]), 1)
    in_context, in_question = session.network.inputs.contextual(batch)

    model, tokenizer = pretrained.fetch_encoder(str(encoder))
    windows = tokenizer(
        "who is it",
        context,
        truncation="only_second",
        max_length=64,
        return_overflowing_tokens=True,
        padding=True,
        return_tensors="pt",
    )
    states = model(**{key: windows[key] for key in ("input_ids", "token_type_ids", "attention_mask")}).last_hidden_state
    assert len(states) > 1
    first_pieces = {}
    for window in range(len(states)):
        for piece, key in enumerate(zip(windows.sequence_ids(window), windows.word_ids(window), strict=True)):
            first_pieces.setdefault(key, states[window, piece])
    for side, found, count in [(0, in_question, 3), (1, in_context, 40)]:
        wanted = torch.stack([first_pieces[side, word] for word in range(count)])
        torch.testing.assert_close(found[0, :count], wanted, atol=1e-4, rtol=1e-4)
