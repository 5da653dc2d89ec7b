"""A tiny random BERT on disk, for tests that need a pretrained encoder and no network."""

import string
from pathlib import Path

import torch

SPECIAL_PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
CHARACTERS = string.ascii_lowercase + string.digits
PIECES = [*SPECIAL_PIECES, *CHARACTERS, *(f"##{character}" for character in CHARACTERS), *string.punctuation]


def save_tiny_encoder(folder, layers=2) -> Path:
    """Hidden size 32 and 64 positions. The tokenizer lower-cases, and makes a piece of each letter, digit or mark."""
    from transformers import BertConfig, BertModel, BertTokenizer

    config = BertConfig(
        vocab_size=len(PIECES),
        hidden_size=32,
        num_hidden_layers=layers,
        num_attention_heads=2,
        intermediate_size=64,
        max_position_embeddings=64,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        BertModel(config).save_pretrained(folder)
    BertTokenizer(vocab={piece: index for index, piece in enumerate(PIECES)}).save_pretrained(folder)
    return Path(folder)
