"""Tiny random speakers of every kind, and the slow and plain way to ask one for a probability."""

import string
from functools import cache
from itertools import pairwise
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from rlnlp.config.composing import plans_for
from rlnlp.nn.generation.hugging_face import Causal, EncoderDecoder
from rlnlp.nn.generation.text import Text
from rlnlp.tasks.dialogue.models.agents import Agents
from rlnlp.tasks.dialogue.models.seq2seq import Seq2Seq
from rlnlp.tasks.dialogue.spec import DIALOGUE

END = 0
KINDS = ["seq2seq", "gpt2", "llama", "t5", "bart"]


@cache
def _defaults(model):
    return plans_for(["task=dialogue", f"model={model}"])[0].model


def settings(model="seq2seq", **changes):
    return DIALOGUE.model_settings(_defaults(model) | changes)


def tiny_model(kind, vocabulary):
    import transformers

    ids = {"vocab_size": vocabulary, "eos_token_id": END, "bos_token_id": END, "pad_token_id": END}
    decoder = {"decoder_start_token_id": 1}
    if kind == "gpt2":
        config = transformers.GPT2Config(n_embd=8, n_layer=2, n_head=2, n_positions=400, initializer_range=0.4, **ids)
    elif kind == "llama":
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = transformers.LlamaConfig(initializer_range=0.4, **sizes, **ids)
    elif kind == "t5":
        config = transformers.T5Config(d_model=8, d_kv=4, d_ff=8, num_layers=2, num_heads=2, **ids, **decoder)
    else:
        sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
        sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
        config = transformers.BartConfig(d_model=8, init_std=0.4, forced_eos_token_id=None, **sizes, **ids, **decoder)
    auto = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    return auto.from_config(config)


def tiny_speaker(kind="seq2seq", vocabulary=7, seed=0, **changes):
    torch.manual_seed(seed)
    if kind == "seq2seq":
        speaker = Seq2Seq(settings(**{"hidden": 6, "layers": 2, "copy_gate": True} | changes), vocabulary, END).eval()
        torch.nn.init.normal_(speaker.copy_gate, std=0.1)
        return speaker
    model = tiny_model(kind, vocabulary)
    return (EncoderDecoder if model.config.is_encoder_decoder else Causal)(model, END, vocabulary).eval()


def tiny_agents(speaker, *dull):
    """Each token but the end is a word of its own."""
    return Agents(speaker, text(*dull), torch.arange(speaker.vocabulary_size))


def save_tiny_generator(folder, kind, more_pieces="") -> Path:
    """Its tokenizer makes a token of each character."""
    from transformers import PreTrainedTokenizerFast

    pieces = ["</s>", "<s>", *string.ascii_letters, *"▁.,?!'", *more_pieces]
    tokenizer = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    torch.manual_seed(0)
    tiny_model(kind, len(pieces)).save_pretrained(folder)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>", bos_token="<s>").save_pretrained(folder)
    return Path(folder)


def text(*rows, padding=0):
    """Every given token counts. What fills the rest is not `END`, so that using it would show."""
    width = max(1, *map(len, rows)) + padding
    tokens = torch.tensor([[*row, *[2] * (width - len(row))] for row in rows])
    return Text(tokens, torch.arange(width) < torch.tensor([len(row) for row in rows])[:, None])


def plain_log_prob(speaker, source, target, temperature=1):
    """One example, with no padding, mask or cache: through transformers' own forward, or through torch's LSTMs."""
    if isinstance(speaker, Causal):
        logits = speaker.model(input_ids=torch.tensor([[END, *source, *target[:-1]]])).logits[0, len(source) :]
    elif isinstance(speaker, EncoderDecoder):
        inputs = torch.tensor([source]), torch.tensor([[speaker.start, *target[:-1]]])
        logits = speaker.model(input_ids=inputs[0], decoder_input_ids=inputs[1]).logits[0]
    else:
        embedded, hidden = (
            speaker.words[list(row)] * speaker.hidden_size**0.5 / 2 for row in (source, [END, *target[:-1]])
        )
        memory = embedded
        for encoder, decoder in zip(speaker.encoder, speaker.decoder, strict=True):
            memory, state = encoder.lstm(memory)
            hidden, _ = decoder.lstm(hidden, state)
        memory = memory + embedded
        context = (speaker.query(hidden) @ memory.T / speaker.hidden_size**0.5).softmax(1) @ memory
        hidden = speaker.norm(speaker.combine(torch.cat([hidden, context], 1)).tanh())
        logits = hidden @ speaker.words.T + speaker.word_bias
        ends = [-1, *(place for place, token in enumerate(source) if token == END)]
        turns = [(), *(source[start + 1 : stop] for start, stop in pairwise(ends))]
        heard = torch.tensor([[token in turn for token in range(speaker.vocabulary_size)] for turn in turns[-2:]])
        logits = logits + 3 * hidden @ speaker.copy_gate.T @ heard.to(logits.dtype)
    return (logits / temperature).log_softmax(1)[range(len(target)), list(target)].sum()


def every_turn(vocabulary, steps):
    """Those that end, and those that run out."""
    turns, open_ = [], [()]
    for _ in range(steps):
        turns += [(*turn, END) for turn in open_]
        open_ = [(*turn, token) for turn in open_ for token in range(1, vocabulary)]
    return turns + open_


def closed(turn):
    return tuple(turn) if turn and turn[-1] == END else (*turn, END)


def filled(turn, steps):
    return [*turn, *[END] * (steps - len(turn))]
