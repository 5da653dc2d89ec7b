"""The settings of dialogue data."""

from pydantic import Field, PositiveInt

from rlnlp.runs.plan import DataSettings, DemoData, FileData


class SmallTalk(DemoData):
    """The generated demo."""

    # conf/task/dialogue.yaml gives these to all data.
    subtitles: None = None
    max_held_out: None = None


class ConversationFiles(FileData):
    """Any of the formats that dialogue reads."""

    # Whether plain text is cleaned of subtitles' markup. If None, only that of OpenSubtitles is.
    subtitles: bool | None = True
    max_held_out: PositiveInt | None = None  # the most conversations that are scored in validation and in test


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
