"""The settings that say where problems, and work done on them elsewhere, are read from."""

from dataclasses import dataclass

from configs.settings import setting


@dataclass
class Data:
    train: str = setting("sample", "the training problems: a benchmark name, a Hub id or a file", path=True)
    val: str | None = setting(None, "the validation problems; unset: a tenth of data.train is held out", path=True)
    test: str | None = setting(None, "the test problems; unset: a tenth of data.train is held out", path=True)
    kind: str = setting("auto", "what sort of answers the problems have", choices=("auto", "math", "qa", "choice"))
    columns: dict[str, str] = setting({}, "data.columns.FIELD names your column for one of our fields")
    attempts: str | None = setting(None, "a table of recorded attempts, used in place of a solver", path=True)
    paraphrases: str | None = setting(None, "a file of paraphrases made elsewhere", path=True)
    pairs: str | None = setting(None, "a file of the rewriter's pairs made elsewhere", path=True)
    labels: str | None = setting(None, "a file of labels made elsewhere", path=True)
