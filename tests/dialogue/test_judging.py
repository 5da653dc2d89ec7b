"""The panel must prefer people to every cheap way of faking a conversation."""

import random

import pytest
import torch
import transformers
from tiny_speakers import END, save_tiny_generator, settings, text

from rlnlp.errors import UserError
from rlnlp.metrics.dialogue import conversation_scores
from rlnlp.nn.generation.text import Text
from rlnlp.tasks.dialogue.data.reader import Exchange
from rlnlp.tasks.dialogue.judging.judge import Judge, copied, judge_name, mean_verdict
from rlnlp.tasks.dialogue.judging.openings import human_conversations

CPU = torch.device("cpu")
NATURAL = [
    [
        "My laptop won't start.",
        "Is the battery charged?",
        "Yes, but the screen stays black.",
        "Try holding the power button.",
    ],
    ["What shall we cook tonight?", "How about pasta?", "We have no tomatoes for the sauce.", "Then I'll make soup."],
    [
        "When does the next train leave?",
        "At noon, from platform two.",
        "How much is a ticket?",
        "Ten dollars, one way.",
    ],
    [
        "I have a terrible headache.",
        "Did you take an aspirin?",
        "Yes, but the pain is worse.",
        "You should see a doctor.",
    ],
    ["Did you watch the football match?", "No, which team won?", "Spain scored two goals.", "They have great players."],
    ["I'd like to book a room.", "For how many nights?", "Three, with a double bed.", "Breakfast is included, sir."],
]


def shuffled(turn, draw):
    return " ".join(draw.sample(turn.split(), len(turn.split())))


def fakes(talks):
    """Each way of faking, with the measures that must catch it."""
    draw, others = random.Random(0), [talks[shift:] + talks[:shift] for shift in (1, 2, 3)]
    yield [[turns[0]] * 4 for turns in talks], ["repeats", "echo", "relevance"]
    yield [[turns[0], *["That sounds good to me."] * 3] for turns in talks], ["repeats", "commonest", "relevance"]
    yield [[turns[0], *(others[n][row][n + 1] for n in range(3))] for row, turns in enumerate(talks)], ["relevance"]
    yield [[turns[0], *(shuffled(turn, draw) for turn in turns[1:])] for turns in talks], ["fluency"]
    yield [turns[:2] * 2 for turns in talks], ["repeats", "relevance"]


@pytest.mark.hub
def test_natural_conversations_beat_echoing_a_fixed_reply_anothers_replies_shuffled_words_and_a_loop():
    judge = Judge("distilbert/distilgpt2", CPU)

    def faults(talks):
        scores = conversation_scores(talks) | mean_verdict(judge(talks))
        return scores | {"relevance": -scores["relevance"]}

    natural = faults(NATURAL)
    for talks, measures in fakes(NATURAL):
        found = faults(talks)
        assert [name for name in measures if found[name] > natural[name] + 0.1] == measures, talks[0]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {kind: save_tiny_generator(tmp_path_factory.mktemp(kind), kind) for kind in ("gpt2", "t5")}


def test_both_measures_are_what_the_judges_own_forward_pass_gives(folders):
    model = transformers.AutoModelForCausalLM.from_pretrained(folders["gpt2"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folders["gpt2"])

    def log_probs(context, turn):
        before = [END, *(token for earlier in context for token in [*tokenizer.encode(earlier), END])]
        own = tokenizer.encode(turn)
        logits = model(torch.tensor([before + own])).logits[0, len(before) - 1 : -1]
        return logits.log_softmax(1)[range(len(own)), own]

    # Each character is a token, after a mark for the word's start. Only "bc" is copied.
    talk = ["abc", "de", "xbcy"]
    alone = torch.cat([log_probs([""], turn) for turn in talk[1:]])
    gains = torch.cat([log_probs(talk[:n], talk[n]) for n in (1, 2)]) - alone
    wanted = {"fluency": -alone.mean().item(), "relevance": gains[[0, 1, 2, 3, 4, 7]].sum().item() / 8}
    found = Judge(str(folders["gpt2"]), CPU)([["q", ""], talk, ["w", "longer turns", *"abcdef"]])
    assert found[:2] == [{"fluency": None, "relevance": None}, pytest.approx(wanted, abs=1e-4)]
    assert mean_verdict(found[:2]) == found[1]


def test_a_copy_is_two_tokens_in_a_row_from_an_earlier_turn():
    turns = Text(*(part[None] for part in text((1, 2, 3), (3, 2, 3, 4, 3, 4), (2, 1, 2), (2, 2))))
    assert [row.nonzero()[:, 0].tolist() for row in copied(turns)[0]] == [[], [1, 2], [1, 2], []]


@pytest.mark.parametrize(("kind", "message"), [("gpt2", "as the policy is"), ("t5", "encoder-decoder")])
def test_an_unsuitable_judge_is_refused(folders, kind, message):
    with pytest.raises(UserError, match=message):
        judge_name(settings("pretrained", judge=str(folders[kind])), folders["gpt2"])


def test_openings_are_conversation_starts_for_as_long_as_there_are_any():
    examples = [Exchange(str(n), ("a",) if n % 5 == 0 else ("a", "b"), "c", "film") for n in range(15)]
    chosen = {count: [int(own[0].id) for own in human_conversations(examples, count)] for count in (2, 5, 99)}
    assert chosen == {2: [0, 10], 5: [0, 1, 5, 10, 14], 99: list(range(15))}


def test_a_human_conversation_ends_with_its_last_turn_or_at_eight():
    talks = ["abc", "cdefghijklm"]
    examples = [Exchange("", tuple(talk[:n][-2:]), talk[n], "film") for talk in talks for n in range(1, len(talk))]
    assert ["".join(each.reply for each in own) for own in human_conversations(examples, 2)] == ["bc", "defghij"]
