"""Every setting of every command. `--help` prints this file's comments, so keep one on each key."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

DEFAULT_SOLVER = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_PARAPHRASER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


@dataclass
class Role:
    backend: str = "transformers"  # transformers, openai or vllm
    model: str = DEFAULT_SOLVER  # a Hub id, a folder, or the server's name for it
    base_url: str | None = None  # openai: the server; else $OPENAI_BASE_URL, else OpenAI
    api_key_env: str = "OPENAI_API_KEY"  # openai: the variable that holds the key
    cache_id: str | None = None  # stands in for base_url in cache keys
    concurrency: int = 64  # calls in flight; for transformers, the largest batch
    temperature: float | None = 0.7  # 0 is greedy; null leaves it to the server
    max_tokens: int = 2048  # the longest reply
    extra_body: dict[str, Any] = field(default_factory=dict)  # openai, vllm: more request fields
    send_seed: bool = False  # openai, vllm: send a seed with each request
    timeout: float = 600.0  # seconds for one try
    retries: int = 6  # further tries after a 5xx, a timeout or a dropped connection
    input_price: float = 0.0  # dollars for a million prompt tokens
    output_price: float = 0.0  # dollars for a million reply tokens
    devices: list[int] = field(default_factory=list)  # vllm, transformers: its own GPUs
    vllm_program: str = "vllm"  # may be in another environment
    vllm_args: list[str] = field(default_factory=list)  # engine flags for `vllm serve`

    @property
    def is_priced(self) -> bool:
        return bool(self.input_price or self.output_price)


@dataclass
class Data:
    train: str = "sample"  # a benchmark name, a Hub id or a file
    val: str | None = None  # unset: training holds out a tenth of data.train
    test: str | None = None  # unset: training holds out a tenth of data.train
    kind: str = "auto"  # math, qa, choice or auto
    columns: dict[str, str] = field(default_factory=dict)  # our field: your column
    paraphrases: str | None = None  # a file of paraphrases made elsewhere
    pairs: str | None = None  # a file of the rewriter's pairs made elsewhere
    labels: str | None = None  # a file of labels made elsewhere


@dataclass
class Verify:
    judge: bool = False  # the verifier judges each paraphrase
    regenerations: int = 3  # new tries after a paraphrase fails
    reviews: str | None = None  # a person's verdicts; unset: out_dir/review.csv, if there
    review_passes: int = 200  # passes to export for review, beside the failures


@dataclass
class Labels:
    scheme: str = "top_n"  # top_n, improved or advantage
    trials: int = 3  # solver attempts for each wording; for advantage, the most
    max_calls: int | None = None  # the most solver calls to label with
    holdout: float = 0.1  # share of the labels kept for validation metrics


@dataclass
class Pairs:
    types: str = "pearl"  # pearl (twenty types), han (twelve), or none (no type instruction)
    types_each: int | None = None  # paraphrase each question in only so many types, at random
    filter: str = "embedding"  # drops drifted paraphrases: bleurt, embedding or none
    filter_model: str | None = None  # unset: the filter's usual model
    threshold: float | None = None  # the lowest score kept; unset: the filter's usual one
    most_each: int | None = None  # the most pairs from one question
    identity_ratio: float = 0.2  # PEARL's lambda: identity pairs for each other pair


@dataclass
class Retrieval:
    recipe: str = "epr"  # epr or uprise
    candidates: int = 50  # examples scored for each question
    positives: int = 5  # the best of them
    negatives: int = 5  # the worst of them
    examples: int = 5  # put before a question
    questions: int | None = None  # score candidates for only so many questions of the pool


@dataclass
class Adapter:
    rank: int = 64  # LoRA's rank
    alpha: int = 128  # LoRA's scale
    dropout: float = 0.05  # LoRA's dropout


@dataclass
class Serve:
    host: str = "127.0.0.1"  # any other address needs a key
    port: int = 8080  # 0 takes a free port
    api_key_env: str = "PARASOLVE_API_KEY"  # the variable that holds the key for clients
    reword_seconds: float = 60.0  # after this the original is answered instead
    max_body_bytes: int = 1_000_000  # a larger request is refused
    max_requests: int = 256  # in flight; more are refused
    store: bool = False  # keep questions' paraphrases and replies in the cache


@dataclass
class Budget:
    calls: int | None = None  # stop when this out_dir has made so many calls
    dollars: float | None = None  # stop before this out_dir spends more


@dataclass
class Model:
    name: str | None = None  # the model to train; unset: the command's own
    max_length: int = 512  # tokens of input


@dataclass
class Optim:
    lr: float = 2e-5  # AdamW's learning rate
    batch_size: int = 16  # on each device
    weight_decay: float = 0.01  # AdamW's weight decay


@dataclass
class Validation:
    monitor: str = "accuracy"  # accuracy (the solver's) or loss (needs no solver)
    runs: int = 1  # times that each validation problem is answered
    patience: int = 3  # validations without progress before training stops


@dataclass
class Wandb:
    mode: str = "auto"  # online, offline, disabled; auto is online when logged in
    project: str = "parasolve"  # the W&B project
    entity: str | None = None  # the W&B team


@dataclass
class Hub:
    repo_id: str | None = None  # upload the export here
    private: bool = True  # applies when the repository is created


@dataclass
class Config:
    out_dir: str = ""  # unset: checkpoints/ and the command's package
    cache_dir: str = "~/.cache/parasolve"  # holds the reply cache
    overwrite: bool = False  # replace the training run in out_dir
    dry_run: bool = False  # print the calls, tokens and cost to come, and stop
    seed: int = 0  # for training and for random choices
    runs: int = 3  # times that each test problem is answered
    grading: str = "flexible"  # flexible or strict
    n: int = 5  # paraphrases in a prompt, and types in a top_n label
    fixed_types: list[str] = field(default_factory=list)  # the fixed list, best first; unset: ranked
    strategies: list[str] = field(default_factory=list)  # evaluation.run: what to compare
    benchmarks: list[str] = field(default_factory=list)  # evaluation.run: several in place of data.test
    solvers: list[Any] = field(default_factory=list)  # evaluation.run: model names, or changes to solver
    replies: str | None = None  # evaluation.grade: a file with gold and response
    selector: str | None = None  # an export folder or Hub id
    rewriter: str | None = None  # an export folder or Hub id
    lora: str | None = None  # an export folder or Hub id
    retrievers: dict[str, str] = field(default_factory=dict)  # a name to use in strategies: its export
    strategy: str | None = None  # solve, serve; unset: the export's own, or else original
    problem: str | None = None  # solve, predict: one problem, in place of data.test
    checkpoint: str | None = None  # export: the checkpoint; unset: the best in out_dir
    pilot_problems: int = 100  # selector.pilot: the size of its sample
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
    budget: Budget = field(default_factory=Budget)
    model: Model = field(default_factory=Model)
    optim: Optim = field(default_factory=Optim)
    validation: Validation = field(default_factory=Validation)
    trainer: dict[str, Any] = field(default_factory=dict)  # trainer.KEY goes to Lightning's Trainer
    wandb: Wandb = field(default_factory=Wandb)
    hub: Hub = field(default_factory=Hub)

    def __post_init__(self) -> None:
        self.given: frozenset[str] = frozenset()  # the keys that a recipe or the user set

    @property
    def out_path(self) -> Path:
        return Path(self.out_dir).expanduser()
