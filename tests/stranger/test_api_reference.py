"""docs/api.md and the docstrings that it is made from."""

import api_reference


def test_the_page_is_current():
    page = api_reference.PAGE.read_text(encoding="utf-8")
    assert page == api_reference.current_page(), "Run python tests/api_reference.py."


def test_every_public_name_has_a_docstring():
    assert api_reference.names_without_a_docstring() == []


def test_a_class_shows_its_own_public_methods_with_their_signatures():
    entry = api_reference.current_page().split("### `rlnlp.core.MovingAverage`")[1].split("###")[0]
    assert "def __init__(self, decay: float = 0.95) -> None:" in entry
    assert "def value(self, trial: Trial) -> Tensor:" in entry
    assert "def forward" not in entry  # it is inherited
    assert "register_buffer" not in entry  # it is in a method's body
