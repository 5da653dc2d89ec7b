import csv
import gzip
import io
import json
import textwrap
import zipfile
from itertools import repeat
from statistics import fmean

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rlnlp.data.files.delimited import read_table
from rlnlp.data.files.records import as_record, read_records
from rlnlp.errors import UserError
from rlnlp.metrics import rouge, rouge_words
from rlnlp.tasks.summarization.data.reader import (
    MAX_ARTICLE_CHARACTERS,
    MAX_SENTENCES,
    Article,
    Columns,
    parse_articles,
    read_articles,
)
from rlnlp.tasks.summarization.data.sentences import split_sentences, unwrap
from rlnlp.tasks.summarization.data.stories import story_record

ROWS = [
    {"id": "1", "article": 'Dr. Ilvo said "no", twice. It rained; we left.\nA heading', "highlights": "No\nRain"},
    {"id": "2", "article": "今天下雨。我们在家！Café 😀", "highlights": "下雨。在家。"},
]
ARTICLES = [
    Article("1", ('Dr. Ilvo said "no", twice.', "It rained; we left.", "A heading"), ("No", "Rain")),
    Article("2", ("今天下雨。", "我们在家！", "Café 😀"), ("下雨。", "在家。")),
]
JSON_LINES = "\n".join(map(json.dumps, ROWS))


def table(delimiter=",", rows=None):
    text = io.StringIO()
    rows = rows or [["ID", "Article", "Highlights"], *(row.values() for row in ROWS)]
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def save(folder, name, text):
    path = folder / name
    path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return path


def parse(*rows, labelled=True, **columns):
    records = [as_record(f"row {number}", row) for number, row in enumerate(rows, start=1)]
    return parse_articles(records, labelled, Columns(**columns))


FILES = {
    "a.jsonl": JSON_LINES,
    "lines.txt": JSON_LINES,
    "a.json": json.dumps(ROWS, indent=2),
    "a.csv": table(),
    "a.csv.gz": table(),
    "semicolons.CSV": "\ufeffArticle\r\n\r\n" + table(";") + ";;\r\n",
    "我的 data.tsv": table("\t"),
    "tabs.txt": table("\t"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_articles(tmp_path, name):
    path = save(tmp_path, name, FILES[name])
    assert read_articles(path, labelled=True) == (ARTICLES, [])
    assert read_articles(path, labelled=False).examples == [Article(a.id, a.sentences, ()) for a in ARTICLES]


def test_parquet_with_sentence_lists_and_numeric_ids(tmp_path):
    rows = [{"id": float(a.id), "document": a.sentences, "summary": a.summary} for a in ARTICLES]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert read_articles(tmp_path / "a.parquet", labelled=True).examples == ARTICLES


def test_listed_sentences_are_not_split_again():
    assert parse({"text": ["One. Two.", " "], "summary": ["A\nb"]}).examples == [
        Article("1", ("One. Two.",), ("A\nb",))
    ]


def test_named_columns_and_usual_pairs_come_first():
    row = {"article": "Title", "text": "Text", "summary": "Summary", "Body": "Body", "TLDR": "Short"}
    assert parse(row).examples == [Article("1", ("Text",), ("Summary",))]
    assert parse(row, article="body", summary="TLDR").examples == [Article("1", ("Body",), ("Short",))]


@pytest.mark.parametrize(
    "marked",
    ["<t> a b . </t> <t> c d </t>", "<S> a b . </S>\n<S> c d </S>", "a b .<q>c d", "a b .<n>c d", ["<t> a b .", "c d"]],
)
def test_sentence_markers_end_sentences_and_are_not_words(marked):
    articles, notes = parse({"text": marked, "summary": marked})
    assert articles == [Article("1", ("a b .", "c d"), ("a b .", "c d"))]
    assert "2 texts were split at sentence markers such as <t>" in notes


def test_a_list_is_one_references_sentences_unless_it_is_nested_or_the_user_says_otherwise():
    def read(summary, **layout):
        (article,), notes = parse({"text": "One. Two.", "summary": summary}, **layout)
        return article.references, "data.several_references=true" in "".join(notes)

    several = (("It fell.", "We ran."), ("Rain",))
    assert read(["It fell. We ran.", "Rain"]) == ((("It fell. We ran.", "Rain"),), True)
    assert read(["It fell.", "Rain"], several_references=False) == ((("It fell.", "Rain"),), False)
    assert read(["It fell. We ran.", "", "Rain"], several_references=True) == (several, False)
    assert read([["It fell.", "We ran."], ["Rain"]]) == (several, False)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("column", [list, lambda values: dict(enumerate(values))], ids=["to_dict", "to_json"])
def test_one_json_object_may_hold_columns(tmp_path, column, indent):
    for keys, labelled in [(["article", "highlights"], True), (["article"], False)]:
        text = json.dumps({key: column(row[key] for row in ROWS) for key in keys}, indent=indent)
        articles, notes = read_articles(save(tmp_path, "a.json", text), labelled)
        assert articles == parse(*ROWS, labelled=labelled).examples
        assert "read as columns" in notes[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"text": ["One.", "Two."], "summary": ["A", "B"]}'),
        ("a.json", '[{"text": ["One.", "Two."], "summary": ["A", "B"]}]'),
        ("a.json", '{"id": 1, "text": ["One.", "Two."], "summary": ["A", "B"]}'),
        ("a.json", '{"text": ["One.", "Two."], "summary": ["A"]}'),
        ("a.json", '{"text": ["One.", "Two."]}'),
    ],
)
def test_one_articles_sentences_are_not_taken_for_a_column(tmp_path, name, text):
    assert read_articles(save(tmp_path, name, text), False).examples == [Article("1", ("One.", "Two."), ())]


@pytest.mark.parametrize("names", ["a.source a.target", "a.src.gz a.tgt.gz", "A.SOURCE A.TARGET"])
def test_parallel_files_hold_an_article_and_a_summary_on_each_line(tmp_path, names):
    source, target = names.split()
    path = save(tmp_path, source, "\ufeffIt fell. We ran.\r\n\r\nIt rose. We sat.\r\n\r\n")
    assert [article.id for article in read_articles(path, False).examples] == ["1", "3"]
    save(tmp_path, target, "Fall\n\nRise")
    assert read_articles(path, True).examples == [
        Article("1", ("It fell.", "We ran."), ("Fall",)),
        Article("3", ("It rose.", "We sat."), ("Rise",)),
    ]
    save(tmp_path, target, "Fall\nRise")
    with pytest.raises(UserError, match=f"{target} ends after 2 lines"):
        read_articles(path, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 Ilvo left.\n2 Who left?\tIlvo\t1", "task=babi"),
        ("1\n00:00:01,000 --> 00:00:02,000\nHello.", "subtitles"),
        ("WEBVTT\n\n00:01.000 --> 00:02.000\nHello.", "subtitles"),
        ('body,tldr\n"It fell,\nso we ran.",Fall', "no article column.*'body', 'tldr'"),
        ("question;answer\nWho left?;Ilvo", "no article column.*'question', 'answer'"),
    ],
)
def test_another_kind_of_file_is_not_summarised_as_one_article(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        read_articles(save(tmp_path, "a.txt", text), labelled=False)


def test_a_table_saved_as_text_needs_only_its_article_column(tmp_path):
    articles = read_articles(save(tmp_path, "a.txt", "title,text\nA,One.\nB,Two."), labelled=False).examples
    assert [article.sentences for article in articles] == [("One.",), ("Two.",)]


def test_stories_alone_and_in_a_folder(tmp_path):
    story = save(tmp_path, "b.story", "It rained.\r\n\r\nWe left.\r\n\r\n@highlight\r\n\r\nRain\r\n@highlight\r\nGone")
    for name, text in {"a.story": "", "._b.story": "hidden", "README.txt": "About"}.items():
        save(tmp_path, name, text)
    article = Article("b", ("It rained.", "We left."), ("Rain", "Gone"))
    assert read_articles(story, labelled=True).examples == [article]
    assert read_articles(tmp_path, labelled=True).examples == [Article("a", (), ()), article]


def test_wrapped_plain_text_keeps_its_sentences_whole(tmp_path):
    sentences = ("The ferry from Velm to Ostrin Harbour was late again on Monday.", "Nobody on board knew the reason.")
    text = f"Ferry news\n{textwrap.fill(' '.join(sentences), 30)}\n\nThe end"
    articles, notes = read_articles(save(tmp_path, "news.txt", text), labelled=False)
    assert articles == [Article("news", ("Ferry news", *sentences, "The end"), ())]
    assert "rejoined" in notes[0]


@pytest.mark.parametrize("lines", [("First point", "Second point"), ("it rained .", "we left ."), ("下雨", "在家")])
def test_short_lines_are_not_taken_for_wrapping(lines):
    assert parse({"text": "\n".join(lines)}, labelled=False).examples[0].sentences == lines


def test_empty_texts_are_kept_and_counted():
    pairs = [("", "A"), (None, float("nan")), ("One.", [])]
    articles, notes = parse(*({"text": text, "summary": summary} for text, summary in pairs))
    assert len(articles) == 3
    assert notes == ["2 articles are empty", "2 articles have an empty summary", "1 article is a single sentence"]


def test_a_summary_that_can_only_score_zero_is_counted():
    assert parse({"text": "One. Two.", "summary": "😀!"}).notes == ["1 summary has no word that ROUGE can score"]


@pytest.mark.parametrize("sentence", ["The ferry from Velm was late again, said Dr. Ilvo. ", "今天下雨。"])
def test_five_thousand_sentences_in_one_field(tmp_path, sentence):
    path = save(tmp_path, "long.csv", table(rows=[["text", "summary"], [sentence * 5000, "Late"]]))
    assert read_articles(path, labelled=True).examples[0].sentences == (sentence.strip(),) * 5000


REFUSALS = {
    "twice.jsonl": ('{"id": 1, "text": "A", "summary": "B"}\n' * 2, "line 2: the id '1' was already used at .*line 1"),
    "squad.json": ('{"version": "1.1", "data": []}', r"line 1: no article column.*\+data.article_column=NAME"),
    "other.csv": ("body,tldr\nA,B", "no article column.*'body', 'tldr'"),
    "unlabelled.jsonl": ('{"text": "A"}', "no summary column"),
    "gap.jsonl": ('{"text": "A", "summary": "B"}\n{"text": "C"}', "line 2: 'summary' is missing"),
    "tokens.jsonl": ('{"text": [["A"]], "summary": "B"}', "its list holds a list"),
    "cut.jsonl": ('{"text": "\\ud83d", "summary": "B"}', "lone surrogate"),
    "news.txt": ("Velm, Monday\nIt rained, and we left.", "plain text without summaries"),
    "alone.source": ("It rained.", "Their summaries must be in .*alone.target"),
    "alone.target": ("Rain", "holds summaries. Name the .source"),
    "crowd.jsonl": (json.dumps({"text": "A", "summary": [["B"]] * 101}), "101 references are over the limit"),
    "wide.csv": ('text,summary\n"A\nB",C\nD, E,F', "line 4: the header on line 1 has 2 columns, but this row has 3"),
    "narrow.csv": ("text,summary\nA", "line 2: .* this row has 1"),
    "open.csv": ('text,summary\nA,"B\nC,D', "line 2: this row is not valid CSV"),
    "names.csv": ("text,Text,summary\nA,B,C", "line 1: two columns have the same name"),
    "frame.csv": ("text,summary\n\"['A.', 'B.']\",C", "line 2: 'text' is a list written out as text"),
    "header.csv": ("text,summary\n", "holds no articles"),
    "many.csv": (f"text,summary\n{'雨。' * (MAX_SENTENCES + 1)},A", "line 2: .*sentences are over the limit"),
    "long.csv": (f"text,summary\n{'a' * (MAX_ARTICLE_CHARACTERS + 1)},A", "line 2: .*characters, over the limit"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_bad_input_is_refused_with_its_place(tmp_path, name):
    text, message = REFUSALS[name]
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read_articles(save(tmp_path, name, text), labelled=True)


PIECES = [*".!?\"'()“”。！ \t\n\r\xa0…।", "Dr", "U.S", "it", "The", "3", "雨", "é", "हि", "Да", "😀", ". "]


@settings(deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.sampled_from([1, 1, 1, 400]))
@example("It was the U.S\xa0.Dr Who", 1)
def test_splitting_loses_only_space_and_cuts_no_token(piece, repeats):
    text = piece * repeats
    sentences = split_sentences(text)
    assert "".join("".join(sentences).split()) == "".join(text.split())
    assert [word for sentence in sentences for word in rouge_words(sentence)] == rouge_words(text)


@settings(deadline=None)
@given(st.lists(st.tuples(*[st.text('a雨,;\t"\n')] * 2), max_size=4), st.sampled_from(",;\t"))
def test_tables_read_back_as_written(tmp_path_factory, pairs, delimiter):
    rows = [[str(number), *pair] for number, pair in enumerate(pairs)]
    path = save(tmp_path_factory.getbasetemp(), "table.csv", table(delimiter, [["id", "text", "summary"], *rows]))
    assert [list(record.fields.values()) for record in read_table(path, {"text"})] == rows


@settings(max_examples=50, deadline=None)
@given(st.lists(st.sampled_from(["it", "The", "rained.", "雨", "well-fed", "\n"]), max_size=30), st.integers(10, 40))
def test_unwrapping_changes_only_space(words, width):
    text = "\n".join(textwrap.fill(paragraph, width) for paragraph in " ".join(words).split("\n"))
    assert unwrap(text).split() == text.split()


SENTENCES = st.lists(st.sampled_from(["It rained.", "今天下雨。", "@home", "A highlight"]), min_size=1, max_size=4)


@settings(max_examples=30, deadline=None)
@given(SENTENCES, SENTENCES, st.sampled_from(["\n\n", "\r\n\r\n", " \n \n"]))
def test_a_story_reads_back_as_written(tmp_path_factory, sentences, summary, gap):
    text = gap.join([*sentences, *(f"@highlight{gap}{sentence}" for sentence in summary)])
    path = save(tmp_path_factory.getbasetemp(), "a.story", text)
    assert read_articles(path, labelled=True).examples == [Article("a", tuple(sentences), tuple(summary))]


def test_a_huge_text_is_refused_without_being_read_to_its_end():
    lines = enumerate(repeat("a" * 2**20, 100))
    with pytest.raises(UserError, match="larger than the limit"):
        story_record(lines, "huge.txt", "huge")
    assert next(lines)


def test_a_zipped_table_of_one_column_is_not_one_article(tmp_path):
    with zipfile.ZipFile(tmp_path / "news.zip", "w") as archive:
        archive.writestr("news.csv", "text\nOne.\nTwo.\n")
    assert [each.sentences for each in read_articles(tmp_path / "news.zip", False).examples] == [("One.",), ("Two.",)]


@pytest.mark.real_data
def test_lead_3_on_cnn(real_data):
    articles = read_articles(real_data / "summarization/test.jsonl.xz", labelled=True).examples
    scores = [rouge(article.sentences[:3], article.summary) for article in articles]
    assert len(scores) == 1093
    assert {article.tokenizer("auto") for article in articles} == {"english"}
    means = [100 * fmean(score[name] for score in scores) for name in scores[0]]
    assert means == pytest.approx([29.5, 11.2, 26.2], abs=0.5)


@pytest.mark.real_data
def test_raw_stories_agree_with_their_json_lines(real_data):
    folder = real_data / "summarization"
    counts = {"train": 20, "validation": 5, "test": 5}
    rows = [
        record
        for split, count in counts.items()
        for _, record in zip(range(count), read_records(folder / f"{split}.jsonl.xz"), strict=False)
    ]
    assert set(read_articles(folder / "stories", True).examples) == set(parse_articles(rows, True).examples)
