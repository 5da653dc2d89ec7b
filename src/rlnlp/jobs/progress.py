"""How far a run has come."""

from dataclasses import dataclass

from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan
from rlnlp.training.checkpoints import load_checkpoint


@dataclass
class Position:
    """How far a run has come. It is saved with the weights."""

    stage: str
    step: int = 0  # within the stage
    earlier_steps: int = 0
    seconds: float = 0.0  # over all stages
    series_rows: int = 0  # of metrics.jsonl
    best_score: float | None = None
    stale_validations: int = 0
    finished: bool = False

    def next_stage(self, stage: str) -> "Position":
        steps = self.earlier_steps + self.step
        return Position(stage, earlier_steps=steps, seconds=self.seconds, series_rows=self.series_rows)


def saved_position(plan: Plan, run: RunFolder) -> Position:
    path = run.checkpoint("last")
    return Position(**load_checkpoint(path)["position"]) if path.exists() else Position(next(iter(plan.stages)))


def unfinished_stages(plan: Plan, run: RunFolder) -> list[str]:
    position, stages = saved_position(plan, run), list(plan.stages)
    return stages[stages.index(position.stage) + position.finished :]
