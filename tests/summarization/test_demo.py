from statistics import fmean

from rlnlp.metrics import rouge, rouge_words
from rlnlp.tasks.summarization.data.demo import demo_articles
from rlnlp.tasks.summarization.data.sentences import split_sentences

ARTICLES = demo_articles(100, seed=0)


def sources(article):
    """The position of the sentence that shares most words with each sentence of the summary."""
    words = [set(rouge_words(sentence)) for sentence in article.sentences]
    return [max(range(len(words)), key=lambda i: len(words[i] & set(rouge_words(line)))) for line in article.summary]


def test_a_seed_fixes_the_articles_and_a_larger_count_extends_them():
    assert demo_articles(10, seed=0) == ARTICLES[:10]
    assert not {a.sentences for a in demo_articles(100, seed=1)} & {a.sentences for a in ARTICLES}


def test_articles_are_short_and_their_summaries_are_not_copies():
    for article in ARTICLES:
        assert 8 <= len(article.sentences) <= 16
        assert len(article.summary) in (2, 3)
        assert not {f"{line}." for line in article.summary} & set(article.sentences)
        assert split_sentences(" ".join(article.sentences)) == article.sentences


def test_the_first_sentences_are_a_poor_summary():
    assert fmean(position < 3 for article in ARTICLES for position in sources(article)) < 0.4
    lead = fmean(rouge(a.sentences[:3], a.summary)["rouge1"] for a in ARTICLES)
    best = fmean(rouge([a.sentences[i] for i in sources(a)], a.summary)["rouge1"] for a in ARTICLES)
    assert best > lead + 0.3
