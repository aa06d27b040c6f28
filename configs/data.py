"""The settings that say where problems, and work done on them elsewhere, are read from."""

from dataclasses import dataclass

from configs.settings import setting


@dataclass
class Data:
    train: str = setting("sample", "the training problems: a benchmark name, a Hub id or a file", path=True)
    val: str | None = setting(None, "the validation problems; unset: a tenth of data.train is held out", path=True)
    test: str | None = setting(None, "the test problems; unset: a tenth of data.train is held out", path=True)
    kind: str = setting(
        "auto",
        "what sort of answers the problems have",
        choices=("auto", "math", "qa", "choice", "label", "select_all"),
    )
    decimal_comma: bool = setting(False, "numbers in the file and in replies are written as 1.234,5")
    columns: dict[str, str] = setting({}, "data.columns.FIELD is the name, dotted path or position of your column")
    choice_answers: str = setting(
        "auto",
        "whether a multiple-choice answer is an option's text, or a position counted from 0 or from 1",
        choices=("auto", "text", "from_0", "from_1"),
    )
    shuffle_choices: bool = setting(False, "put each problem's options into a fixed shuffled order")
    attempts: str | None = setting(None, "a table of recorded attempts, used in place of a solver", path=True)
    reference: str | None = setting(None, "the variant whose answer stands in for a missing gold")
    paraphrases: str | None = setting(None, "a file of paraphrases made elsewhere", path=True)
    pairs: str | None = setting(None, "a file of the rewriter's pairs made elsewhere", path=True)
    labels: str | None = setting(None, "a file of labels made elsewhere", path=True)

    @property
    def needs_gold(self) -> bool:
        """A log may have verdicts of its own, and a reference stands in for a gold."""
        return self.attempts is None and self.reference is None
