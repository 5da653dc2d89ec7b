"""Every command that a page shows. One that needs a corpus or a download is resolved; the others are run, shrunk."""

import io
import json
import re
import shlex
from functools import cache
from pathlib import Path

import pytest
from example_rows import ROWS
from hydra import initialize_config_dir
from running import RUN_PY, train
from tiny_encoder import save_tiny_reader
from tiny_speakers import save_tiny_generator

from rlnlp.cli import main
from rlnlp.cli.commands import COMMANDS
from rlnlp.config.composing import CONFIG_DIR, expand, plans_for
from rlnlp.config.registry import TASKS, find_task
from rlnlp.runs.folder import RunFolder

ROOT = RUN_PY.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("experiments/*/*.md"))]
SHRUNK = ["debug=smoke", "limit.steps=1", "data.train_examples=8", "data.validation_examples=4", "trainer.threads=1"]
QUICK_SCORES = {"dialogue": ["model.side_by_side=false", "model.beam=2", "model.max_reply_tokens=4"]}


def commands_on(page):
    """Its lines and code spans that start the program, with the page's shell variables filled in."""
    text = page.read_text().replace("\\\n", " ")
    for name, value in re.findall(r"^\s*([A-Z_]+)=(.*)$", text, re.MULTILINE):
        text = re.sub(rf"\${name}\b", " ".join(shlex.split(value, comments=True)), text)
    lines = re.findall(r"^\s*(?:python run\.py|rlnlp) (.*)$", text, re.MULTILINE)
    for line in lines + re.findall(r"`python run\.py ([^`]*)`", text):
        optional_parts_kept = re.sub(r"(?<= )\[([^]]*)\]", r"\1", line)
        words = [word.removesuffix("...") for word in shlex.split(optional_parts_kept, comments=True)]
        words = words[: min([len(words), *(at for at, word in enumerate(words) if word in (">", "<", "|"))])]
        if words[0] in COMMANDS and len(words) > 1 and words[0] != "prepare":
            yield tuple(words)
        elif any(re.match(r"(task|experiment)=[^A-Z]", word) for word in words):
            yield tuple(word for word in words if "$" not in word and not re.fullmatch(r"[A-Z_]*|prepare", word))


# The tutorial's commands need the files that its reader writes, so test_tutorial.py runs them.
SOURCES = [page for page in [*PAGES, *sorted(ROOT.glob("examples/*.py"))] if page.name != "tutorial.md"]
SHOWN = list(dict.fromkeys(words for page in SOURCES for words in commands_on(page)))


def each(commands):
    return pytest.mark.parametrize("words", list(commands), ids=" ".join)


@pytest.fixture(autouse=True)
def _in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)


def test_the_pages_were_understood():
    assert {("task=dcnplus", "data=squad"), ("resume", "RUN_OR_SWEEP")} <= set(SHOWN)
    assert len(SHOWN) > 40


def untrained_run(folder, overrides):
    """As much of an earlier run of this command as `init_from=` reads before training."""
    (plan,) = plans_for([word for word in overrides if not word.startswith(("init_from", "stages", "trainer.batch"))])
    folder.mkdir(exist_ok=True)
    RunFolder(folder).update_result(status="finished")
    RunFolder(folder).write_config(plan.model_dump(mode="json"))
    return f"init_from={folder}"


@each(words for words in SHOWN if words[0] not in COMMANDS)
def test_a_training_command_is_accepted(words, tmp_path):
    if "--cfg" in words:
        assert main(words) == 0
        return
    if "hydra/sweeper=optuna" in words:
        assert main([*words, *SHRUNK, "hydra.sweeper.n_trials=1", f"hydra.sweep.dir={tmp_path}"]) == 0
        return
    overrides = [word for word in words if not word.startswith(("-m", "hydra", "seed="))]
    if any(word.startswith("init_from") for word in overrides):
        with initialize_config_dir(CONFIG_DIR, version_base="1.3"):
            first_job = expand(overrides)[0]
        start = untrained_run(tmp_path, first_job)
        overrides = [start if word.startswith("init_from") else word for word in overrides]
    plan = plans_for(overrides)[-1]
    downloads_a_model = plan.model.get("encoder") or plan.model.get("pretrained")
    if plan.data["name"] == "demo" and not downloads_a_model and not plan.init_from and not plan.runtime.wandb:
        train(tmp_path, *plan.overrides, *SHRUNK, *QUICK_SCORES.get(plan.task, ()))


@pytest.fixture(scope="module")
def run_of(tmp_path_factory):
    @cache
    def run(task, *network):
        folder = tmp_path_factory.mktemp("run")
        reader = save_tiny_reader(folder / "reader", "bert") if task == "transformer_qa" else None
        own = [f"model.encoder={reader}", "model.window=64", "model.window_overlap=8"] if reader else []
        trained = train(folder / "run", f"task={task}", *own, *network, *SHRUNK, *QUICK_SCORES.get(task, ()))
        (folder / "rows.jsonl").write_text(json.dumps(ROWS[trained.plan().task](0)))
        return trained.path

    return run


def task_for(words):
    """The first that has the command and the settings that are shown."""
    if named := [word.removeprefix("task=") for word in words if word.startswith("task=")]:
        return named[0]
    settings = {word.partition("=")[0].removeprefix("model.") for word in words if word.startswith("model.")}
    fitting = [task for task in TASKS if settings <= next(iter(find_task(task).models.values())).decoding_keys]
    is_about_dialogue = words[0] == "chat" or re.search("turns|distinct|perplexity", " ".join(words))
    return "dialogue" if is_about_dialogue else "transformer_qa" if words[0] == "export" else fitting[0]


@each(words for words in SHOWN if words[0] == "check")
def test_a_check_gives_a_verdict(words, capsys):
    assert main([word for word in words if not word.isupper()]) == 0
    assert "verdict" in capsys.readouterr().out


# Rating needs two runs and answers, so tests/rating runs its commands.
@each(words for words in SHOWN if words[0] in COMMANDS and words[0] not in ("check", "rate"))
def test_a_command_on_a_run_works(words, run_of, tmp_path, monkeypatch, capsys):
    command, _, *others = words
    run = run_of(task_for(words), *(word for word in words if word.startswith("model=")))
    if command in ("predict", "evaluate", "export"):
        others[0] = str(tmp_path / "exported" if command == "export" else run.with_name("rows.jsonl"))
    if "model.judge=auto" in others:  # which would be downloaded
        others[others.index("model.judge=auto")] = f"model.judge={save_tiny_generator(tmp_path / 'judge', 'gpt2')}"
    if command == "report":
        replaced = {"--reference": f"task={task_for(words)}", "--output": str(tmp_path)}
        flags = dict(re.findall(r"(--\w+) (\S+)", " ".join(others)))
        others = [f"{flag}={replaced.get(flag, value)}" for flag, value in flags.items()]
    monkeypatch.setattr("sys.stdin", io.StringIO("Hello.\n"))
    capsys.readouterr()
    if command == "dashboard":  # it needs an account, so this only gets as far as reading the folder
        assert main([command, str(run), *others]) == 1
        assert "not a sweep folder" in capsys.readouterr().err
    else:
        assert main([command, str(run), *others]) == 0
        assert capsys.readouterr().out


def headings_of(page):
    titles = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_scripts_lead_somewhere(page):
    text = page.read_text()
    for script in re.findall(r"python ([\w/]+\.py)", text):
        assert Path(script).is_file()
    for path, heading in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        assert not heading or heading in headings_of(target)
