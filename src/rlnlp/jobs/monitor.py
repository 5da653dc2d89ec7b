"""What happens between steps: logging, validation, checkpoints and stopping."""

import signal
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, override

import torch
from pytorch_lightning import Callback

from rlnlp.data.progress_bar import progress_bar
from rlnlp.errors import DivergedError, Interrupted, UserError
from rlnlp.jobs.probes import measure_gradients
from rlnlp.jobs.progress import Position
from rlnlp.runs.scores import score_text
from rlnlp.runs.signals import handle_stops
from rlnlp.training.checkpoints import load_checkpoint, save_checkpoint, trained_weights
from rlnlp.training.devices import from_each_process
from rlnlp.training.module import PolicyGradientModule
from rlnlp.training.optimization.python_state import SavedState
from rlnlp.training.stalling import StallWatch


class Monitor(Callback):
    """`on_rows` is called whenever the run's series have grown."""

    def __init__(self, module: PolicyGradientModule, on_rows: Callable[[], None]) -> None:
        self.module = module
        self.session = module.session
        self.run = module.session.run
        self.on_rows = on_rows
        self.position = Position(module.stage_name)
        self._own_signal = self._agreed_signal = 0
        self._stall_watch = StallWatch(module.reward.settings)
        self._notes: set[str] = set()
        self._last = load_checkpoint(path) if (path := self.run.checkpoint("last")).exists() else None
        if self._last:
            saved = Position(**self._last["position"])
            self.position = saved if saved.stage == module.stage_name else saved.next_stage(module.stage_name)

    @override
    def on_train_start(self, *_: Any) -> None:
        module, position = self.module, self.position
        self._clock = self._saved_at = time.perf_counter()
        self._leads = module.global_rank == 0
        # In place of Lightning's handlers, which stop in mid-step or exit with 0.
        handle_stops(self._ask_to_stop)
        if self._last:
            same_stage = self._last["position"]["stage"] == position.stage
            module.restore(self._last, same_stage)
            if same_stage and (states := self._last.get("baseline_attributes")):
                if problem := self._unsaved(states):
                    raise UserError(problem)
                module.baseline_state.load(states[module.global_rank]["values"], module.device)
            self._last = None
        self._bar = progress_bar(
            position.stage, module.schedule.steps, "step", initial=position.step, disable=not self._leads
        )
        self._shown: dict[str, str] = {}
        module.try_largest_batch()

    @override
    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        position, schedule, plan = self.position, self.module.schedule, self.session.plan
        position.step += 1
        self._bar.update()
        interval = max(1, round(plan.trainer.validate_every * schedule.steps_per_epoch))
        validating = position.step % interval == 0 or position.step == schedule.steps
        logging = validating or position.step % plan.runtime.log_every == 0
        if not logging and plan.trainer.processes > 1:
            return  # agreeing on the clock and on signals would make every step wait
        if logging:
            row = self._read_series()
            self._log(row | self._validate() | measure_gradients(self.module) if validating else row)
        overdue: int = time.perf_counter() - self._saved_at > 60 * plan.runtime.checkpoint_minutes
        overdue, self._agreed_signal = self._agree(overdue, self._own_signal)
        if position.finished or overdue or self._agreed_signal:
            if not logging:
                self._log(self._read_series())
            self._save()
        trainer.should_stop = position.finished or bool(self._agreed_signal)

    @property
    def stop_signal(self) -> int:
        """Alone, a signal during the last save counts too. Among several processes, only what all have heard of."""
        return self._own_signal if self.session.plan.trainer.processes == 1 else self._agreed_signal

    def close(self) -> None:
        if hasattr(self, "_bar"):
            self._bar.close()

    def _ask_to_stop(self, number: int, _: Any) -> None:
        if number == self._own_signal == signal.SIGINT and self.session.plan.trainer.processes == 1:
            raise Interrupted(number, self.run.path)  # a second Ctrl-C does not wait for the save
        # Slurm may send SIGTERM after the signal that requeues a job, which must not be forgotten.
        if self._own_signal in (0, signal.SIGINT, signal.SIGTERM):
            self._own_signal = number

    def _agree(self, *flags: int) -> list[int]:
        if self.session.plan.trainer.processes == 1:
            return list(flags)
        shared = torch.tensor(flags, dtype=torch.long, device=self.module.device)
        torch.distributed.all_reduce(shared, torch.distributed.ReduceOp.MAX)
        return shared.tolist()

    def _read_series(self) -> dict[str, float]:
        """Means since the last row. Nothing is validated or saved before this has found them all finite."""
        steps = torch.stack(self.module.unread).cpu().double()
        self.module.unread.clear()
        names = self.module.series_names
        if not steps.isfinite().all():
            step, column = (~steps.isfinite()).nonzero()[0].tolist()
            raise DivergedError(
                f"train/{names[column]} became {steps[step, column].item()} at step "
                f"{self.position.step - len(steps) + step + 1} of stage {self.position.stage}. "
                f"Try a lower stages.{self.position.stage}.learning_rate."
            )
        examples = steps[:, 0]
        means = (examples @ steps / examples.sum()).tolist()
        row = {f"train/{name}": mean for name, mean in zip(names[1:], means[1:], strict=True)}
        row["train/learning_rate"] = self.module.schedule.learning_rate(self.position.step - 1)
        row["train/examples_per_second"] = examples.sum().item() / self._tick()
        return row

    def _validate(self) -> dict[str, float]:
        module, position, session, settings = self.module, self.position, self.session, self.session.plan.trainer
        if not module.weights.average.isfinite().all():
            raise DivergedError(f"The weights became non-finite at step {position.step} of stage {position.stage}.")
        with module.weights.averaged():
            scores, score = module.validate("validation")
            row = {f"val/{name}": value for name, value in scores.items()}
            if "selection" in session.splits:
                selection_scores, score = module.validate("selection")
                row |= {f"selection/{name}": value for name, value in selection_scores.items()}
            # A task may sample as it validates, and so score differently in each process. The leader's score decides.
            score = from_each_process(score, settings.processes)[0]
            best = score if position.best_score is None else max(score, position.best_score)
            if self._leads and (score == best or not session.keeps_best):
                contents = {"weights": trained_weights(module.network), "stage": position.stage, "step": position.step}
                save_checkpoint(self.run.checkpoint("best"), contents)
        position.stale_validations = position.stale_validations + 1 if best == position.best_score else 0
        position.best_score = best
        position.finished = position.step == module.schedule.steps or position.stale_validations == settings.patience
        shown = session.task.headline if session.task.headline in scores else next(iter(scores))
        self._shown[f"val/{shown}"] = score_text(scores[shown])
        return row

    def _log(self, row: dict[str, float]) -> None:
        position = self.position
        self._tick()
        position.series_rows += 1
        if not self._leads:
            return
        where = {"step": position.earlier_steps + position.step, "stage": position.stage, "seconds": position.seconds}
        self.run.append_series(where | row)
        self.on_rows()
        self._shown |= {k: f"{row[f'train/{k}']:.3f}" for k in ("loss/supervised", "reward") if f"train/{k}" in row}
        self._bar.set_postfix(self._shown, refresh=False)
        self._note_once(self._stall_watch.note(row, position.step, position.finished))

    def _note_once(self, note: str | None) -> None:
        if note and note not in self._notes:
            self._notes.add(note)
            self._bar.write(f"Note: {note}", file=sys.stderr)

    def _save(self) -> None:
        states = from_each_process(self.module.baseline_state.save(), self.session.plan.trainer.processes)
        if self._leads:
            progress = {"position": asdict(self.position), "baseline_attributes": states}
            save_checkpoint(self.run.checkpoint("last"), self.module.snapshot() | progress)
            if not self.position.finished:
                self._note_once(self._unsaved(states))
        self._saved_at = time.perf_counter()

    def _unsaved(self, states: list[SavedState]) -> str | None:
        if not (lost := [name for state in states for name in state["lost"]]):
            return None
        return (
            f"Stage {self.position.stage} cannot be resumed: a checkpoint cannot hold the attribute `{lost[0]}` of the "
            f"baseline {type(self.module.method.baseline).__name__}. Keep its state in buffers, tensors or plain "
            "Python values, or write get_extra_state and set_extra_state."
        )

    def _tick(self) -> float:
        """Seconds since the last call, which are added to the run's."""
        earlier, self._clock = self._clock, time.perf_counter()
        self.position.seconds += self._clock - earlier
        return self._clock - earlier
