"""The sweep folder: one run folder per job, and a list of the jobs, written before any of them starts."""

from dataclasses import dataclass
from pathlib import Path

from rlnlp.errors import UserError
from rlnlp.runs.atomic import read_json, write_json
from rlnlp.runs.folder import FORMAT, RunFolder, check_format


@dataclass(frozen=True)
class Job:
    folder: RunFolder
    overrides: list[str]  # as typed on the command line, for example ["task=babi", "seed=1"]

    @property
    def status(self) -> str:
        """`pending` until the job starts, then `running`, `finished` or `failed`."""
        return self.folder.result()["status"] if self.folder.holds_run() else "pending"


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @classmethod
    def open(cls, path: str | Path) -> "SweepFolder":
        folder = cls(Path(path).expanduser())
        if not folder.holds_sweep():
            raise UserError(f"{path} is not a sweep folder: it has no sweep.json.")
        return folder

    def holds_sweep(self) -> bool:
        return (self.path / "sweep.json").is_file()

    def jobs(self) -> list[Job]:
        record = read_json(self.path / "sweep.json")
        check_format(record.get("format"), self.path / "sweep.json")
        return [Job(RunFolder(self.path / job["folder"]), job["overrides"]) for job in record["jobs"]]

    def add_jobs(self, jobs: list[Job]) -> None:
        known = self.jobs() if self.holds_sweep() else []
        rows = [
            {"folder": job.folder.path.relative_to(self.path).as_posix(), "overrides": job.overrides}
            for job in known + jobs
        ]
        self.path.mkdir(parents=True, exist_ok=True)
        write_json(self.path / "sweep.json", {"format": FORMAT, "jobs": rows})
