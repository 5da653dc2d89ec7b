"""The sweep folder: one run folder per job, and a list of the jobs, written before any of them starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from rlnlp.errors import UserError
from rlnlp.runs.atomic import read_json, write_json
from rlnlp.runs.folder import FORMAT, RunFolder, check_format


@dataclass(frozen=True)
class Job:
    folder: RunFolder
    overrides: list[str]  # as typed on the command line, for example ["task=babi", "seed=1"]

    @property
    def status(self) -> str:
        """`pending` until the job starts, then `running`, `finished` or `failed`. `unreadable` if it has `damage`."""
        if self.damage:
            return "unreadable"
        return self.folder.result()["status"] if self.folder.holds_run() else "pending"

    @property
    def damage(self) -> str | None:
        """The reason why its result or its settings cannot be read, or None if they can."""
        try:
            if self.folder.holds_run() and "status" not in self.folder.result():
                return f"{self.folder.path / 'result.json'} is damaged: it has no status."
            if self.folder.holds_plan():
                self.folder.config()
        except UserError as error:
            return str(error)
        return None

    @property
    def score(self) -> float | None:
        """The validation score that picks checkpoints, once the job has finished."""
        if self.status != "finished":
            return None
        result = self.folder.result()
        return result["metrics"][result["selected_by"]]


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @classmethod
    def open(cls, path: str | Path) -> "SweepFolder":
        folder = cls(Path(path).expanduser())
        if not folder.holds_sweep():
            raise UserError(f"{path} is not a sweep folder: it has no sweep.json.")
        return folder

    @classmethod
    def around(cls, run: RunFolder) -> "SweepFolder | None":
        """The sweep that this run is a job of."""
        sweep = cls(run.path.resolve().parent)
        return sweep if sweep.holds_sweep() else None

    def holds_sweep(self) -> bool:
        return (self.path / "sweep.json").is_file()

    def directory(self) -> str:
        """The directory in which the command was typed. Relative paths start there."""
        return self._record()["directory"]

    def config_dirs(self) -> list[str]:
        """The command's `--config-dir`s. Their files can name code, so check `trust` before reading them."""
        return self._record().get("config_dirs", [])

    def config_name(self) -> str | None:
        """The command's `--config-name`, if it had one."""
        return self._record().get("config_name")

    def is_search(self) -> bool:
        """Whether the jobs were picked one by one, by their scores."""
        return self._record().get("search", False)

    def is_from_an_earlier_format(self) -> bool:
        return self._record()["format"] < FORMAT

    def jobs(self) -> list[Job]:
        rows = self._record()["jobs"]
        if not all(row["folder"].isdecimal() for row in rows):
            raise UserError(f"{self.path / 'sweep.json'} is damaged: a job's folder is not a number.")
        return [Job(RunFolder(self.path / row["folder"]), row["overrides"]) for row in rows]

    def create(self, jobs: list[Job], config_dirs: Sequence[Path] = (), config_name: str | None = None) -> None:
        """List the jobs, of which a search has none yet.

        If the folder holds the same sweep unfinished, as it does when a script is requeued, that sweep continues.
        """
        if self.holds_sweep() and self.jobs() == jobs and any(job.status != "finished" for job in jobs):
            return
        if self.holds_sweep() or RunFolder(self.path).holds_run() or any(job.folder.holds_run() for job in jobs):
            raise UserError(
                f"{self.path} already holds runs, which `resume` would continue. "
                "Nothing was changed. Choose another folder with hydra.sweep.dir=FOLDER."
            )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"Could not make the sweep folder {self.path}: {error.strerror}.") from error
        record = {"format": FORMAT, "directory": str(Path.cwd()), "search": not jobs, "config_name": config_name}
        self._write(record | {"config_dirs": [str(directory) for directory in config_dirs]}, jobs)

    def add(self, job: Job) -> None:
        """Record a job that was not planned. Parallel jobs may call this at once."""
        with FileLock(self.path / ".sweep.lock"):
            known = self.jobs()
            if all(other.folder != job.folder for other in known):
                self._write(self._record(), [*known, job])

    def discard_if_unused(self) -> bool:
        """Free the folder of a sweep that was refused before any job started."""
        if unused := all(job.status == "pending" for job in self.jobs()):
            (self.path / "sweep.json").unlink()
        return unused

    def _record(self) -> dict[str, Any]:
        record = read_json(self.path / "sweep.json")
        check_format(record.get("format"), self.path / "sweep.json")
        return record

    def _write(self, record: dict[str, Any], jobs: list[Job]) -> None:
        rows = [{"folder": job.folder.path.name, "overrides": job.overrides} for job in jobs]
        write_json(self.path / "sweep.json", record | {"jobs": rows})
