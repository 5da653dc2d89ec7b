import math
from dataclasses import replace

import pytest
import torch
from host_sync import no_host_sync
from tiny_encoder import save_tiny_encoder

from rlnlp.config.composing import plans_for
from rlnlp.data.buckets import Buckets
from rlnlp.data.cache import Cache
from rlnlp.errors import UserError
from rlnlp.nn.pretrained import load_tokenizer, max_input_length
from rlnlp.tasks.babi.data.reader import Question
from rlnlp.tasks.babi.models.memory import Tables, fixed_positions
from rlnlp.tasks.babi.spec import BABI

MODELS = ["rnn", "lstm", "bert", "memory_network"]
EXAMPLES = [
    Question("1", ("a b.", "c d e.", "f."), "a?", "b", "", "qa1"),
    Question("2", ("c a.",), "c d?", "a", "", "qa1"),
    Question("3", (), "f?", "b", "", "qa1"),
    Question("4", ("a b c d e f " * 3, "b."), "e?", "e", "", "qa2"),
]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def make_task(tmp_path, encoder):
    def make(model, *overrides, examples=EXAMPLES):
        own = [f"model.encoder={encoder}"] if model == "bert" else []
        (plan,) = plans_for(["task=babi", f"model={model}", *own, *overrides])
        task = BABI.task(plan.model, tmp_path)
        task.save_assets(examples, Cache(tmp_path / "cache"))
        torch.manual_seed(0)
        return task

    return make


def batch_of(task, examples, padding=0):
    corpus = task.encode(examples)
    widths = Buckets(corpus).largest(1).widths
    return corpus.batch(torch.arange(len(examples)), [width + padding for width in widths])


def words_of(task, example):
    batch = batch_of(task, [example])
    return " ".join(task._vocabulary.words[number] for number in batch["word"][batch["words_mask"]])


@pytest.mark.parametrize("model", MODELS)
def test_an_answer_depends_on_neither_padding_nor_the_other_rows(make_task, model):
    task = make_task(model)
    network = task.network().eval()
    alone = torch.cat([network(batch_of(task, [example])) for example in EXAMPLES])
    torch.testing.assert_close(network(batch_of(task, EXAMPLES, padding=70)), alone)
    assert torch.pdist(alone).min() > 1e-4


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("autocast", [False, True])
def test_a_step_never_waits_for_the_host(make_task, model, autocast):
    task = make_task(model)
    network, batch = task.network().train(), batch_of(task, EXAMPLES)
    with no_host_sync():
        with torch.autocast("cpu", enabled=autocast):
            act = task.act(network, batch)
            task.rewards["accuracy"](batch, act.policy.sample(2).outcomes)
        act.supervised.sum().backward()
    assert act.features.shape == (len(EXAMPLES), network.feature_size)
    gradients = [value.grad for name, value in network.named_parameters() if "pooler" not in name]
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_the_reward_is_one_for_the_right_answer_only(make_task):
    outcomes = torch.tensor([[[2], [0]], [[0], [1]]])
    assert make_task("lstm").rewards["accuracy"]({"answer": torch.tensor([2, -1])}, outcomes).tolist() == [
        [1, 0],
        [0, 0],
    ]


def test_scores_are_worked_by_hand(make_task):
    examples = [*EXAMPLES, replace(EXAMPLES[3], answer="new")]
    scores = make_task("lstm").score([{"answer": answer} for answer in "baaee"], examples)
    assert scores == pytest.approx({"accuracy": 60, "majority": 60, "accuracy/qa1": 200 / 3, "accuracy/qa2": 50})


def test_the_question_comes_first_unless_switched(make_task):
    assert words_of(make_task("lstm"), EXAMPLES[1]) == "c d ? c a ."
    assert words_of(make_task("lstm", "model.question_first=false"), EXAMPLES[1]) == "c a . c d ?"


LONG = Question("1", ("a b.", "b a.", *["c d e f."] * 60), "a?", "b", "", "")


@pytest.mark.parametrize("model", ["rnn", "lstm", "memory_network"])
def test_by_default_a_story_is_read_whole_even_if_training_had_none_so_long(make_task, model):
    task = make_task(model)
    corpus = task.encode([LONG])
    assert (corpus.cut, corpus.notes) == (0, [])
    assert next(iter(corpus.axes.values())).lengths.item() == (62 if model == "memory_network" else 2 + 6 + 300)
    assert task.network()(batch_of(task, [LONG])).isfinite().all()


def test_the_memory_network_tells_apart_every_age_and_position_of_its_training_data(make_task):
    wordy = replace(LONG, story=("c " * 20 + "a b",))
    task = make_task("memory_network", examples=[*EXAMPLES, LONG, wordy])
    swapped = [replace(LONG, story=("b a.", "a b.", *LONG.story[2:])), replace(wordy, story=("c " * 20 + "b a",))]
    network = task.network().double()
    assert ((network(batch_of(task, [LONG, wordy])) - network(batch_of(task, swapped))).abs().amax(1) > 1e-9).all()


def test_by_default_bert_reads_as_much_as_its_encoder_can(make_task):
    task = make_task("bert")
    assert task.settings.max_pieces is None
    most = max_input_length(task.folder / "encoder")
    corpus = task.encode([replace(LONG, story=("a",) * count) for count in (most - 5, most - 4)])
    assert (corpus.axes["subwords"].lengths.tolist(), corpus.cut) == ([most, most], 1)


def test_the_models_input_leaves_out_what_follows_the_question(make_task):
    task, example = make_task("lstm"), EXAMPLES[0]
    assert task.model_input(example) == task.model_input(replace(example, document="another ending", answer="a"))
    assert task.model_input(example) != task.model_input(replace(example, story=example.story[1:]))


def test_a_limit_is_inherited_with_the_starting_weights(make_task):
    assert make_task("memory_network").choose_settings(EXAMPLES, {"memories": 7}).settings == {"memories": 7}


def test_a_long_story_loses_its_oldest_words_in_whole_sentences(make_task):
    task = make_task("lstm", "model.max_words=6")
    assert words_of(task, EXAMPLES[0]) == "a ? c d e . f ."
    assert task.encode(EXAMPLES).notes == ["2 of 4 questions lost their story's oldest sentences to model.max_words=6"]
    assert task.encode(EXAMPLES).cut == 2


def test_a_long_story_loses_its_oldest_memories(make_task):
    task = make_task("memory_network", "model.memories=2")
    network, shortened = task.network(), replace(EXAMPLES[0], story=EXAMPLES[0].story[1:])
    torch.testing.assert_close(network(batch_of(task, EXAMPLES[:1])), network(batch_of(task, [shortened])))
    assert task.encode(EXAMPLES).notes == ["1 of 4 questions lost their story's oldest sentences to model.memories=2"]
    assert task.encode(EXAMPLES).cut == 1


def test_a_long_story_loses_its_oldest_pieces_and_never_its_question(make_task, encoder):
    task = make_task("bert", "model.max_pieces=11")
    batch = batch_of(task, EXAMPLES[:1])
    pieces = [load_tokenizer(encoder).id_to_token(piece) for piece in batch["input_ids"][batch["subwords_mask"]]]
    assert " ".join(pieces) == "[CLS] a ? [SEP] c d e . f . [SEP]"
    assert batch["token_type_ids"][batch["subwords_mask"]].tolist() == [0] * 4 + [1] * 7
    with pytest.raises(UserError, match="Question 1 alone is longer"):
        task.encode([replace(EXAMPLES[0], question="a " * 9)])


def test_one_hop_is_worked_by_hand(make_task):
    example = Question("1", ("a", "b b"), "a", "a", "", "")
    task = make_task("memory_network", "model.hidden=1", "model.hops=1", "model.nonlinear=false", examples=[example])
    network = task.network()
    with torch.no_grad():
        for embedding, (a, b) in zip(network.embeddings, [(1.0, 0.5), (10.0, 20.0)], strict=True):
            embedding.words[1:, 0] = torch.tensor([a, b])
            embedding.positions[:2, 0] = torch.tensor([1.0, 2.0])
            embedding.ages[:2, 0] = torch.tensor([0.5, 0.0])
    # The question is 1. The newest memory has key 0.5 + 2 x 0.5 + 0.5 and value 20 + 2 x 20 + 0.5.
    expected = 1 + (math.exp(2) * 60.5 + math.exp(1) * 10) / (math.exp(2) + math.exp(1) + 1)
    assert network.features(batch_of(task, [example])).item() == pytest.approx(expected)


def test_scoring_the_vocabulary_equals_building_every_memory():
    torch.manual_seed(0)
    tables = Tables(torch.randn(7, 5), torch.randn(3, 5), torch.randn(4, 5))
    story, state, attention = torch.randint(7, (2, 3, 4)), torch.randn(2, 5), torch.rand(2, 4)
    memories = torch.einsum("bjmd,jd->bmd", tables.words[story], tables.positions) + tables.ages
    torch.testing.assert_close(tables.scores(state, story), torch.einsum("bmd,bd->bm", memories, state))
    torch.testing.assert_close(tables.read(attention, story), torch.einsum("bmd,bm->bd", memories, attention))


def test_fixed_position_weights_follow_the_formula_and_are_not_trained(make_task):
    # 1 + 4 (k - (d + 1) / 2) (j - (J + 1) / 2) / (d J), at j = 1, with d = 2 and J = 16
    assert fixed_positions(16, 2)[0].tolist() == [1 + 15 / 32, 1 - 15 / 32]
    network = make_task("memory_network", "model.learned_positions=false").network()
    assert not network.embeddings[0].positions.requires_grad
