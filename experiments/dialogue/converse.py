"""Saves the conversations of one system, with their scores, for table.py. A system is a run and how it is decoded."""

import argparse
import json
from pathlib import Path

import rlnlp
from rlnlp.tasks.dialogue.judging.judge import Judge, judge_name
from rlnlp.tasks.dialogue.judging.openings import human_conversations
from rlnlp.tasks.dialogue.judging.panel import Panel
from rlnlp.tasks.dialogue.models.decoding import Decoder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("file", type=Path, help="the conversations whose openings are used")
    parser.add_argument("output", type=Path, help="a JSON file")
    parser.add_argument("settings", nargs="*", help="such as model.temperature=0.9")
    parser.add_argument("--people", action="store_true", help="score the file's own conversations")
    options = parser.parse_intermixed_args()
    model = rlnlp.load(options.run, **dict(each.removeprefix("model.").split("=") for each in options.settings))
    task, network = model.task, model.network
    name = judge_name(task.settings, task.folder)
    judge = Judge(name, network.backward_trained.device) if name else None
    human = human_conversations(task.read(options.file, labelled=True).examples, task.settings.openings)
    panel = Panel(task.tokens, human, judge, model.plan.trainer.precision)
    if options.people:
        found = panel.of_people(task.settings.dull)
    else:
        found = panel.of_model(Decoder(network.policy, network.backward, task.settings))
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.write_text(json.dumps(found._asdict()))


if __name__ == "__main__":
    main()
