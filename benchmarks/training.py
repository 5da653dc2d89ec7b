"""The comparisons of training speed."""

from collections.abc import Iterator
from functools import partial

from options import Options
from processes import attempt, isolated
from table import Comparison, Entry, Measurement
from workloads import NO_DISTRACTORS, ONLY_SIMULATION, VARIED_WORDS, WORKLOADS, Size, Workload

from rlnlp.errors import UserError

_BFLOAT16_ON_CPU = ("dcnplus", "mnemonic_reader", "dialogue")


class Contest:
    """One workload on the hardware and data at hand."""

    def __init__(self, task: str, workload: Workload, options: Options) -> None:
        self.options, self.stage = options, workload.stage
        self.size = workload.on_gpu if options.on_gpu else workload.on_cpu
        if options.quick:
            self.size = Size(self.size.batch // (1 if task == "babi" else 2), *(-(-n // 2) for n in self.size[1:]))
        batch = f"++stages.{self.stage}.batch_size={self.size.batch}"
        self.overrides = [f"task={task}", "size=paper", *options.data(task), *workload.overrides, batch]
        self.title = f"{workload.title}; {options.data_name(task)}, batch {self.size.batch}"
        try:
            isolated("loops:fill_cache", self.overrides, self.stage)
            self.obstacle = ""
        except UserError as error:
            self.obstacle = str(error).partition("\n")[0]

    def measure(self, function: str, *arguments: object) -> Measurement | str:
        return self.obstacle or attempt(isolated, function, *arguments)

    def rounds(self, function: str, *arguments: object, overrides: tuple[str, ...] = ()) -> Measurement | str:
        settings = [*self.overrides, *overrides]
        return self.measure(function, settings, self.stage, self.size.steps, self.options.rounds, *arguments)

    def package(self, *overrides: str) -> Measurement | str:
        return self.rounds("loops:time_package", overrides=overrides)

    def plain(self, module: str, switches: bool, precision: str = "float32") -> Measurement | str:
        steps = self.size.steps if switches and not self.options.on_gpu else self.size.plain_steps
        arguments = self.overrides, self.stage, steps, self.options.rounds, f"{module}:build", switches, precision
        return self.measure("loops:time_plain", *arguments)

    def on_a_gpu(self) -> Iterator[Entry]:
        """The first one's warm-up is capture alone. The two should agree on the gradient norm in their notes."""
        if self.options.on_gpu:
            yield Entry("rlnlp, replayed, not compiled", self.package("trainer.compile=false"))
            yield Entry("rlnlp, eager", self.package("trainer.compile=false", "trainer.graphs=false"))

    def supervised(self, default: Measurement | str) -> Comparison:
        entries = [
            Entry("rlnlp, RL", default),
            Entry("rlnlp, supervised", self.package("objective=supervised"), "0.91x"),
        ]
        return Comparison(f"The cost of RL: {self.title}", entries)


def against_plain_loop(task: str, options: Options) -> Iterator[Comparison]:
    workload, module = WORKLOADS[task], f"plain_{task}"
    contest = Contest(task, workload, options)
    entries = [
        Entry("rlnlp", contest.package()),
        Entry("plain loop", contest.plain(module, switches=False), workload.targets[options.on_gpu]),
        *(Entry(f"plain, switches, {name}", contest.plain(module, True, name)) for name in options.precisions),
        *contest.on_a_gpu(),
    ]
    if task in _BFLOAT16_ON_CPU and options.has_bfloat16 and not (options.on_gpu or options.quick):
        entries.append(Entry("rlnlp, float32", contest.package("trainer.precision=float32")))
    yield Comparison(contest.title, entries)
    if task == "mnemonic_reader":
        yield contest.supervised(entries[0].result)
    if task == "dcnplus":
        count = contest.size.batch * (30 if options.on_gpu else 2)
        found = contest.measure("loops:time_between_steps", contest.overrides, contest.stage, count, options.rounds)
        results = [found] * 2 if isinstance(found, str) else found
        yield Comparison("DCN+ between steps", list(map(Entry, ("validation", "checkpoint"), results)), ratios=False)


def against_trl(options: Options) -> Iterator[Comparison]:
    model = ["model=pretrained", "model.pretrained=distilbert/distilgpt2", "model.max_reply_tokens=20"]
    model += ["model.lora.rank=null", "model.context_turns=2", "model.turn_separator=end_token", "model.judge=null"]
    method = ["model.first_turns=1", "model.last_turns=1", "estimator.samples=4", "objective.kl=0", VARIED_WORDS]
    title = "Leave-one-out RL on distilgpt2, 4 samples of 20 tokens"
    workload = Workload(title, model + method + ONLY_SIMULATION, Size(8, 1, 1), Size(32, 10, 10), "simulation")
    contest = Contest("dialogue", workload, options)
    tuned = {"beta": 0.0, "gradient_checkpointing": False, "disable_dropout": True}
    entries = [
        Entry("rlnlp", contest.package()),
        *(
            Entry(f"TRL, tuned, {name}", contest.rounds("peers:time_rloo", tuned | {"bf16": name == "bfloat16"}), "2x")
            for name in options.precisions
        ),
        Entry("TRL, defaults", contest.rounds("peers:time_rloo", {})),
    ]
    yield Comparison(contest.title, entries, "prompts")


def against_grpo(options: Options) -> Iterator[Comparison]:
    """A group shares the reading of its prompt, so the ratio depends on how long the prompts are."""
    method = ["model.pretrained=distilbert/distilgpt2", "model.max_new_tokens=24", "algorithm=grpo"]
    tuned = {"beta": 0.0, "gradient_checkpointing": False, "disable_dropout": True}
    for words, samples, batch in [(6, 4, 8), (48, 8, 2)][: 2 if options.is_real("generation") else 1]:
        overrides = [*WORKLOADS["generation"].overrides, *method, f"estimator.samples={samples}"]
        overrides += [f"data.opening_words={words}"] if options.is_real("generation") else []
        title = f"GRPO on distilgpt2, prompts of {words} words, {samples} samples of 24 tokens"
        workload = Workload(title, overrides, Size(batch, 1, 1), Size(4 * batch, 10, 10))
        contest = Contest("generation", workload, options)
        entries = [Entry("rlnlp", contest.package())]
        for name in options.precisions:
            found = contest.rounds("peers:time_grpo", tuned | {"bf16": name == "bfloat16"})
            entries.append(Entry(f"TRL, tuned, {name}", found, "5x" if options.on_gpu else "4x"))
        yield Comparison(contest.title, entries, "prompts")


def against_trainer(options: Options) -> Iterator[Comparison]:
    encoder = "google-bert/bert-base-uncased" if options.on_gpu else "sentence-transformers/all-MiniLM-L6-v2"
    overrides = [f"model.encoder={encoder}", NO_DISTRACTORS]
    workload = Workload(encoder.partition("/")[2], overrides, Size(12, 2, 2), Size(32, 50, 50))
    contest = Contest("transformer_qa", workload, options)
    cost_of_rl = contest.supervised(contest.package())
    entries = [
        Entry("rlnlp", cost_of_rl.entries[1].result),
        Entry("Trainer, as in its QA example", contest.rounds("peers:time_trainer", False, "float32"), "2x"),
        *(
            Entry(f"Trainer, tuned, {name}", contest.rounds("peers:time_trainer", True, name))
            for name in options.precisions
        ),
    ]
    yield Comparison(f"Fine-tuning {contest.title}", entries)
    yield cost_of_rl
    if options.is_real("transformer_qa"):
        entries = [
            Entry("rlnlp", contest.measure("loops:time_preparing", contest.overrides)),
            Entry("`datasets.map`", contest.measure("peers:time_tokenising", contest.overrides)),
        ]
        yield Comparison("SQuAD from the raw files to windows of tokens", entries)


def against_rouge_libraries(options: Options) -> Iterator[Comparison]:
    contest = Contest("refresh", WORKLOADS["refresh"], options)
    counts = {"rlnlp": 20_000, "rouge_score_rs": 500, "rouge_score": 8}
    measure = partial(contest.measure, "candidates:time_candidates", contest.overrides)
    entries = [Entry(name, measure(name, count), "4x" if "_rs" in name else "") for name, count in counts.items()]
    yield Comparison(f"REFRESH's candidates, one core; {options.data_name('refresh')}", entries, "articles")
