"""The records of an experiment's results. results.json, the terminal, the report and the model card all show these.

Accuracies and gains are fractions, and a gain is against the table's baseline: the original, or the best variant
where a log has no original.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

FORMAT = 1
Verdict = Literal["better", "worse", "unclear"]


@dataclass(kw_only=True)
class Comparison:
    """One strategy against another, on the problems and runs that both have a verdict for."""

    solver: str
    benchmark: str
    strategy: str
    against: str
    problems: int
    delta: float
    ci95: list[float]
    p_value: float
    p_adjusted: float  # for the number of comparisons in the experiment
    verdict: Verdict
    against_accuracy: float | None  # the other strategy's, on these same problems
    cost_ratio: float | None = None  # to the other's, on the same attempts; None where that is not recorded
    cost_unit: str = "tokens"  # or dollars where every model has a price, or calls where a log has no tokens
    extra_trouble: float  # how much more of its calls failed, were retried or are missing than of the other's
    withheld: bool  # the verdict is unclear only because those calls could explain the difference
    fixed: int  # problems that it answers more often than the other
    broken: int  # problems that it answers less often
    delta_from_missing: float  # the part of the gain that comes from missing or cut-off answers
    delta_without_leaks: float | None  # on the problems where no rewording states the answer
    leaked_problems: int
    problems_to_settle: int | None  # about how many problems would give an unclear difference a verdict


@dataclass(kw_only=True)
class ConfidenceLevel:
    """The attempts of a voting strategy in which the same share of the calls gave the winning answer."""

    confidence: float
    share: float  # of all its attempts
    attempts: int
    accuracy: float


@dataclass(kw_only=True)
class Probabilities:
    """How well a strategy's estimated chances of being right held on the test."""

    auroc: float | None  # how often a right answer got a higher one than a wrong answer
    calibration_error: float  # the mean gap between the estimate and the accuracy, over ten equal bins
    bins: list[dict[str, float]]  # the mean `probability`, the `accuracy` and the `attempts` of each that has any
    cut_offs: list[dict[str, float]]  # for each `threshold`, the share `answered` at or above it, and their `error`


@dataclass(kw_only=True)
class AgainstVoting:
    """A strategy beside the plain vote that spends about the same tokens. It describes, and gives no verdict."""

    strategy: str
    tokens_per_problem: float
    delta: float
    ci95: list[float]


@dataclass(kw_only=True)
class ResultRow(Comparison):
    """A strategy's own figures, beside its comparison with the baseline. Costs are for one problem."""

    method: str
    n: int | None
    type: str | None
    title: str
    description: str
    is_baseline: bool
    hindsight: bool  # it sees the gold answer, so nobody can use it
    accuracy: float  # on the same problems as `against_accuracy`
    run_accuracies: list[float]
    accuracy_sd: float | None
    calls_per_problem: float
    tokens_per_problem: float  # 0 where a log records no tokens
    prompt_tokens_per_problem: float
    completion_tokens_per_problem: float
    dollars: float  # for all the problems, once
    dollars_per_problem: float | None  # None where no model has a price
    median_seconds: float | None  # along the longest chain of calls; None where no attempt was timed
    p95_seconds: float | None
    untimed: int  # attempts with a reply whose time was not recorded
    attempts: int
    no_answer: int
    cut_off: int
    failed: int  # attempts with no verdict
    failed_calls: int
    retried_calls: int
    left_out: int  # rewordings that failed their checks
    flags: list[str]  # caveats in words
    by_subject: dict[str, dict[str, float]]
    by_level: dict[str, dict[str, float]]
    by_confidence: list[ConfidenceLevel]
    picks: dict[str, float]  # the share of attempts that showed the solver each variant
    against_voting: AgainstVoting | None = None
    overlapping: int = 0  # its problems that are like a training problem
    delta_without_overlap: float | None = None
    units: float = 0.0  # how many independent problems its problems are worth
    abstained: float = 0.0  # the share of its answers that were handed over
    probabilities: Probabilities | None = None
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)  # for classes: attempts by gold and answer
    from_cache: float = 0.0  # the share of its replies that an earlier command stored
    cached_at: float | None = None  # the Unix time of the oldest, or 0 where one has none


@dataclass(kw_only=True)
class Handover:
    """The threshold for goal.max_error, and what it did on the test."""

    max_error: float
    threshold: float | None  # None where the goal could not be certified, so that everything is handed over
    certified_on: int  # problems
    lowest_error: float  # that those could have certified
    problems_needed: int | None
    answered: float
    answered_ci95: list[float]
    error: float | None  # among the answered
    error_ci95: list[float] | None


@dataclass
class Drift:
    """A strategy's accuracy, or agreement, as an export recorded it and as it is now."""

    solver: str
    benchmark: str
    strategy: str
    recorded: float
    now: float
    has_fallen: bool  # by more than chance explains


@dataclass(kw_only=True)
class Recommendation:
    """What to serve. The gain is on the problems that confirmed it, which took no part in choosing it."""

    solver: str
    benchmark: str
    strategy: str
    title: str
    baseline: str
    delta: float
    ci95: list[float]
    problems: int
    tokens_per_problem: float
    cost_ratio: float | None = None
    cost_unit: str = "tokens"
    token_ratio: float | None  # to the baseline's; of calls, where tokens are unknown
    dollars_per_problem: float | None
    median_seconds: float | None
    finalists: list[str]  # what the validation problems put forward
    max_loss: float | None = None
    handover: Handover | None = None
    advice: str = ""  # in sentences, with no path or address, since an export carries it
    command: str = ""


@dataclass(kw_only=True)
class VariantEffect:
    """What a variant is and, where it has been tried alone, how it did."""

    name: str
    title: str
    description: str
    problems: int = 0
    accuracy: float | None = None
    effect: float | None = None
    ci95: list[float] | None = None
    against: str | None = None  # "original", or "the average variant"


@dataclass
class TrainingSummary:
    """What a training run trained on, and how its metrics went."""

    kind: str
    base_model: str
    data: dict[str, str]  # train, val and test, each in words
    trained_on: int  # problems
    monitor: str  # the metric that chose the checkpoint
    curves: dict[str, list[tuple[int, float]]]  # for each metric, its value at each epoch


@dataclass(kw_only=True)
class Results:
    finding: str = ""
    rows: list[ResultRow]
    comparisons: list[Comparison]  # with rivals other than the baseline
    recommendations: list[Recommendation] = field(default_factory=list)  # one for each solver and benchmark
    warnings: list[str] = field(default_factory=list)  # to be read before anything else
    notes: list[str] = field(default_factory=list)
    variants: list[VariantEffect] = field(default_factory=list)  # the most helpful first
    training: TrainingSummary | None = None
    overlap: list[str] = field(default_factory=list)  # with the training problems, in sentences
    drift: list[Drift] = field(default_factory=list)
    measure: str = "accuracy"  # or agreement, where a reference stands in for the gold
    replayed: bool = False  # the attempts come from a log, and no model was called
    hashes: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}

    def tables(self) -> dict[tuple[str, str], list[ResultRow]]:
        """The rows for each solver and benchmark, with the baseline first."""
        found: dict[tuple[str, str], list[ResultRow]] = {}
        for row in self.rows:
            found.setdefault((row.solver, row.benchmark), []).append(row)
        return found
