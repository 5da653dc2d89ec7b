"""Scores runs' replies with two models that took no part in training, and prints them beside the runs' own measures."""

import argparse
import json
from pathlib import Path

import torch
from torch.nn import functional as F
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from rlnlp.runs.folder import RunFolder

LANGUAGE_MODEL = "openai-community/gpt2"
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
COLUMNS = {"turns": ".2f", "repeating": ".1f", "distinct_1": ".3f", "distinct_2": ".3f", "gpt2_loss": ".2f"}
COLUMNS |= dict.fromkeys(("repetition", "relevance", "parroting", "echo", "dull_rate", "length", "perplexity"), ".1f")
AT_ONCE = 32


class Judges:
    def __init__(self):
        self.language_model = AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL)
        self.encoder = AutoModel.from_pretrained(SENTENCE_ENCODER)
        self.tokenizers = [AutoTokenizer.from_pretrained(name) for name in (LANGUAGE_MODEL, SENTENCE_ENCODER)]
        self.tokenizers[0].pad_token = self.tokenizers[0].eos_token
        self.losses, self.vectors = {}, {}

    def __call__(self, openings, replies):
        relevance = 100 * self.relevance(openings, replies).mean().item()
        return {"gpt2_loss": self.loss(replies), "relevance": relevance}

    @torch.no_grad()
    def loss(self, replies):
        """Nats per token, pooled over the replies. Each is read alone, as the start of a document."""
        tokenizer = self.tokenizers[0]
        for texts in batches(replies, self.losses):
            inputs = tokenizer([tokenizer.bos_token + text for text in texts], padding=True, return_tensors="pt")
            logits, real = self.language_model(**inputs).logits[:, :-1], inputs.attention_mask[:, 1:]
            losses = F.cross_entropy(logits.flatten(0, 1), inputs.input_ids[:, 1:].flatten(), reduction="none")
            self.losses |= zip(texts, torch.stack([(losses.view_as(real) * real).sum(1), real.sum(1)], 1), strict=True)
        total, tokens = sum(self.losses[text] for text in replies)
        return (total / tokens).item()

    @torch.no_grad()
    def relevance(self, openings, replies):
        """For each reply, the share of the other openings that are farther from it than its own. A tie is half."""
        for texts in batches([*openings, *replies], self.vectors):
            inputs = self.tokenizers[1](texts, padding=True, truncation=True, return_tensors="pt")
            sums = (self.encoder(**inputs).last_hidden_state * inputs.attention_mask[..., None]).sum(1)
            self.vectors |= zip(texts, F.normalize(sums), strict=True)
        said, asked = (torch.stack([self.vectors[text] for text in texts]) for texts in (replies, openings))
        nearness = said @ asked.T
        wins = ((nearness.diag()[:, None] - nearness).sign() + 1) / 2
        return (wins.sum(1) - 0.5) / (len(openings) - 1)


def batches(texts, known):
    new = sorted(set(texts) - known.keys(), key=lambda text: (len(text), text))
    return [new[first : first + AT_ONCE] for first in range(0, len(new), AT_ONCE)]


def predictions(run, split):
    return [json.loads(line) for line in (run.path / f"predictions.{split}.jsonl").read_text().splitlines()]


def systems(run, split, judges):
    """Each system's scores. A run that took no steps after its supervised stages has no policy of its own."""
    rows, metrics = predictions(run, split), run.result()["metrics"]
    openings, prefix = [row["conversation"][0] for row in rows], "val" if split == "validation" else split
    replies = {}
    if "supervised" in rows[0]:
        replies["human"] = [row["human"] for row in rows]
        replies |= {name: [row[name]["reply"] for row in rows] for name in ("supervised", "mmi")}
    if run.plan().stages.keys() - {"forward", "backward"}:
        replies[""] = [row["reply"] for row in rows]
    for name, said in replies.items():
        own = {column: metrics.get("/".join(filter(None, (prefix, name, column)))) for column in COLUMNS}
        yield name or run.path.name, own | judges(openings, said)


def conversations(run, split, count):
    """Evenly spaced and so unselected, each up to the turn that stopped it."""
    rows = predictions(run, split)
    for number, row in enumerate(rows[:: len(rows) // count][:count], 1):
        print(f"{number}. {row['conversation'][0]}")
        print(*(f"    - {turn}" for turn in row["conversation"][1:]), f"    ({row['stop']})\n", sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--split", choices=("validation", "test"), default="test")
    parser.add_argument("--conversations", type=int, help="print this many of each run's, in place of the table")
    options = parser.parse_args()
    runs = [RunFolder.open(path) for path in options.runs]
    if options.conversations:
        for run in runs:
            conversations(run, options.split, options.conversations)
        return
    judges = Judges()
    print(f"| system | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    for run in runs:
        for name, scores in systems(run, options.split, judges):
            cells = ["" if scores[key] is None else format(scores[key], style) for key, style in COLUMNS.items()]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
