"""A task: its prompt, its variants and its grader."""

from generation.tasks.answers import AnswerReader, CannotTell
from generation.tasks.checker import AnswerChecker
from generation.tasks.task import Task
from generation.tasks.variants import ORIGINAL, Variant, Variants, read_variants
