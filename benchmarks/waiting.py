"""Everything else that a user waits for, timed from outside the command."""

from collections.abc import Iterator
from itertools import chain, islice, repeat
from pathlib import Path

from options import TASKS, Options, empty_cache
from processes import attempt, isolated, time_command
from table import Comparison, Entry, Measurement

from rlnlp.data.files.records import read_lines
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.sweep import Job, SweepFolder

_REPORTED_RUNS, _SEEDS = 500, 5


def start_up(options: Options) -> Iterator[Comparison]:
    entries = [
        Entry("`--help`", time_command("--help", rounds=options.rounds), "1 s"),
        Entry("a config error", time_command("task=dcnplus", "baseline=nope", rounds=options.rounds, status=1), "1 s"),
    ]
    yield Comparison("Start-up", entries, ratios=False)
    settings = ["task=dcnplus", *options.data("dcnplus")]
    with empty_cache() as cache:

        def first_batch(number: int) -> Measurement | str:
            folder = f"hydra.run.dir='{options.scratch}/first-batch-{number}'"
            return attempt(time_command, *settings, cache, folder, until="step/s")  # the progress bar

        entries = [
            Entry("raw file to first batch", first_batch(0), "20 s"),
            Entry("when cached", first_batch(1), "3 s"),
        ]
    yield Comparison(f"DCN+; {options.data_name('dcnplus')}", entries, ratios=False)


def demos(options: Options) -> Iterator[Comparison]:
    entries = [Entry(task, _train_demo(task, options), "60 s") for task in TASKS]
    yield Comparison("Demo, from an empty cache", entries, ratios=False)


def predicting(options: Options) -> Iterator[Comparison]:
    entries = [Entry(task, _predict(task, 1, options, rounds=options.rounds), "3 s") for task in TASKS]
    yield Comparison("`predict`, one example, demo model", entries, ratios=False)
    many = 20_000 if options.quick else 100_000
    entries = [Entry(f"{count:,} examples", _predict("babi", count, options)) for count in (many // 10, many)]
    yield _at_ten_times("`predict`, bAbI's demo model", entries)
    decodings = ("greedy", "beam", "mmi")
    entries = [Entry(name, _predict("dialogue", 1000, options, f"model.decoding={name}")) for name in decodings]
    yield Comparison("`predict`, 1,000 replies of the demo model", entries, ratios=False)
    if entries := [
        Entry(f"{task}, {file.name}", attempt(time_command, "evaluate", _demo_run(task, options), file))
        for task, file in options.unseen
    ]:
        yield Comparison("`evaluate`, demo model, another corpus", entries, ratios=False)


def reporting(options: Options) -> Iterator[Comparison]:
    """On copies of a real run, as 100 settings with made-up scores."""
    real, sweep = RunFolder(_demo_run("babi", options)), SweepFolder(options.scratch / "sweep")
    config, result, series = real.config(), real.result(), real.metric_rows()
    jobs = [
        Job(RunFolder(sweep.path / str(n)), ["task=babi", f"model.hidden={1 + n // _SEEDS}", f"seed={n % _SEEDS}"])
        for n in range(_REPORTED_RUNS)
    ]
    sweep.create(jobs)
    for number, job in enumerate(jobs):
        job.folder.path.mkdir()
        seed, model = number % _SEEDS, config["model"] | {"hidden": 1 + number // _SEEDS}
        job.folder.write_config(config | {"seed": seed, "model": model, "overrides": job.overrides})
        job.folder.update_result(**result | {"seed": seed, "metrics": {result["headline"]: 50 + number * 7 % 13}})
        job.folder.write_metric_rows(series)
    yield Comparison(
        "`report`", [Entry(f"{len(jobs)} runs", time_command("report", sweep.path, rounds=options.rounds))]
    )


def subtitles(options: Options) -> Iterator[Comparison]:
    """A local file that is too short is read again from its start."""
    most = 200_000 if options.quick else 10_000_000
    settings = ["task=dialogue", "data=opensubtitles"]
    source = next(iter(options.files.get("opensubtitles", [])), None)
    if options.quick and not source:
        isolated("samples:write_turns", source := options.scratch / "demo-turns.txt")
    if source:
        lines = (f"{line}\n" for _, line in chain.from_iterable(map(read_lines, repeat(source))))
        with (path := options.scratch / "subtitles.txt").open("w", encoding="utf-8") as file:
            file.writelines(islice(lines, most + most // 10))
        settings.append(f"data.train='{path}'")
    entries = []
    for count in (most // 10, most):
        with empty_cache() as cache:
            found = attempt(time_command, "prepare", *settings, f"data.max_lines={count}", cache)
        entries.append(Entry(f"{count:,} lines", found))
    yield _at_ten_times("`prepare`, subtitles", entries, ", 8 GiB")


def _at_ten_times(work: str, entries: list[Entry], further_target: str = "") -> Comparison:
    small, large = entries
    if isinstance(small.result, Measurement) and isinstance(large.result, Measurement):
        large.result.notes.append(f"{large.result.cost / small.result.cost:.1f} times as long")
    return Comparison(work, [small, large._replace(target=f"12 times{further_target}")], ratios=False)


def _train_demo(task: str, options: Options, *overrides: str) -> Measurement | str:
    with empty_cache() as cache:
        return attempt(time_command, f"task={task}", *overrides, cache, f"hydra.run.dir='{options.scratch / task}'")


def _demo_run(task: str, options: Options) -> Path:
    if not (options.scratch / task).exists():
        _train_demo(task, options, *["debug=smoke"] * options.quick)
    return options.scratch / task


def _predict(task: str, count: int, options: Options, *settings: str, rounds: int = 1) -> Measurement | str:
    isolated("samples:write_inputs", task, count, file := options.scratch / "inputs.jsonl")
    return attempt(time_command, "predict", _demo_run(task, options), file, *settings, rounds=rounds)
