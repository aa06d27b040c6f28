"""What the schema's types cannot say: allowed values, ranges, and settings that contradict."""

from operator import attrgetter
from urllib.parse import urlsplit

from configs.errors import UserError
from configs.schema import Config, Role

CHOICES = {
    "grading": ("flexible", "strict"),
    "data.kind": ("auto", "math", "qa", "choice"),
    "labels.scheme": ("top_n", "improved", "advantage"),
    "pairs.types": ("pearl", "han", "none"),
    "pairs.filter": ("bleurt", "embedding", "none"),
    "retrieval.recipe": ("epr", "uprise"),
    "validation.monitor": ("accuracy", "loss"),
    "wandb.mode": ("auto", "online", "offline", "disabled"),
}
RANGES: dict[str, tuple[float, float | None]] = {
    "seed": (0, 2**32 - 1),
    "runs": (1, 1000),
    "n": (1, 12),
    "pilot_problems": (2, None),
    "verify.regenerations": (0, 99),
    "verify.review_passes": (0, None),
    "labels.trials": (1, 1000),
    "labels.max_calls": (1, None),
    "labels.holdout": (0, 0.5),
    "pairs.types_each": (1, 20),
    "pairs.most_each": (1, None),
    "pairs.identity_ratio": (0, 100),
    "retrieval.candidates": (2, 1000),
    "retrieval.positives": (1, None),
    "retrieval.negatives": (1, None),
    "retrieval.examples": (1, 100),
    "retrieval.questions": (2, None),
    "adapter.rank": (1, None),
    "adapter.alpha": (1, None),
    "adapter.dropout": (0, 0.99),
    "serve.port": (0, 65535),
    "serve.reword_seconds": (0, None),
    "serve.max_body_bytes": (1, None),
    "serve.max_requests": (1, None),
    "budget.calls": (0, None),
    "budget.dollars": (0, None),
    "model.max_length": (8, None),
    "optim.lr": (0, None),
    "optim.batch_size": (1, None),
    "optim.weight_decay": (0, None),
    "validation.runs": (1, 1000),
    "validation.patience": (1, None),
}
ROLE_RANGES: dict[str, tuple[float, float | None]] = {
    "concurrency": (1, 10_000),
    "temperature": (0, None),
    "max_tokens": (1, None),
    "timeout": (0.01, None),
    "retries": (0, 100),
    "input_price": (0, None),
    "output_price": (0, None),
}


def check_config(config: Config) -> None:
    for key, allowed in CHOICES.items():
        _check_choice(key, attrgetter(key)(config), allowed)
    for key, bounds in RANGES.items():
        _check_range(key, attrgetter(key)(config), *bounds)
    roles = [(name, getattr(config, name)) for name in ("solver", "paraphraser", "verifier", "scorer")]
    roles += [("solvers", solver) for solver in config.solvers]
    for name, role in roles:
        check_role(name, role)
    if config.budget.dollars is not None and not any(role.is_priced for _, role in roles):
        raise UserError(
            "budget.dollars would stop nothing, since no model has a price. Set input_price and output_price "
            "for the solver or paraphraser, or use budget.calls."
        )


def _check_choice(key: str, value: str, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        raise UserError(f"{key}={value} is not known. Choose from: {', '.join(allowed)}.")


def _check_range(key: str, value: float | None, lowest: float, highest: float | None) -> None:
    if value is not None and not (value >= lowest and (highest is None or value <= highest)):
        allowed = f"at least {lowest}" if highest is None else f"from {lowest} to {highest}"
        raise UserError(f"{key}={value} is out of range. It must be {allowed}.")


def check_role(name: str, role: Role) -> None:
    _check_choice(f"{name}.backend", role.backend, ("transformers", "openai", "vllm"))
    for key, bounds in ROLE_RANGES.items():
        _check_range(f"{name}.{key}", getattr(role, key), *bounds)
    if not role.model or role.model.startswith("-"):
        raise UserError(f"{name}.model={role.model} is no model's name.")
    # Settings are saved with every run, so none may hold a secret.
    if not role.api_key_env.isidentifier():
        raise UserError(f"{name}.api_key_env takes the name of an environment variable, not the key itself.")
    if any(flag.replace("_", "-").startswith(("--api-key", "--hf-token")) for flag in role.vllm_args):
        raise UserError(f"{name}.vllm_args must hold no key or token. Set HF_TOKEN in the environment.")
    if role.base_url is not None:
        if role.backend != "openai":
            raise UserError(f"{name}.base_url is for a running server. Set {name}.backend=openai.")
        check_url(f"{name}.base_url", role.base_url)


def check_url(key: str, url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise UserError(f"{key} must be an address such as http://localhost:8000/v1.")
    if parts.username or parts.password or parts.query:
        raise UserError(f"{key} must hold no password or query. Put the key in the environment.")
