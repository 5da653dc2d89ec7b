"""A machine that lacks something gives a message, or training goes on without it."""

import signal

import pytest
import torch
from interrupting import BABI, signalled

from rlnlp.cli import main
from rlnlp.errors import UserError
from rlnlp.nn.fusion import fusable, fusing
from rlnlp.tasks.babi.task import Babi
from rlnlp.training.devices import choose_device


def test_a_function_that_cannot_be_compiled_runs_as_written(monkeypatch, capsys):
    def without_compiler(graph, inputs, **options):
        attempts.append(None)
        raise RuntimeError("Failed to find C compiler.")

    attempts, compile_with = [], torch.compile
    monkeypatch.setattr(torch, "compile", lambda function, options: compile_with(function, backend=without_compiler))
    square = fusable(0)(lambda x: x * x)
    x = torch.full((1, 2), 3.0, requires_grad=True)
    with fusing(True):
        (square(x) + square(x)).sum().backward()
    assert x.grad.tolist() == [[12, 12]]
    assert len(attempts) == capsys.readouterr().err.count("without torch.compile") == 1


def test_a_functions_own_error_is_not_blamed_on_the_compiler(capsys):
    with fusing(True), pytest.raises(RuntimeError, match="cannot be multiplied"):
        fusable(0)(lambda x: x @ x)(torch.ones(1, 2))
    assert "torch.compile" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("built", "gpu", "runs"),
    [
        ("sm_75 sm_80 sm_90", (8, 9), True),
        ("sm_75 sm_80 sm_90", (6, 1), False),
        ("sm_75 sm_80 sm_90", (12, 0), False),
        ("sm_86 sm_120", (8, 0), False),
        ("sm_90 compute_90", (12, 0), True),
        ("sm_100a compute_100a", (10, 3), False),
        ("gfx90a gfx1100", (9, 0), True),
    ],
)
def test_a_gpu_that_torch_was_not_built_for_is_named(monkeypatch, built, gpu, runs):
    answers = {"is_available": True, "device_count": 1, "get_arch_list": built.split()}
    for name, answer in (answers | {"get_device_capability": gpu, "get_device_name": "Card"}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    if runs:
        assert choose_device("auto").type == "cuda"
    else:
        with pytest.raises(UserError, match=rf"Card: that GPU is sm_{gpu[0]}{gpu[1]}.*trainer.accelerator=cpu"):
            choose_device("auto")
    assert choose_device("cpu").type == "cpu"


@pytest.mark.parametrize(("during", "allocate"), [("network", torch.empty), ("act", torch.empty), ("act", bytearray)])
def test_running_out_of_main_memory_gives_advice(tmp_path, monkeypatch, capsys, during, allocate):
    monkeypatch.setattr(Babi, during, lambda *_: allocate(2**60))
    assert main([*BABI, f"hydra.run.dir={tmp_path}"]) == 1
    assert "Error: The machine ran out of memory. Try trainer.accumulate=2" in capsys.readouterr().err


def test_a_run_stops_cleanly_where_there_is_no_signal_to_requeue(tmp_path, monkeypatch):
    monkeypatch.delattr(signal, "SIGUSR2")
    with signalled(signal.SIGTERM, "main", 1):
        assert main([*BABI, f"hydra.run.dir={tmp_path}"]) == 143
