"""Tiny random encoders on disk, for tests that need a pretrained encoder and no network."""

import string
from pathlib import Path

import torch

SPECIAL_PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
CHARACTERS = string.ascii_lowercase + string.digits
PIECES = [*SPECIAL_PIECES, *CHARACTERS, *(f"##{character}" for character in CHARACTERS), *string.punctuation]
FAMILIES = ("bert", "distilbert", "roberta", "albert")


def save_tiny_encoder(folder, layers=2, family="bert") -> Path:
    """Hidden size 32 and 64 positions. The tokenizer lower-cases, and makes a piece of each letter, digit or mark."""
    from transformers import AutoConfig, AutoModel, BertTokenizer

    config = AutoConfig.for_model(
        family,
        vocab_size=len(PIECES),
        hidden_size=32,
        num_hidden_layers=layers,
        num_attention_heads=2,
        intermediate_size=64,
        max_position_embeddings=64,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        AutoModel.from_config(config).save_pretrained(folder)
    BertTokenizer(vocab={piece: index for index, piece in enumerate(PIECES)}).save_pretrained(folder)
    return Path(folder)


def save_tiny_reader(folder, family, fine_tuned=False) -> Path:
    """One layer and 64 usable positions, with the family's own kind of tokenizer and, if `fine_tuned`, a span head."""
    import transformers

    tokenizer = _tiny_tokenizer(family)
    sizes = {
        "distilbert": {"hidden_dim": 64},
        "roberta": {"intermediate_size": 64, "type_vocab_size": 1, "max_position_embeddings": 66},
        "albert": {"intermediate_size": 64, "embedding_size": 16},
    }.get(family, {"intermediate_size": 64})
    common = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 64}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), initializer_range=0.2, **common | sizes
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        kind = transformers.AutoModelForQuestionAnswering if fine_tuned else transformers.AutoModel
        kind.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)


def _tiny_tokenizer(family):
    """Each knows a few pieces longer than a letter."""
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    if family == "roberta":
        merges = [*(("Ġ", letter) for letter in string.ascii_lowercase), ("h", "e"), ("Ġt", "he")]
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet()), *map("".join, merges)]
        return transformers.RobertaTokenizer(vocab={piece: n for n, piece in enumerate(pieces)}, merges=merges)
    if family == "albert":
        words = ["▁", "▁the", *(f"▁{letter}" for letter in string.ascii_lowercase), *CHARACTERS, *string.punctuation]
        specials = ["<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]"]
        return transformers.AlbertTokenizer(vocab=[(piece, -1.0) for piece in [*specials, *words]])
    kind = transformers.BertTokenizer if family == "bert" else transformers.DistilBertTokenizer
    return kind(vocab={piece: index for index, piece in enumerate([*PIECES, "the"])})
