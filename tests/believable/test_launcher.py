"""The script that starts a run is not part of the user's code."""

import runpy
from pathlib import Path

from rlnlp.plugins import own_code
from rlnlp.runs.identity import identity

RUN_PY_OF_0_3_0 = "5f0d1dbab04bbde638b26514b6b1fb7ffc4e31eba0d1a72363c1fdd7c9a8f8f5"


def test_a_library_that_reads_the_call_stack_does_not_make_the_script_an_input():
    Path("reads_the_stack.py").write_text("import traceback\ntraceback.format_stack()\nreward = print\n")
    Path("script.py").write_text("from rlnlp.plugins import own_code\nown_code.load('baseline', NAME)\n")
    name = "reads_the_stack.py:reward"
    runpy.run_path("script.py", {"NAME": name})
    assert [path.name for path in own_code.files_of("baseline", name)] == ["reads_the_stack.py"]


def test_a_stored_run_that_lists_its_launcher_is_known_without_it():
    def known_as(**code):
        return identity({"format": 2, "data": {"train": "a"}, "inputs": {"code": {"mine.py": "b"} | code}})

    assert known_as(**{"run.py": RUN_PY_OF_0_3_0}) == known_as(**{".venv/bin/rlnlp": "c"}) == known_as()
    assert known_as(**{"run.py": "the user's own"}) != known_as()
