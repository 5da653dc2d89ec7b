import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tiny_encoder import save_tiny_encoder
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from rlnlp.errors import UserError
from rlnlp.nn.pretrained import (
    encode,
    fetch_encoder,
    identify_encoder,
    load_encoder,
    load_tokenizer,
    max_input_length,
    save_encoder,
)

FAMILIES = ["bert", "albert", "roberta", "distilbert", "electra", "xlm-roberta", "camembert"]
PIECES = torch.arange(2, 20).reshape(3, 6)
MASK = torch.arange(6) < torch.tensor([[6], [4], [1]])
SEGMENTS = (torch.arange(6) >= 2).long().expand(3, 6)


class RecordOperations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.add(operation.overloadpacket.__name__)
        return operation(*args, **(kwargs or {}))

    def synchronised(self):
        return self.names & {"_local_scalar_dense", "nonzero", "is_nonzero", "item", "equal"}


def random_model(family, attention="sdpa"):
    sizes = {"hidden_dim": 16} if family == "distilbert" else {"intermediate_size": 16}
    if family in ("roberta", "xlm-roberta", "camembert"):
        sizes["type_vocab_size"] = 1
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=20,
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=12,
        initializer_range=0.5,
        **sizes,
    )
    torch.manual_seed(0)
    return transformers.AutoModel.from_config(config, attn_implementation=attention).eval()


@pytest.fixture
def source(tmp_path):
    return save_tiny_encoder(tmp_path / "source")


def drop_weights(folder, part):
    weights = {name: value.clone() for name, value in load_file(folder / "model.safetensors").items()}
    save_file({name: value for name, value in weights.items() if part not in name}, folder / "model.safetensors")


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("family", FAMILIES)
def test_encode_equals_the_ordinary_call_and_never_waits_for_the_device(family, attention):
    model = random_model(family, attention)
    token_types = {"token_type_ids": SEGMENTS} if family in ("bert", "albert", "electra") else {}
    expected = model(input_ids=PIECES, attention_mask=MASK.long(), output_hidden_states=True, **token_types)
    with RecordOperations() as recorded:
        last = encode(model, PIECES, SEGMENTS, MASK)
        layers = encode(model, PIECES, SEGMENTS, MASK, all_layers=True)
    assert not recorded.synchronised()
    assert_close(last, (expected.last_hidden_state,))
    assert len(layers) == 3
    assert_close(layers, tuple(expected.hidden_states))


def test_the_recorder_sees_a_wait():
    with RecordOperations() as recorded:
        bool(MASK.all())
    assert recorded.synchronised()


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_model_that_reads_masks_differently_gets_the_ordinary_one():
    model = random_model("deberta-v2", "eager")
    expected = model(input_ids=PIECES, attention_mask=MASK.long()).last_hidden_state
    assert_close(encode(model, PIECES, SEGMENTS, MASK), (expected,))


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_a_row_of_padding_stays_finite_in_mixed_precision(attention):
    with torch.autocast("cpu", torch.bfloat16):
        (hidden,) = encode(random_model("bert", attention), PIECES, SEGMENTS, torch.zeros_like(MASK))
    assert hidden.isfinite().all()


@pytest.mark.parametrize("family", FAMILIES)
def test_max_pieces_is_exactly_what_fits(tmp_path, family):
    model = random_model(family)
    model.config.save_pretrained(tmp_path)
    model(input_ids=torch.full((1, max_input_length(tmp_path)), 5))
    with pytest.raises((IndexError, RuntimeError)):
        model(input_ids=torch.full((1, max_input_length(tmp_path) + 1), 5))


def test_a_saved_encoder_stands_alone_and_loads_quietly(tmp_path, source, capfd):
    original = transformers.BertModel.from_pretrained(source).half()
    original.save_pretrained(source)
    capfd.readouterr()
    save_encoder(str(source), tmp_path / "saved")
    shutil.rmtree(source)
    model = load_encoder(tmp_path / "saved")
    assert capfd.readouterr() == ("", "")
    assert not model.training
    assert_close(model.state_dict(), original.float().state_dict(), atol=0, rtol=0)
    assert load_tokenizer(tmp_path / "saved").encode("Ab 1?").tokens == ["[CLS]", "a", "##b", "1", "?", "[SEP]"]
    assert max_input_length(tmp_path / "saved") == 64


def test_the_tokenizer_neither_pads_nor_truncates(source):
    tokenizer = load_tokenizer(source)
    tokenizer.enable_padding(length=8)
    tokenizer.enable_truncation(8)
    tokenizer.save(str(source / "tokenizer.json"))
    assert [len(load_tokenizer(source).encode("a" * letters)) for letters in (1, 20)] == [3, 22]


def test_a_missing_pooler_is_fine_and_draws_nothing_from_the_runs_generator(source):
    drop_weights(source, "pooler")
    before = torch.get_rng_state()
    fetch_encoder(str(source))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda folder: drop_weights(folder, "layer.1.output"), r"encoder\.layer\.1\.output"),
        (lambda folder: edit_json(folder / "config.json", intermediate_size=8), "intermediate"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "Could not load"),
        (lambda folder: (folder / "config.json").unlink(), "Could not load"),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "tokenizer"),
        (shutil.rmtree, "There is no folder"),
    ],
    ids=["missing weights", "wrong shape", "damaged weights", "no config", "no tokenizer", "no folder"],
)
def test_a_broken_encoder_is_one_paragraph(source, damage, why):
    damage(source)
    with pytest.raises(UserError, match=why) as caught:
        fetch_encoder(str(source))
    assert "\n" not in str(caught.value)


def test_a_failure_at_the_hub_is_one_paragraph(monkeypatch):
    def fail(*_, **__):
        raise OSError("We couldn't connect.\nA long explanation.")

    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", fail)
    with pytest.raises(UserError, match=r"owner/model: We couldn't connect\. Check the name and the network"):
        fetch_encoder("owner/model")


def test_code_beside_a_model_is_never_run(tmp_path, source):
    (source / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    auto_map = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    edit_json(source / "config.json", model_type="custom", auto_map=auto_map)
    with pytest.raises(UserError, match="custom code"):
        fetch_encoder(str(source))
    assert not (tmp_path / "ran").exists()


def test_a_saved_encoder_is_never_read_from_a_pickle(source):
    torch.save(load_file(source / "model.safetensors"), source / "pytorch_model.bin")
    (source / "model.safetensors").unlink()
    with pytest.raises(UserError, match="safetensors"):
        load_encoder(source)


def test_identity_follows_a_folders_content(tmp_path, source):
    copy = shutil.copytree(source, tmp_path / "copy")
    assert identify_encoder(str(copy)) == identify_encoder(str(source))
    drop_weights(copy, "pooler")
    assert identify_encoder(str(copy)) != identify_encoder(str(source))
    assert identify_encoder("owner/model") == "owner/model"
