import pytest
import torch

from rlnlp.config.composing import plans_for
from rlnlp.runs.plan import TrainerSettings
from rlnlp.training.devices import training_precision

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("overrides", "has_instructions", "expected"),
    [
        ("task=dcnplus size=paper", True, "bfloat16"),
        ("task=dcnplus size=paper", False, "float32"),
        ("task=dcnplus size=paper trainer.precision=float32", True, "float32"),
        ("task=dcnplus", True, "float32"),
        ("task=refresh size=paper", True, "float32"),
    ],
)
def test_only_large_models_take_a_cpus_bfloat16(monkeypatch, overrides, has_instructions, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_instructions)
    (plan,) = plans_for(overrides.split())
    assert training_precision(CPU, plan.trainer) == expected


def test_a_run_from_before_the_setting_resumes_in_float32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    (plan,) = plans_for(["task=dcnplus", "size=paper"])
    stored = TrainerSettings.checked(plan.trainer.model_dump(exclude={"cpu_bfloat16"}))
    assert training_precision(CPU, stored) == "float32"
