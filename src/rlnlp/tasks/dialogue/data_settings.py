"""The settings of dialogue data."""

from pydantic import Field, PositiveInt

from rlnlp.runs.plan import DataSettings, DemoData, FileData


class DailyDialog(FileData):
    pass


class Films(FileData):
    """A corpus with no official split, from which whole films are held out."""

    validation_share: float = Field(gt=0, lt=0.5)
    test_share: float = Field(ge=0, lt=0.5)


class OpenSubtitles(Films):
    url: str
    max_lines: PositiveInt


DATA: dict[str, type[DataSettings]] = {
    "demo": DemoData,
    "dailydialog": DailyDialog,
    "cornell": Films,
    "opensubtitles": OpenSubtitles,
    "files": FileData,
}
