"""Says which weights an unfinished run has, as they may be those of an earlier stage."""

from rlnlp.runs.folder import RunFolder
from rlnlp.training.checkpoints import load_checkpoint


def unfinished_notes(run: RunFolder) -> list[str]:
    if run.result()["status"] == "finished":
        return []
    saved, stages = load_checkpoint(run.reported_weights()), list(run.plan().stages)
    note = f"{run.path} is unfinished, and its weights are from step {saved['step']:,} of stage {saved['stage']}"
    if saved["stage"] in stages[:-1]:
        note += f", before any training in {' or '.join(stages[stages.index(saved['stage']) + 1 :])}"
    return [note]
