import sys

import pytest


@pytest.fixture
def new_process(tmp_path):
    """Forgets the user's modules, as a later command would not have them."""

    def forget():
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]

    yield forget
    forget()


@pytest.fixture(autouse=True)
def _in_a_project_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # these tests edit a file within a second
    monkeypatch.setattr("rlnlp.config.registry._own_tasks", {})
