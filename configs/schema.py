"""The one schema of settings that every command takes."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from configs.answers import Answer
from configs.data import Data
from configs.roles import DEFAULT_PARAPHRASER, Budget, Role
from configs.secrets import masked
from configs.serving import Serve
from configs.settings import setting
from configs.training import Adapter, Hub, Model, Optim, Retrieval, Validation, Wandb

MAX_VARIANTS = 64
ROLES = ("solver", "paraphraser", "verifier", "scorer")


@dataclass
class Prompt:
    system: str | None = setting(None, "your system prompt", verbatim=True)
    user: str | None = setting(None, "your template of the user's message, which must hold {problem}", verbatim=True)
    version: int = setting(1, "the wording of the built-in prompt; 2 is what the papers' recipes use", low=1, high=2)


@dataclass
class Verify:
    judge: bool = setting(False, "the verifier judges each paraphrase")
    regenerations: int = setting(3, "new tries after a paraphrase fails its checks", low=0, high=99)
    reviews: str | None = setting(None, "a person's verdicts; unset: out_dir/review.csv, if it exists", path=True)
    review_passes: int = setting(200, "sound paraphrases to export for review, beside the failures", low=0)


@dataclass
class Labels:
    scheme: str = setting("top_n", "how attempts become labels", choices=("top_n", "improved", "advantage"))
    trials: int = setting(3, "solver attempts for each variant; for advantage, the most", low=1, high=1000)
    max_calls: int | None = setting(None, "the most solver calls to label with", low=1)
    holdout: float = setting(0.1, "the share of the labels that is kept for validation metrics", low=0, high=0.5)


@dataclass
class Pairs:
    types: str = setting(
        "pearl", "the paraphrase types, unless `variants` names your own", choices=("pearl", "han", "none")
    )
    types_each: int | None = setting(
        None, "paraphrase each question in only so many types, at random", low=1, high=MAX_VARIANTS
    )
    filter: str = setting("embedding", "what drops paraphrases that drift", choices=("bleurt", "embedding", "none"))
    filter_model: str | None = setting(None, "unset: the filter's usual model")
    threshold: float | None = setting(None, "the lowest score that is kept; unset: the filter's usual one")
    most_each: int | None = setting(None, "the most pairs from one question", low=1)
    identity_ratio: float = setting(0.2, "identity pairs for each other pair (PEARL's lambda)", low=0, high=100)


@dataclass
class Goal:
    max_error: float | None = setting(
        None, "the share of answered questions that may be wrong; the others are handed over", low=0.0001, high=0.9
    )
    max_loss: float | None = setting(
        None, "recommend the cheapest strategy that is shown to lose less accuracy, such as 0.02", low=0.0001, high=0.9
    )


@dataclass
class Prune:
    model: str | None = setting(None, "delete this model's replies from the cache")
    days: float | None = setting(None, "delete the replies that are older than so many days", low=0)


@dataclass
class Config:
    out_dir: str = setting("", "where results go; unset: checkpoints/ and the command's package")
    cache_dir: str = setting("~/.cache/parasolve", "the folder of the reply cache")
    overwrite: bool = setting(False, "replace the training run in out_dir")
    dry_run: bool = setting(False, "print the calls, tokens and cost to come, and stop")
    fresh: bool = setting(False, "measure with new replies, whatever the cache holds")
    check_memory: bool = setting(True, "refuse a run whose models are estimated not to fit on the GPUs")
    seed: int = setting(0, "for training and for random choices", low=0, high=2**32 - 1)
    runs: int = setting(3, "times that each test problem is answered", low=1, high=1000)
    variants: Any = setting(
        "han", "the ways to ask: han, pearl, general, a YAML file, or a mapping", verbatim=True, path=True
    )
    grader: str = setting("auto", "auto, math_verify, contains, judge, or FILE.py:FUNCTION", path=True)
    grading: str = setting("flexible", "strict reads only a boxed answer", choices=("flexible", "strict"))
    n: int = setting(
        5,
        "the variants or samples that a strategy uses; unset: 5, or what suits the variants",
        low=1,
        high=MAX_VARIANTS,
    )
    fixed_types: list[str] = setting([], "the fixed list of variants, best first; unset: they are ranked")
    strategies: list[str] = setting([], "the strategies to compare; unset: those that suit the variants")
    benchmarks: list[str] = setting([], "several sets of problems, in place of data.test")
    solvers: list[Any] = setting([], "several solvers: model names, or changes to solver")
    replies: str | None = setting(None, "a file to grade, with the columns gold and response", path=True)
    selector: str | None = setting(None, "a selector's export folder or Hub id")
    rewriter: str | None = setting(None, "a rewriter's export folder or Hub id")
    lora: str | None = setting(None, "a LoRA export's folder or Hub id")
    recommendation: str | None = setting(None, "the out_dir of `evaluate`, to serve what it recommended")
    retrievers: dict[str, str] = setting({}, "retrievers.NAME gives an export a name to use in strategies")
    other_selector: str | None = setting(None, "a second selector, to compare with selector=")
    recommend: bool = setting(True, "choose a strategy on validation problems, and confirm it on the test")
    cross_fit: bool = setting(False, "with config=quick: test on every problem of data.train, a fold at a time")
    refresh: bool = setting(False, "write this run's results and recommendation into the export")
    fail_on_fall: bool = setting(False, "end with status 1 if an export scores clearly less than was recorded")
    strategy: str | None = setting(None, "the strategy to answer with; unset: the export's own, or else original")
    problem: str | None = setting(None, "one problem, in place of data.test", verbatim=True)
    columns: dict[str, Any] = setting(
        {}, "columns.NAME fills {NAME} in the prompt where a problem has no such column", verbatim=True
    )
    checkpoint: str | None = setting(None, "the checkpoint to export; unset: the best in out_dir")
    preview_problems: int = setting(2, "the problems of each part whose prompts are shown", low=0)
    pilot_problems: int = setting(100, "the size of the pilot's sample", low=2)
    prompt: Prompt = field(default_factory=Prompt)
    answer: Answer = field(default_factory=Answer)
    data: Data = field(default_factory=Data)
    solver: Role = field(default_factory=Role)
    paraphraser: Role = field(default_factory=lambda: Role(model=DEFAULT_PARAPHRASER))
    verifier: Role = field(default_factory=lambda: Role(model=DEFAULT_PARAPHRASER, temperature=0.0))
    verify: Verify = field(default_factory=Verify)
    labels: Labels = field(default_factory=Labels)
    pairs: Pairs = field(default_factory=Pairs)
    scorer: Role = field(default_factory=lambda: Role(temperature=0.0))
    retrieval: Retrieval = field(default_factory=Retrieval)
    adapter: Adapter = field(default_factory=Adapter)
    serve: Serve = field(default_factory=Serve)
    prune: Prune = field(default_factory=Prune)
    goal: Goal = field(default_factory=Goal)
    budget: Budget = field(default_factory=Budget)
    model: Model = field(default_factory=Model)
    optim: Optim = field(default_factory=Optim)
    validation: Validation = field(default_factory=Validation)
    trainer: dict[str, Any] = setting({}, "trainer.KEY goes to Lightning's Trainer")
    wandb: Wandb = field(default_factory=Wandb)
    hub: Hub = field(default_factory=Hub)

    def __post_init__(self) -> None:
        self.given: frozenset[str] = frozenset()  # the keys that a recipe or the user set
        self.arguments: tuple[str, ...] = ()  # as they were typed
        self.cheap_candidates = False  # a budget has left out the plain votes

    @property
    def given_n(self) -> int | None:
        """`n`, if it was set. Otherwise each strategy takes the number that suits it."""
        return self.n if "n" in self.given or self.n != Config.n else None

    def command_with(self, *settings: str, without: str = "\0") -> str:
        """The arguments as they were typed, with these settings changed, and none that holds a key."""
        changed = (without, *(setting.partition("=")[0] + "=" for setting in settings))
        typed = [one for one in self.arguments if not one.startswith(changed) and masked(one) == one]
        return shlex.join([*typed, *settings])

    @property
    def has_goal(self) -> bool:
        """Whether the user asked for more than the most accurate strategy at a fair cost."""
        return any((self.goal.max_error, self.goal.max_loss, self.budget.cost_ratio))

    @property
    def out_path(self) -> Path:
        return Path(self.out_dir).expanduser()
