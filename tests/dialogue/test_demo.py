from collections import Counter, defaultdict

from rlnlp.metrics.dialogue import words
from rlnlp.tasks.dialogue.data.demo import DULL_REPLIES, TOPICS, demo_exchanges


def test_the_count_is_exact_and_the_seed_decides():
    assert [len(demo_exchanges(count, 0)) for count in (0, 1, 500)] == [0, 1, 500]
    first, second = demo_exchanges(500, 0), demo_exchanges(500, 1)
    assert first == demo_exchanges(500, 0)
    assert [exchange.reply for exchange in first] != [exchange.reply for exchange in second]
    assert len({exchange.id for exchange in first + second}) == 1000


def test_turns_are_short_and_the_vocabulary_small():
    turns = [words(turn) for exchange in demo_exchanges(3000, 0) for turn in (*exchange.turns, exchange.reply)]
    assert max(map(len, turns)) <= 10
    assert len({word for turn in turns for word in turn}) < 200


def test_the_likeliest_reply_is_dull_but_most_replies_are_on_topic():
    replies = defaultdict(Counter)
    for exchange in demo_exchanges(20_000, 0):
        replies[exchange.turns[-1]][exchange.reply] += 1
    common = {message: seen for message, seen in replies.items() if seen.total() > 50 and message not in DULL_REPLIES}
    assert len(common) > 50
    assert sum(seen.most_common(1)[0][0] in DULL_REPLIES for seen in common.values()) > 0.8 * len(common)
    on_topic = 0
    for message, seen in common.items():
        (topic,) = set(words(message)) & set(TOPICS)
        on_topic += sum(count for reply, count in seen.items() if topic in words(reply))
    assert on_topic > 0.6 * sum(seen.total() for seen in common.values())
