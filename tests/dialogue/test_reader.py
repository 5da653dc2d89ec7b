import csv
import gc
import gzip
import io
import json
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlnlp.data.files.records import as_record
from rlnlp.errors import UserError
from rlnlp.tasks.dialogue.data.cleaning import rejoin, spoken
from rlnlp.tasks.dialogue.data.conversations import MAX_TURN_CHARACTERS
from rlnlp.tasks.dialogue.data.reader import Exchange, read_exchanges

TALKS = [["Hi, Zoë.", "I'm late!", "你好 🙂", "Bye."], ["Tea?", "Yes."]]
PAIRS = [
    (("Hi, Zoë.",), "I'm late!"),
    (("Hi, Zoë.", "I'm late!"), "你好 🙂"),
    (("I'm late!", "你好 🙂"), "Bye."),
    (("Tea?",), "Yes."),
]
CORNELL = {
    "movie_lines.txt": b"L2 +++$+++ u1 +++$+++ m0 +++$+++ B +++$+++ Caf\xe9  \x97 <u>now</u>.\n"
    b"L1 +++$+++ u0 +++$+++ m0 +++$+++ A +++$+++ Where?\n"
    b"L3 +++$+++ u0 +++$+++ m0 +++$+++ A +++$+++\n",
    "movie_conversations.txt": b"u0 +++$+++ u1 +++$+++ m0 +++$+++ ['L1', 'L2', 'L3']\n",
}


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def srt(*cues):
    """Each cue is its start in seconds and its text, and lasts a second."""
    return "".join(
        f"{number}\n00:{start // 60:02}:{start % 60:02},000 --> 00:{start // 60:02}:{start % 60:02},999\n{text}\n\n"
        for number, (start, text) in enumerate(cues, start=1)
    )


def webvtt(*cues):
    """As `srt`, with the names, notes and settings that are no speech."""
    return "WEBVTT - Tea\nKind: captions\n\nSTYLE\n::cue { color: red }\n\n" + "".join(
        f"cue {start}\n{start // 60:02}:{start % 60:02}.000 --> {start // 60:02}:{start % 60:02}.999 align:start\n"
        f"{text}\n\nNOTE Check this.\n\n"
        for start, text in cues
    )


def table(*rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def sharegpt(turns):
    said = [{"from": ("human", "gpt")[number % 2], "value": turn} for number, turn in enumerate(turns)]
    return [{"from": "system", "value": "Be kind."}, said[0], {"from": "observation", "value": "{}"}, *said[1:]]


def chat(turns):
    return [{"role": ("user", "assistant")[number % 2], "content": turn} for number, turn in enumerate(turns)]


FILES = {
    "turns.jsonl": json_lines({"turns": turns} for turns in TALKS),
    "array.json": json.dumps([{"Turns": turns, "extra": 1} for turns in TALKS], indent=2),
    "chat.jsonl": json_lines({"messages": [{"role": "System", "content": "Be kind."}, *chat(t)]} for t in TALKS),
    "parlai.json": json_lines({"dialogue": [{"text": turn, "act": "inform"} for turn in t]} for t in TALKS),
    "dialog.txt": json_lines({"dialog": turns} for turns in TALKS),
    "marked.txt": "".join("".join(f"{turn} __eou__ " for turn in turns) + "\n" for turns in TALKS),
    "lines.txt": "\n\n".join("\n".join(turns) for turns in TALKS) + "\n",
    "double.txt": "\n\n\n\n".join("\n\n".join(turns) for turns in TALKS) + "\n",
    "sharegpt.jsonl": json_lines({"conversations": sharegpt(turns)} for turns in TALKS),
    "log.csv": table(
        ["Conversation ID", "Text", "Speaker"], *([k, t, "AB"[n % 2]] for k in (0, 1) for n, t in enumerate(TALKS[k]))
    ),
    "log.tsv": table(
        ["id", "role", "text"], *([k, "AB"[n % 2], t] for k in (0, 1) for n, t in enumerate(TALKS[k])), delimiter="\t"
    ),
    "film.vtt": webvtt(*((60 * scene + n, turn) for scene, turns in enumerate(TALKS) for n, turn in enumerate(turns))),
    "film.SRT": srt(*((60 * scene + n, turn) for scene, turns in enumerate(TALKS) for n, turn in enumerate(turns))),
}
SAVED = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no final newline": str.rstrip,
    "blank lines around": lambda text: f"\n \n{text}\n\n",
    "curly apostrophes": lambda text: text.replace("'", "’"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
}


def read(folder, name, content, labelled=True):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_exchanges(folder / name, labelled)


def parse(rows, labelled=True):
    return read_exchanges([as_record(f"row {n}", row) for n, row in enumerate(rows, start=1)], labelled)


def pairs(reading):
    return [(exchange.turns, exchange.reply) for exchange in reading.examples]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_exchanges(tmp_path, name, saved):
    reading = read(tmp_path, f"我的 {name}", SAVED[saved](FILES[name]))
    assert pairs(reading) == PAIRS
    assert len({exchange.id for exchange in reading.examples}) == len(PAIRS)
    assert len(reading.notes) == (name == "double.txt")
    assert gc.isenabled()


@pytest.mark.parametrize("name", FILES)
def test_compressed_files_and_files_without_an_extension(tmp_path, name):
    assert pairs(read(tmp_path, f"{name}.gz", gzip.compress(FILES[name].encode()))) == PAIRS
    assert pairs(read(tmp_path, "data", FILES[name])) == PAIRS


def test_parquet(tmp_path):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table({"messages": [chat(turns) for turns in TALKS]}), tmp_path / "a.parquet")
    assert pairs(read_exchanges(tmp_path / "a.parquet", True)) == PAIRS
    assert pairs(read_exchanges((tmp_path / "a.parquet").rename(tmp_path / "piped"), True)) == PAIRS


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "piped"])
@pytest.mark.parametrize("write", [json.dumps, repr, lambda turns: str(np.array(turns))], ids=["json", "list", "numpy"])
def test_a_cell_may_list_the_turns(tmp_path, name, write):
    assert pairs(read(tmp_path, name, table(["turns"], *([write(turns)] for turns in TALKS)))) == PAIRS


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_a_table_of_messages_and_replies(tmp_path, name):
    rows = [["Context", "Message", "Reply"], ["", "Tea, Ann?", "No.\nThanks."], ["Hi.", "[waves]", "42"]]
    content = "Support chats\n\n" + table(*rows, delimiter=";")
    expected = [(("Tea, Ann?",), "No. Thanks."), (("Hi.",), "[waves]"), (("Hi.", "[waves]"), "42")]
    assert pairs(read(tmp_path, name, content)) == expected
    assert pairs(read(tmp_path, name, content, labelled=False)) == [(("Tea, Ann?",), None), (("Hi.", "[waves]"), None)]


def test_a_log_may_interleave_its_conversations():
    rows = [(1, "Ann", "Tea?"), (2, "Cy", "Hi."), (1, "Ann", "Or soup?"), (2, "Di", "Hello."), (1, "Bo", "Tea.")]
    reading = parse([dict(zip(("chat_id", "speaker", "text"), row, strict=True)) for row in rows])
    assert pairs(reading) == [(("Tea? Or soup?",), "Tea."), (("Hi.",), "Hello.")]


def test_speech_with_commas_is_no_table(tmp_path):
    assert len(read(tmp_path, "a.txt", "Hi, Ann.\nHi, Bo.\nTea, then?\nYes, 1,000 cups.\n").examples) == 3


def test_personas_are_skipped_and_counted(tmp_path):
    lines = ["1 your persona: i row.", "2 tea ?\tyes .\t\tno .|yes .", "3 milk ?\tno .", "1 __SILENCE__\thi", "2 a\tb"]
    reading = read(tmp_path, "a.txt", "\n".join(lines))
    assert [exchange.reply for exchange in reading.examples] == ["yes.", "milk?", "no.", "a", "b"]
    assert reading.examples[3].turns == ("hi",)
    assert reading.notes[0] == "1 persona line was skipped"


TYPED = ["Use x[0] or {a}", "USA: 3, UK: 2", "- np.array (twice)", "<b> is “bold”", "[sighs]"]


@pytest.mark.parametrize(
    "content",
    ["\n".join(TYPED), " __eou__ ".join(TYPED), json.dumps({"dialog": TYPED})],
    ids=["lines", "eou", "dialog"],
)
def test_ordinary_text_is_read_as_typed(tmp_path, content):
    exchanges = read(tmp_path, "a.txt", content).examples
    assert [exchanges[0].turns[0], *(exchange.reply for exchange in exchanges)] == TYPED


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ({"role": "assistant", "function_call": {"name": "f"}}, {"role": "function", "content": "rain"}),
        ({"type": "function_call", "name": "f"}, {"type": "function_call_output", "output": "rain"}),
        (
            {"role": "assistant", "content": [{"type": "tool_use", "name": "f"}]},
            {"role": "user", "content": [{"type": "tool_result", "content": "rain"}]},
        ),
    ],
)
def test_calls_of_tools_are_no_turns(call, result):
    question, answer = chat(["Rain?", "Yes."])
    reading = parse([{"messages": [question, call, result, answer]}])
    assert (pairs(reading), reading.notes) == ([(("Rain?",), "Yes.")], [])


def test_ids_and_sources():
    rows = [{"id": 7.0, "turns": ["a", "b"]}, {"Film": "Up", "turns": ["c", "d"]}, {"movie": 3, "turns": ["e", "f"]}]
    assert [(e.id, e.source) for e in parse(rows).examples] == [("7:2", "7"), ("2:2", "Up"), ("3:2", "3")]


def test_no_exchange_spans_an_empty_turn():
    reading = parse([{"turns": ["a", "b", " ", "c", "d", None]}, {"turns": ["e"]}])
    assert pairs(reading) == [(("a",), "b"), (("c",), "d")]
    assert reading.notes == ["2 turns are empty, and no exchange spans them", "1 conversation has fewer than two turns"]


def test_chat_keeps_only_what_the_two_speakers_say():
    messages = [
        {"role": "user", "content": [{"type": "image_url"}, {"type": "text", "text": "What is\nthis?"}]},
        {"role": "user", "content": "Tell me."},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": {"found": "cat"}},
        {"Role": "assistant", "Content": "A cat [1] ."},
    ]
    reading = parse([{"turns": 2, "messages": messages}])
    assert pairs(reading) == [(("What is this? Tell me.",), "A cat [1] .")]
    assert reading.notes == ["1 message was joined to the one before, from the same role"]


def test_unlabelled_rows_give_one_exchange_each():
    reading = parse([{"id": "x", "turns": ["a", "b", "c"]}, {"turns": ["d", ""]}, {"turns": []}], labelled=False)
    assert reading.examples == [
        Exchange("x", ("b", "c"), None, "x"),
        Exchange("2", ("d",), None, "2"),
        Exchange("3", ("",), None, "3"),
    ]
    assert reading.notes == ["1 conversation is empty"]


@pytest.mark.parametrize("name", ["lines.txt", "double.txt", "film.SRT"])
def test_unlabelled_lines_and_cues_are_messages_of_their_own(tmp_path, name):
    reading = read(tmp_path, name, FILES[name], labelled=False)
    assert pairs(reading) == [((turn,), None) for turns in TALKS for turn in turns]
    assert len({exchange.id for exchange in reading.examples}) == 6


@pytest.mark.parametrize(
    ("tokenised", "expected"),
    [
        (" Say , Jim . I ’ m fine.Thanks ! ", "Say, Jim. I'm fine. Thanks!"),
        ("I ’ Ve told ma ’ am at ten o ' clock .", "I've told ma'am at ten o'clock."),
        ('Say “ cheese ” or " hi " ( twice ) . . .', 'Say "cheese" or "hi" (twice)...'),
        ("It's $ 29.95 , 10 % off , at 8 a . m .", "It's $29.95, 10% off, at 8 a.m."),
        ("Mr.Li of the U.S.A is at www.example.com", "Mr. Li of the U.S.A is at www.example.com"),
        ("My parents ' 30 - minute walk - a long one", "My parents' 30-minute walk - a long one"),
        ("你好，世界。", "你好，世界。"),
    ],
)
def test_tokenised_text_is_rejoined(tokenised, expected):
    assert rejoin(tokenised) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-  Fine.", "Fine."),
        ("<i>-You okay? </ i>", "You okay?"),
        ("-5 degrees (or less), and 1 < 2 > 0", "-5 degrees (or less), and 1 < 2 > 0"),
        ("- (man) JOHN: Great. [sighs]", "Great."),
        ("[Door opens].", ""),
        ("♪ La la ♪", "La la"),
        ("It ain ' t nothin ', get ' em", "It ain't nothin', get 'em"),
        ('" Can´t come at 6: 00...... sorry. "', '"Can\'t come at 6:00... sorry."'),
        ("- 你好。", "你好。"),
        ("🙂", "🙂"),
    ],
)
def test_subtitle_lines_keep_only_speech(line, expected):
    assert spoken(line) == expected


@pytest.mark.parametrize(
    ("cues", "replies"),
    [
        (["<i>- Tea?</i>\n<i>- Yes,\nplease.</i>"], ["Tea?", "Yes, please."]),
        (["Tea? - No."], ["Tea?", "No."]),
        (["Tea?|- No.", "Then go,|now.", "Go<br>away."], ["Tea?", "No.", "Then go, now.", "Go away."]),
        (["ANN: Tea?\nBOB: No."], ["Tea?", "No."]),
        (["If you go,", "I go...", "...too.", "Good"], ["If you go, I go too.", "Good"]),
        (["Well,", "- No."], ["Well,", "No."]),
        (["So...", "What?"], ["So...", "What?"]),
        (["你好", "再见"], ["你好", "再见"]),
        (['{\\an8}<font color="red">Up</font>', "42"], ["Up", "42"]),
        (["", "One.", "[Bang]", "Two.", "Three."], ["Three."]),
    ],
)
def test_cues_become_turns(tmp_path, cues, replies):
    reading = read(tmp_path, "a.srt", srt(*enumerate(["Hi.", *cues])))
    assert [exchange.reply for exchange in reading.examples] == replies


def test_joined_cues_are_counted(tmp_path):
    reading = read(tmp_path, "a.srt", srt(*enumerate(["We went to", "the sea.", "When?"])), labelled=False)
    assert [exchange.turns for exchange in reading.examples] == [("We went to the sea.",), ("When?",)]
    assert reading.notes == ["1 cue was joined to the one before, whose sentence it goes on with"]


def test_cues_are_not_joined_where_no_sentence_has_an_end(tmp_path):
    reading = read(tmp_path, "a.srt", srt(*enumerate(["Hey Bo", "hello Ann", "where is Cy"])), labelled=False)
    assert len(reading.examples) == 3
    assert reading.notes[0].startswith("2 cues start in lower case, but were not joined")


@pytest.mark.parametrize(
    ("cues", "replies"),
    [
        (["<v Ann>Tea,</v>", "<v.loud Bo>no.</v> <v Ann>Oh."], ["Tea,", "no.", "Oh."]),
        (["<c.red>Salt &amp; <i>pepper</i>.</c>", "Room\n42"], ["Salt & pepper.", "Room 42"]),
        (
            [" \ngood<00:00:01.200><c> day</c><00:00:01.400><c> all</c>", "good day all\n ", "good day all\nthanks"],
            ["good day all", "thanks"],
        ),
    ],
    ids=["voices", "markup", "scrolling"],
)
def test_webvtt_cues_become_turns(tmp_path, cues, replies):
    reading = read(tmp_path, "a.vtt", webvtt(*enumerate(["Hi.", *cues])))
    assert [exchange.reply for exchange in reading.examples] == replies


def test_each_film_in_a_folder_is_a_source(tmp_path):
    for name in ("b.srt", "a.srt", "._a.srt", "notes.txt"):
        (tmp_path / name).write_text(srt((1, "Hi."), (2, "Bye.")))
    assert [exchange.source for exchange in read_exchanges(tmp_path, True).examples] == ["a.srt", "b.srt"]


def test_cornell_as_a_folder_either_file_or_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "corpus.zip", "w") as archive:
        for name, content in CORNELL.items():
            (tmp_path / name).write_bytes(content.replace(b"\n", b"\r\n"))
            archive.writestr(f"cornell movie-dialogs corpus/{name}", content)
            archive.writestr(f"__MACOSX/._{name}", b"\0")
    for name in ("", "corpus.zip", *CORNELL):
        assert read_exchanges(tmp_path / name, True).examples == [Exchange("1:2", ("Where?",), "Café — now.", "m0")]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (None, "must hold both"),
        (CORNELL["movie_lines.txt"].replace(b"L3", b"L4"), "conversations.txt, line 1: 'L3' is not in"),
        (CORNELL["movie_lines.txt"].replace(b"L3", b"L1"), "line 3: the id 'L1' was already used"),
        (b"L1 +++$+++ Hi", "line 1: expected 5 fields"),
        (CORNELL["movie_lines.txt"].decode("cp1252").encode(), "saved again as UTF-8"),
    ],
)
def test_damaged_cornell_files_are_refused(tmp_path, lines, message):
    if lines:
        (tmp_path / "movie_lines.txt").write_bytes(lines)
    with pytest.raises(UserError, match=message):
        read(tmp_path, "movie_conversations.txt", CORNELL["movie_conversations.txt"])


LONG = "a" * (MAX_TURN_CHARACTERS + 1)
REFUSED = [
    ("squad.json", '{"version": "1.1", "data": []}', "line 1: no 'turns'.*question answering"),
    ("news.txt", '{"article": "A.", "highlights": "B."}', "line 1: no 'turns'.*summarization"),
    ("a.story", "Text.\n\n@highlight\n\nMore.", "line 3: .*summarization"),
    ("qa1.txt", "1 Mary went home.\n2 Where is Mary? \thome\t1\n", "line 2: .*bAbI"),
    ("story.txt", "1 Mary went home.\n2 Where is Mary? \thome\n", "line 1: .*neither a persona.*bAbI"),
    ("fields.txt", "text:Hi\tlabels:Hello\n", "line 1: .*ParlAI"),
    ("a.csv", "left,right\nHi,Hello\n", "line 2: no 'turns', 'messages' or 'message' among .*left"),
    ("messages.csv", "message\nHi\n", "line 2: no .*'reply'"),
    ("squad.csv", "context,question,answer\nA.,Who?,A\n", "line 2: .*question answering"),
    ("alpaca.csv", "instruction,input,output\nAdd.,1 and 2,3\n", "line 2: both 'input' and 'instruction'"),
    ("stray.csv", "chat_id,text\n1,Hi\n,Hello\n", "line 3: 'chat_id' is empty"),
    ("list.csv", "id,turns\n1,\"['Hi', 'Hel\"\n", "line 2: 'turns' must be a list"),
    ("replies.jsonl", '{"message": "Hi", "reply": ["Hello", "Hey"]}', "line 1: the reply must be text"),
    ("table.txt", 'left,right\nHi,Hello\n"Tea, Ann?",Yes\n', "is a table with ','"),
    ("a.xlsx", "PK", "Save it as CSV"),
    ("piped", gzip.compress(b"Hi\nHello\n"), "line 1: .*If it is compressed"),
    ("pairs.txt", "Hi\tHello\nTea?\tYes\n", "line 1: tabs"),
    ("a.vtt", "WEBVTT\n", "holds no subtitles"),
    ("timing.vtt", "WEBVTT\n\n00:01 --> 00:02\nHi.\n", "line 3: the timing"),
    ("a.ass", "Hi\n", "other than SubRip or WebVTT"),
    ("unnamed", "[Script Info]\nTitle: Tea\n", "other than SubRip or WebVTT"),
    ("renamed.txt", CORNELL["movie_conversations.txt"], "line 1: Cornell"),
    ("title.txt", 'Export\n{"turns": ["a", "b"]}', "line 2: this line is JSON"),
    ("wide.txt", "Hi\nHello\n".encode("utf-16-le"), "line 1: this is not UTF-8"),
    ("latin.srt", srt((1, "Café")).encode("latin-1"), "line 3: this is not UTF-8"),
    (
        "ids.jsonl",
        '{"id": 1, "turns": []}\n{"id": "1", "turns": []}',
        "line 2: the id '1' was already used at .*line 1",
    ),
    ("text.jsonl", '{"turns": "Hi"}', "line 1: 'turns' must be a list"),
    ("number.jsonl", '{"turns": ["Hi", 3]}', "line 1, turn 2: expected text"),
    ("keys.jsonl", '{"turns": [{"say": "Hi"}]}', "line 1, turn 1: no 'content', 'text' or 'value'"),
    ("cut.jsonl", '{"turns": ["\\ud83d"]}', "line 1, turn 1: .*half of a character"),
    ("none.json", "[]", "holds no conversations"),
    ("blank.txt", "\n\n", "is empty"),
    ("alone.txt", "Hi\n", "no conversation with two turns"),
    ("marked.txt", "a __eou__ b __eou__\nc\n", "line 2: no __eou__"),
    ("prose.srt", "Hi\nHello\n", "holds no subtitles"),
    ("timing.srt", srt((1, "Hi.")) + "2\n00:02 --> 00:03\nBye.\n", "line 6: the timing"),
    ("long.txt", f"Hi\n{LONG}", "line 2: .*over the limit"),
    ("long_marked.txt", f"{LONG} __eou__", "line 1: .*over the limit"),
    ("long.jsonl", json.dumps({"turns": [LONG]}), "line 1: .*over the limit"),
    ("long.srt", srt((1, LONG)), "line 3: over the limit"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=[name for name, *_ in REFUSED])
def test_refusals_name_the_file_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(tmp_path, name, content)


WORDS = st.lists(st.sampled_from(["Yes", "No", "Zoë", "你好", "It's"]), min_size=1, max_size=3)
TURNS = st.lists(WORDS.map(lambda words: " ".join(words) + "."), min_size=2, max_size=5)


@settings(max_examples=40, deadline=None)
@given(st.lists(TURNS, min_size=1, max_size=4))
def test_formats_agree_and_no_pair_crosses_a_conversation(tmp_path_factory, talks):
    folder = tmp_path_factory.mktemp("talks")
    talks = [[f"Talk {number}. {turn}" for turn in turns] for number, turns in enumerate(talks)]
    expected = [(tuple(turns[max(n - 2, 0) : n]), turns[n]) for turns in talks for n in range(1, len(turns))]
    files = {
        "a.jsonl": json_lines({"messages": chat(turns)} for turns in talks),
        "a.txt": "\n\n".join("\n".join(turns) for turns in talks),
        "b.txt": "\n".join(" __eou__ ".join(turns) for turns in talks),
        "a.srt": srt(*((60 * scene + n, turn) for scene, turns in enumerate(talks) for n, turn in enumerate(turns))),
    }
    for name, content in files.items():
        assert pairs(read(folder, name, content)) == expected


@settings(max_examples=30, deadline=None)
@given(st.lists(st.lists(st.text("aé +$['", max_size=8), min_size=2, max_size=3), min_size=1, max_size=3), st.randoms())
def test_cornells_files_read_back_whatever_the_order_of_their_lines(tmp_path_factory, talks, random):
    said = {f"L{talk}_{n}": f"So {talk} {text}" for talk, turns in enumerate(talks) for n, text in enumerate(turns)}
    listed = [[f"L{talk}_{n}" for n in range(len(turns))] for talk, turns in enumerate(talks)]
    lines = [[line, "u0", "m0", "A", text] for line, text in random.sample(list(said.items()), len(said))]
    folder = tmp_path_factory.mktemp("cornell")
    for name, rows in zip(CORNELL, (lines, [["u0", "u1", "m0", repr(own)] for own in listed]), strict=True):
        (folder / name).write_text("\n".join(map(" +++$+++ ".join, rows)), encoding="latin-1")
    replies = [exchange.reply for exchange in read_exchanges(folder, True).examples]
    assert replies == [" ".join(said[line].split()) for own in listed for line in own[1:]]


def test_a_zipped_table_does_not_pass_for_turns(tmp_path):
    with zipfile.ZipFile(tmp_path / "chats.zip", "w") as archive:
        archive.writestr("chats.csv", "message,reply\nHi.,Hello.\n")
    assert pairs(read_exchanges(tmp_path / "chats.zip", True)) == [(("Hi.",), "Hello.")]


SCRAPS = [*"\n\n\t -'\"’.,?:[](){}<>#♪a7好", "<i>", "__eou__", "...", "BOB: ", "\n00:00:01,000 --> 00:00:02,000\n"]


@settings(max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(SCRAPS), max_size=40).map("".join), st.sampled_from(["a.txt", "a.srt"]))
def test_any_text_gives_tidy_exchanges_or_a_message(tmp_path_factory, text, name):
    with suppress(UserError):
        exchanges = read(tmp_path_factory.getbasetemp(), name, text).examples
        assert len({exchange.id for exchange in exchanges}) == len(exchanges)
        for exchange in exchanges:
            assert all(turn and turn == " ".join(turn.split()) for turn in (*exchange.turns, exchange.reply))


@given(st.lists(st.sampled_from([*" '\".,?-/$(a7M", "ve", "s"]), max_size=20).map("".join))
def test_rejoining_changes_only_spaces_and_case(text):
    def letters(text):
        return text.lower().replace(" ", "").replace('"', "")

    assert letters(rejoin(text)) == letters(text)


KEYS = st.sampled_from(["turns", "messages", "dialog", "role", "content", "text", "id", "movie", "reply", "history"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@settings(deadline=None)
@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=3), max_size=3))
def test_any_rows_give_one_exchange_each_or_a_message(rows):
    with suppress(UserError):
        assert len(parse(rows, labelled=False).examples) == len(rows)


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "count", "sources"), [("kdconv_zh.jsonl.xz", 19_058 - 900, 900), ("cornell_excerpt", 1399, 5)]
)
def test_real_files(real_data, name, count, sources):
    exchanges = read_exchanges(real_data / "dialogue" / name, True).examples
    assert (len(exchanges), len({exchange.source for exchange in exchanges})) == (count, sources)


@pytest.mark.real_data
def test_real_subtitles(real_data):
    exchanges = read_exchanges(real_data / "dialogue/srt", True).examples
    assert exchanges[0] == Exchange(
        "sintel.en.srt/1:2", ("This blade has a dark past.",), "It has shed much innocent blood.", "sintel.en.srt"
    )
