from itertools import count
from types import SimpleNamespace

import loops
import pytest
import timing
import torch
from processes import attempt, time_command
from running import TINY
from table import Comparison, Entry, Measurement, lines
from torch.autograd import DeviceType
from torch.autograd.profiler_util import FunctionEvent

from rlnlp.training.module import PolicyGradientModule


def run_rounds(monkeypatch, durations, device):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def loop(lap):
        for number in count():
            lap()
            clock.now += durations[number]

    return timing.time_rounds(loop, 3, 10, torch.device(device))


def test_warming_up_is_kept_out_of_the_rounds(monkeypatch):
    found = run_rounds(monkeypatch, [9, 2, 4, 3], "cpu")
    assert (found.seconds, found.warm_up, found.cost, found.gpu_busy) == ([2, 4, 3], 6, 0.3, None)


def test_a_gpu_is_busy_while_any_kernel_runs_in_a_round_of_its_own(monkeypatch):
    def event(device, start, end, **options):
        return FunctionEvent(0, "kernel", 0, start * 1e6, end * 1e6, device_type=device, **options)

    kernels = [event(DeviceType.CUDA, *span) for span in [(3, 4), (0, 1.5), (0.5, 1), (1, 2)]]
    calls = []
    profiler = SimpleNamespace(
        start=lambda: calls.append(timing.time.perf_counter()),
        stop=lambda: calls.append(timing.time.perf_counter()),
        events=lambda: [*kernels, event(DeviceType.CPU, 0, 9), event(DeviceType.CUDA, 0, 4, is_user_annotation=True)],
    )
    monkeypatch.setattr(timing, "profile", lambda **_: profiler)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: 123)
    found = run_rounds(monkeypatch, [20, 10, 4, 4, 4, 9], "cuda")
    assert (found.seconds, found.warm_up, found.gpu_busy, found.peak_bytes) == ([4, 4, 4], 22, 0.75, 123)
    assert calls == [42, 51]


def test_the_package_trains_on_as_many_examples_as_it_is_credited_with(monkeypatch):
    seen, training_step = [], PolicyGradientModule.training_step

    def recording_step(module, batch, batch_idx):
        seen.append(batch.micro_batches[0, 0].tolist())
        return training_step(module, batch, batch_idx)

    monkeypatch.setattr(PolicyGradientModule, "training_step", recording_step)
    overrides = ["task=babi", *TINY, "trainer.accelerator=cpu"]
    found = loops.time_package(overrides, "main", 4, 3)  # an epoch has six batches, so the rounds cross epochs
    with loops.open_session(overrides) as session:
        plain_loops_batches = loops.bucketed_batches(session, "main", 4)
    assert (len(found.seconds), found.count) == (3, 4 * 16)
    assert seen == 4 * plain_loops_batches


def test_the_work_between_steps_is_timed():
    validation, checkpoint = loops.time_between_steps(["task=babi", *TINY], "main", 8, 2)
    assert (validation.count, len(validation.seconds), checkpoint.count, len(checkpoint.seconds)) == (8, 2, None, 2)


def test_typical_batches_span_the_sizes():
    assert loops.typical(range(100), lambda size: -size, 4) == [87, 62, 37, 12]


def test_the_table_compares_rates_and_says_what_was_not_measured():
    entries = [
        Entry("ours", Measurement([1, 2, 4], 2**30, count=100)),
        Entry("plain", Measurement([3], 2**29, count=10), "2x"),
        Entry("peer", attempt(__import__, "no_such_peer")),
    ]
    ours, plain, peer = lines(Comparison("Work", entries))
    assert "| 50.0 examples/s | 25.0 to 100 |" in ours
    assert "| 15.0x | 2x |" in plain
    assert "| not measured |" in peer
    assert "no_such_peer is not installed" in peer


@pytest.mark.parametrize("options", [{}, {"status": 1, "until": "main:"}])
def test_a_command_that_fails_is_not_timed(options):
    assert attempt(time_command, "nonsense", **options).startswith("There is no command")
