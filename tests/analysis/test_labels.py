"""How a report labels a sweep over the optimizer, the scheduler, callbacks and Lightning's settings."""

import pytest
from fake_runs import write_sweep
from reporting import report_on

from rlnlp.config.composing import plans_for
from rlnlp.runs.sweep import SweepFolder


def sweep_over(folder, *settings):
    """A sweep with made-up scores and real configs."""
    write_sweep(folder, {setting: [70.0 + number] for number, setting in enumerate(settings)})
    for job in SweepFolder(folder).jobs():
        (plan,) = plans_for(job.overrides)
        job.folder.write_config(plan.model_dump(mode="json"))
    return folder


@pytest.mark.parametrize(
    ("common", "swept"),
    [
        ("", ["optimizer=adam", "optimizer=sgd"]),
        ("optimizer=sgd", ["optimizer.momentum=0.5", "optimizer.momentum=0.9"]),
        ("scheduler=step", ["scheduler.gamma=0.5", "scheduler.gamma=0.9"]),
        ("callbacks=early_stopping", ["callbacks.early_stopping.patience=1", "callbacks.early_stopping.patience=2"]),
        ("", ["trainer.limit_train_batches=2", "trainer.limit_train_batches=4"]),
    ],
)
def test_the_label_is_what_was_swept_and_nothing_repeats_it(tmp_path, common, swept):
    table, rows = report_on(sweep_over(tmp_path / "sweep", *(f"{common} {each}".strip() for each in swept)))
    assert [row["setting"] for row in rows] == swept
    assert "also has" not in table


@pytest.mark.parametrize(
    ("swept", "detail"),
    [
        (["optimizer=adamw", "optimizer=adam"], "trainer.weight_decay=0.01"),
        (["scheduler=none", "scheduler=cosine"], "scheduler.target=torch.optim.lr_scheduler.CosineAnnealingLR"),
        (["callbacks=none", "callbacks=early_stopping"], "callbacks.early_stopping.options.monitor=val/score"),
    ],
)
def test_what_a_choice_brings_with_it_is_listed(tmp_path, swept, detail):
    table, rows = report_on(sweep_over(tmp_path / "sweep", *swept))
    assert [row["setting"] for row in rows] == swept
    assert detail in (tmp_path / "report" / "report.md").read_text().replace("\\", "")
    assert "={}" not in table


def test_the_default_optimizer_has_its_name_though_it_was_not_typed(tmp_path):
    folders = [sweep_over(tmp_path / "a", "optimizer=sgd"), sweep_over(tmp_path / "b", "model=lstm")]
    table, _ = report_on(*folders, reference="optimizer=adamw")
    assert "against optimizer=(adamw)" in table
