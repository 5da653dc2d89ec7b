import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rlnlp.data.cache import Cache, code_digest, digest, link_tree
from rlnlp.errors import UserError

JOB = """
import sys, time
from pathlib import Path
from rlnlp.data.cache import Cache

root, seconds = Path(sys.argv[1]), float(sys.argv[2])

def build(folder):
    (folder / "first").write_text("first")
    print("building", flush=True)
    time.sleep(seconds)
    (folder / "second").write_text("second")

assert "torch" not in sys.modules or sys.version_info < (3, 15)  # before that, no import is lazy
print("ready", flush=True)
sys.stdin.readline()
print(*sorted(path.name for path in Cache(root).entry("things", {"n": 1}, build).iterdir()))
"""


def start_jobs(root, count, seconds):
    """Processes that ask for the same entry at the same moment."""
    command = [sys.executable, "-c", JOB, str(root), str(seconds)]
    jobs = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(count)]
    for job in jobs:
        assert job.stdout.readline() == "ready\n"
    for job in jobs:
        job.stdin.close()
    return jobs


def write_note(folder):
    (folder / "note").write_text("whole")


def refuse(*_, **__):
    raise AssertionError("must not be called")


def raising(error):
    def fail(*_):
        raise error

    return fail


def folders_in(path):
    return [child for child in path.iterdir() if child.is_dir()]


def test_eight_cold_processes_build_once(tmp_path):
    lines = []
    for job in start_jobs(tmp_path, 8, 0.3):
        with job:
            lines += job.stdout.read().splitlines()
        assert job.returncode == 0
    assert sorted(lines) == ["building"] + ["first second"] * 8


def test_a_killed_builder_leaves_nothing_that_is_read(tmp_path):
    with start_jobs(tmp_path, 1, 60)[0] as job:
        assert job.stdout.readline() == "building\n"
        job.send_signal(signal.SIGKILL)
    assert len(list(tmp_path.rglob("first"))) == 1

    entry = Cache(tmp_path).entry("things", {"n": 1}, write_note)
    assert [path.name for path in entry.iterdir()] == ["note"]
    assert folders_in(tmp_path / "things") == [entry]


def test_an_existing_entry_is_returned_without_writing(tmp_path):
    entry = Cache(tmp_path).entry("things", {"n": 1}, write_note)
    assert entry == tmp_path / "things" / digest({"n": 1})
    for lock in tmp_path.rglob("*.lock"):
        lock.unlink()
    os.utime(entry.parent, ns=(0, 0))
    assert Cache(tmp_path).entry("things", {"n": 1}, refuse) == entry
    assert entry.parent.stat().st_mtime_ns == 0


@pytest.mark.parametrize("error", [ValueError("a bug"), PermissionError(errno.EACCES, "Denied", "input.json")])
def test_a_builders_own_error_passes_through_and_leaves_nothing(tmp_path, error):
    with pytest.raises(type(error)):
        Cache(tmp_path).entry("things", {}, raising(error))
    assert folders_in(tmp_path / "things") == []
    assert (Cache(tmp_path).entry("things", {}, write_note) / "note").exists()


def test_an_unwritable_cache_names_the_setting(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="cache_dir="):
        Cache(tmp_path / "file").entry("things", {}, refuse)


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), Exception(f"I/O error: {os.strerror(errno.EDQUOT)}")]
)
def test_a_full_disk_names_the_setting(tmp_path, error):
    with pytest.raises(UserError, match="cache_dir="):
        Cache(tmp_path).entry("things", {}, raising(error))
    assert folders_in(tmp_path / "things") == []


def test_entries_are_as_readable_as_the_users_other_files(tmp_path):
    entry = Cache(tmp_path).entry("things", {}, lambda folder: (folder / "private").touch(mode=0o600))
    (tmp_path / "ordinary").touch()
    assert (entry / "private").stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_digest_depends_on_values_and_not_on_key_order():
    assert digest({"a": 1, "b": {"c": 2, "d": 3}}) == digest({"b": {"d": 3, "c": 2}, "a": 1})
    assert len({digest({"a": value}) for value in (1, "1", True, None, [1, 2], [2, 1])}) == 6
    assert digest({}) == "44136fa355b3678a1146"  # printf '{}' | sha256sum


def test_code_digest_follows_the_sources_and_not_their_place(tmp_path, monkeypatch):
    def digest_of(place, source):
        package = tmp_path / place / "digested"
        (package / "inner").mkdir(parents=True)
        (package / "__init__.py").touch()
        (package / "notes.txt").write_text(place)
        (package / "inner" / "code.py").write_text(source)
        monkeypatch.syspath_prepend(package.parent)
        code_digest.cache_clear()
        return code_digest("digested")

    assert digest_of("a", "x = 1") == digest_of("b", "x = 1") != digest_of("c", "x = 2")
    assert code_digest("rlnlp.errors") != code_digest("rlnlp.data.cache")


@pytest.mark.parametrize("can_link", [True, False])
def test_link_tree_links_or_else_copies(tmp_path, monkeypatch, can_link):
    (tmp_path / "source/inner").mkdir(parents=True)
    write_note(tmp_path / "source/inner")
    if not can_link:
        monkeypatch.setattr(Path, "hardlink_to", raising(OSError(errno.EXDEV, "another device")))
    link_tree(tmp_path / "source", tmp_path / "run/copy")
    copy = tmp_path / "run/copy/inner/note"
    assert copy.samefile(tmp_path / "source/inner/note") == can_link
    (tmp_path / "source/inner/note").unlink()
    assert copy.read_text() == "whole"


def test_linking_over_an_earlier_copy_leaves_its_source_alone(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "note").write_text(name)
        link_tree(tmp_path / name, tmp_path / "run")
    assert [(tmp_path / name / "note").read_text() for name in ("old", "run")] == ["old", "new"]
