"""Records what a run's weights will have seen, those that it starts from included."""

from rlnlp.jobs.session import Session
from rlnlp.runs.folder import RunFolder
from rlnlp.training.checkpoints import unfinished_notes
from rlnlp.training.preparing.overlap import save_hashes


def record_start(session: Session) -> None:
    plan, run = session.plan, session.run
    source = RunFolder.open(plan.init_from) if plan.init_from else None
    trained = session.prepared.trained_inputs(source, trains=not plan.only_scores)
    save_hashes(run.trained_inputs, trained)
    notes = []
    if source:
        notes += source.result().get("starting_notes", []) + unfinished_notes(source)
        if not source.trained_inputs.exists():
            notes.append(f"overlap with the training data of {source.path} is not counted, as it kept no record of it")
        if _picked_on_data(source) == session.prepared.summary()["data"][session.data.reported_split]:
            notes.append(f"{source.path} picked its weights on this {session.data.reported_split} split")
    run.update_result(overlap=session.prepared.overlap_with(trained), starting_notes=notes or None)


def _picked_on_data(run: RunFolder) -> str | None:
    """The fingerprint of the split that picked its weights."""
    plan, data = run.plan(), run.result().get("data", {})
    return data.get(plan.picking_split(data))
