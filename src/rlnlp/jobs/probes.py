"""Looks at a model without changing it: gradient diagnostics and sample outputs."""

from functools import partial
from typing import Any

import numpy as np
import torch

from rlnlp.config.choices import baseline_facts, baselines_of
from rlnlp.core import Method, MovingAverage, Sampled, TablePolicy
from rlnlp.core.diagnostics import gradient_moments, measurable_gradient
from rlnlp.data.buckets import Buckets
from rlnlp.jobs.methods import build_baseline
from rlnlp.nn.dropout import dropout_off
from rlnlp.runs.plan import BaselineSettings, DiagnosticsSettings
from rlnlp.training.module import PolicyGradientModule
from rlnlp.training.schedule import reseed
from rlnlp.training.task import Prediction

_SAMPLE_ROWS = 10


def measure_gradients(module: PolicyGradientModule) -> dict[str, float]:
    """Each baseline's gradient on one fixed training batch, without dropout, in float32."""
    settings = module.session.plan.runtime.diagnostics
    if settings is None or module.global_rank:
        return {}
    with dropout_off(module.network), module.preserving_state():
        return _measure_gradients(module, settings)


def _measure_gradients(module: PolicyGradientModule, settings: DiagnosticsSettings) -> dict[str, float]:
    batches = Buckets(module.corpus).shuffled(module.rows.shape[1], np.random.default_rng(0))
    numbers, widths = max(batches, key=lambda batch: len(batch.numbers))  # not the epoch's short one
    rows = torch.from_numpy(numbers).to(module.device)
    batch = module.corpus.batch(rows, widths)
    reseed(module.device, module.session.plan.seed, "diagnostics")
    policy, _, features = module.act(module.network, batch)
    reward = module.reward(batch, partial(module.training_examples, rows))
    parameters = [parameter for parameter in module.trained_part().parameters() if parameter.requires_grad]
    # Only a policy that is itself a table has a true gradient to compare with.
    samples = settings.samples * settings.draws
    exact = measurable_gradient(policy, reward, parameters, samples) if type(policy) is TablePolicy else None
    series = {}
    trained = [module.stage.baseline.name] if module.stage.baseline else []
    for name in dict.fromkeys(baselines_of("sampled", module.session.task.settings) + trained):
        own = name in trained
        if settings.samples < baseline_facts(name).min_samples or (name == "learned" and not own):
            continue  # a critic exists only in the run that trains it
        baseline = module.method.baseline if own else build_baseline(BaselineSettings(name=name), 0).to(module.device)
        if isinstance(baseline, MovingAverage) and not own:
            baseline.observe(reward(policy.sample(settings.samples).outcomes).float().mean())
        method = Method(estimator=Sampled(settings.samples), baseline=baseline)
        moments = gradient_moments(method, policy, reward, parameters, settings.draws, features)
        series[f"gradient/variance/{name}"] = moments.variance
        if exact is not None:
            series[f"gradient/noise/{name}"] = moments.noise(exact)
            if moments.resolves_bias(exact):
                series[f"gradient/bias/{name}"] = moments.bias(exact)
    return series


@torch.no_grad()
def sample_outputs(module: PolicyGradientModule) -> list[Prediction]:
    """The reported output and one draw from the policy, with their rewards, for evenly spaced validation examples."""
    session, task = module.session, module.session.task
    corpus = session.corpus("validation").to(module.device)
    numbers = np.unique(np.linspace(0, len(corpus) - 1, _SAMPLE_ROWS).astype(np.int64))
    examples = [session.examples("validation")[number] for number in numbers]
    batch = corpus.batch(torch.from_numpy(numbers).to(module.device), Buckets(corpus).rows(numbers).widths)
    reseed(module.device, session.plan.seed, "samples")
    module.method.objective.anneal(1.0)
    network, reward = module.network.eval(), module.reward(batch, lambda: examples)
    rows: list[dict[str, Any]] = [
        {"id": example.id, "input": task.prompt(example), "reference": _text(task.references(example)[0])}
        for example in examples
    ]
    drawn = module.act(network, batch).policy.sample(1).outcomes
    for name, outcomes in {"greedy": task.decode(network, batch, examples), "sample": drawn}.items():
        predictions, rewards = task.predictions(examples, batch, outcomes), reward(outcomes)[:, 0].tolist()
        for row, (prediction,), value in zip(rows, predictions, rewards, strict=True):
            row |= {name: _text(prediction[task.output]), f"{name}_reward": value}
    return rows


def _text(output: object) -> str:
    return " ".join(map(str, output)) if isinstance(output, list) else str(output)
