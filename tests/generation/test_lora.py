"""Adapters, the reference model, and what is saved and exported."""

import pytest
import torch
import transformers
from generation.tiny_runs import fit
from peft import PeftModel
from running import train
from tiny_speakers import text

import rlnlp
from rlnlp.cli import main
from rlnlp.core import LeaveOneOut, Method, Sampled, Supervised
from rlnlp.errors import UserError
from rlnlp.training.checkpoints import load_checkpoint

PROMPT, COMPLETION = [5, 9, 4], [7, 8, 0]


def auto_class(kind):
    return transformers.AutoModelForSeq2SeqLM if kind == "t5" else transformers.AutoModelForCausalLM


@torch.no_grad()
def plain_log_probs(model):
    if model.config.is_encoder_decoder:
        logits = model(input_ids=torch.tensor([PROMPT]), labels=torch.tensor([COMPLETION])).logits[0]
    else:
        logits = model(input_ids=torch.tensor([PROMPT + COMPLETION])).logits[0, 2:-1]
    return logits.log_softmax(1)[range(3), COMPLETION].tolist()


@torch.no_grad()
def log_probs(scorer):
    return pytest.approx(scorer(text(PROMPT), text(COMPLETION), 1.0)[0].tolist(), abs=1e-4)


@pytest.mark.parametrize(("kind", "rank"), [("gpt2", 2), ("t5", 2), ("gpt2", None), ("t5", None)])
def test_an_export_scores_alike_and_the_reference_is_the_pretrained_model(overrides, pretrained, tmp_path, kind, rank):
    lora = [f"model.lora.rank={rank}"] if rank else []
    run = train(tmp_path / "run", *overrides(kind), *lora, "reward=finished", "objective=mixed")
    assert main(["export", str(run.path), str(tmp_path / "export")]) == 0
    network = rlnlp.load(run.path).network

    base = auto_class(kind).from_pretrained(pretrained(kind))
    assert plain_log_probs(base) == log_probs(network.reference_log_probs) != log_probs(network).expected
    assert plain_log_probs(auto_class(kind).from_pretrained(tmp_path / "export")) == log_probs(network)
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "export").eos_token == "</s>"
    if rank:
        adapted = PeftModel.from_pretrained(base, tmp_path / "export")
        assert plain_log_probs(adapted) == log_probs(network)
        with adapted.disable_adapter():
            assert plain_log_probs(adapted) == log_probs(network.reference_log_probs)

    trained = [weight for name, weight in base.named_parameters() if "lora_" in name or not rank]
    saved = load_checkpoint(run.checkpoint("last"))
    assert saved["weights"].pop("_extra_state")["reference"] == {} and saved["anchor"] is None
    stored = {weight.data_ptr(): weight.numel() for weight in saved["weights"].values()}
    assert sum(stored.values()) == sum(weight.numel() for weight in trained)


@pytest.mark.parametrize("rank", [2, None])
def test_after_a_warm_start_the_reference_is_the_warm_started_model(datamodule, rank):
    data = datamodule("llama", lora={"rank": rank})
    network = data.task.network()
    untrained = log_probs(network).expected
    fit(data, Method(Supervised()), network=network)
    warm_started = log_probs(network).expected
    fit(data, Method(estimator=Sampled(samples=4), baseline=LeaveOneOut(), kl=0.1), network=network, steps=2)
    assert log_probs(network.reference_log_probs) == warm_started
    assert log_probs(network) != warm_started
    assert log_probs(network.reference_log_probs) != untrained


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"lora": {"rank": 2, "target_modules": ["nothing"]}}, "does not fit"),
        ({"lora": {"rank": 2, "target_modules": ["lm_head"]}}, "cannot include the output layer"),
        ({"max_new_tokens": 361}, "attends to 400 tokens, and these settings may need 401"),
        ({"pretrained": None}, "needs a language model"),
    ],
)
def test_settings_that_do_not_fit_the_model_are_refused(datamodule, settings, complaint):
    with pytest.raises(UserError, match=complaint):
        datamodule(**settings).task.network()
