"""The settings of the models that Parasolve trains, and of where a training run is logged and published."""

from dataclasses import dataclass

from configs.settings import setting


@dataclass
class Model:
    name: str | None = setting(None, "the model to train, or an earlier export to start from; unset: the command's own")
    head: str = setting("network", "a selector's kind: network, which is fully trained, or config=quick's linear")
    mean_pooling: bool = setting(False, "a BERT selector reads the mean of a text's tokens, and not the first token")
    max_length: int = setting(512, "the most tokens of input", low=8)


@dataclass
class Optim:
    lr: float = setting(2e-5, "AdamW's learning rate", low=0)
    batch_size: int = setting(16, "examples in a step, on each device", low=1)
    global_batch_size: int | None = setting(
        None, "examples in a step, over all devices; batch_size is then the most that one takes at a time", low=1
    )
    weight_decay: float = setting(0.01, "AdamW's weight decay", low=0)
    head_lr: float | None = setting(None, "a selector's learning rate for its last layer; unset: lr", low=0)
    warmup: float | None = setting(
        None,
        "the share of the steps in which the rate rises, to then fall to 0; unset: it is constant",
        low=0,
        high=0.9,
    )


@dataclass
class Validation:
    monitor: str = setting(
        "accuracy", "what picks the checkpoint: the solver's accuracy, or the loss", choices=("accuracy", "loss")
    )
    runs: int = setting(1, "times that each validation problem is answered", low=1, high=1000)
    patience: int = setting(3, "validations without progress before training stops", low=1)


@dataclass
class Retrieval:
    recipe: str = setting("epr", "how examples are found and scored", choices=("epr", "uprise"))
    candidates: int = setting(50, "examples scored for each question", low=2, high=1000)
    positives: int = setting(5, "how many of the best candidates are positives", low=1)
    negatives: int = setting(5, "how many of the worst candidates are hard negatives", low=1)
    examples: int = setting(5, "examples put before a question", low=1, high=100)
    questions: int | None = setting(None, "score candidates for only so many questions of the pool", low=2)


@dataclass
class Adapter:
    rank: int = setting(64, "LoRA's rank", low=1)
    alpha: int = setting(128, "LoRA's scale", low=1)
    dropout: float = setting(0.05, "LoRA's dropout", low=0, high=0.99)


@dataclass
class Wandb:
    mode: str = setting("auto", "auto is online when logged in", choices=("auto", "online", "offline", "disabled"))
    project: str = setting("parasolve", "the W&B project")
    entity: str | None = setting(None, "the W&B team")


@dataclass
class Hub:
    repo_id: str | None = setting(None, "upload the export to this Hub repository")
    private: bool = setting(True, "applies when the repository is created")
