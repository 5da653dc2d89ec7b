"""The settings of dialogue data."""

from pydantic import Field, PositiveInt

from rlnlp.runs.plan import DataSettings, DemoData, FileData


class SmallTalk(DemoData):
    """The generated demo."""

    subtitles: None = None  # conf/task/dialogue.yaml gives it to all data


class ConversationFiles(FileData):
    """Any of the formats that dialogue reads."""

    # Whether plain text is cleaned of subtitles' markup. If None, only that of OpenSubtitles is.
    subtitles: bool | None = True


class DailyDialog(ConversationFiles):
    """The settings of `data=dailydialog`."""


class Films(ConversationFiles):
    """A corpus with no official split, from which whole films are held out."""

    validation_share: float = Field(gt=0, lt=0.5)
    test_share: float = Field(ge=0, lt=0.5)


class OpenSubtitles(Films):
    """The settings of `data=opensubtitles`."""

    url: str
    max_lines: PositiveInt


DATA: dict[str, type[DataSettings]] = {
    "demo": SmallTalk,
    "dailydialog": DailyDialog,
    "cornell": Films,
    "opensubtitles": OpenSubtitles,
    "files": ConversationFiles,
}
