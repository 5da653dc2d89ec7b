"""Randomly initialized encoders and language models on disk, so that no check needs the network."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from tiny_encoder import FAMILIES, save_tiny_encoder, save_tiny_reader
from tiny_speakers import save_tiny_generator

_LANGUAGE_MODELS = ("gpt2", "llama", "t5", "bart")


def save_stand_ins(folder: Path) -> dict[str, Path]:
    """Each model's folder, by the name that cases.py uses. They are seeded, so they are the same every time."""
    saved = {family: save_tiny_reader(folder / family, family) for family in FAMILIES}
    saved |= {kind: save_tiny_generator(folder / kind, kind) for kind in _LANGUAGE_MODELS}
    saved["deberta"] = save_tiny_encoder(folder / "deberta", layers=1, family="deberta-v2")
    saved["minilm"] = save_minilm_sized_encoder(folder / "minilm")
    return saved


def save_minilm_sized_encoder(folder: Path, layers: int = 6, hidden: int = 384) -> Path:
    """An encoder that is large enough to time. It has a token for each word of span QA's demo data."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    from rlnlp.tasks.span_qa.data.demo import demo_questions

    text = " ".join(f"{each.context} {each.question}" for each in demo_questions(500, seed=0)).lower()
    words = sorted({word.strip(".,?") for word in text.split()})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *".,?", *words]
    BertTokenizer(vocab={token: number for number, token in enumerate(tokens)}).save_pretrained(folder)
    torch.manual_seed(0)
    BertModel(BertConfig(hidden_size=hidden, num_hidden_layers=layers, intermediate_size=4 * hidden)).save_pretrained(
        folder
    )
    return folder
