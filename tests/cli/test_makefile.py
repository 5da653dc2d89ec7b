"""The Makefile's choice of Python, with stand-ins for the interpreters."""

import shutil
import subprocess
import sys

import pytest
from running import RUN_PY

pytestmark = pytest.mark.skipif(sys.version_info < (3, 15), reason="it needs one Python that is new enough")


def save_older_python(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 11, 7); $2"\n')
    path.chmod(0o755)
    return path


def dry_run(folder, python):
    for name in ("Makefile", ".python-version"):
        shutil.copy(RUN_PY.with_name(name), folder)
    command = ["make", "--no-print-directory", "--dry-run", "run", f"PYTHON={python}"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def mark_installed(folder):
    for name in ("pyproject.toml", "constraints.txt", ".venv/pyvenv.cfg", ".venv/installed"):
        (folder / name).touch()


def test_an_older_python_is_refused_in_one_line(tmp_path):
    refused = dry_run(tmp_path, save_older_python(tmp_path / "python"))
    (line,) = refused.stderr.splitlines()
    assert refused.returncode != 0
    assert "needs Python 3.15" in line


def test_an_older_pythons_environment_is_made_again(tmp_path):
    save_older_python(tmp_path / ".venv/bin/python")
    mark_installed(tmp_path)
    planned = dry_run(tmp_path, sys.executable).stdout
    assert "-m venv --clear .venv" in planned
    assert "pip install" in planned


def test_a_current_environment_is_kept_whatever_the_default_python(tmp_path):
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/python").symlink_to(sys.executable)
    mark_installed(tmp_path)
    planned = dry_run(tmp_path, save_older_python(tmp_path / "python")).stdout
    assert planned.split() == [".venv/bin/python", "run.py", "task=dcnplus"]
