"""An exported rewriter: turns a question into the wording that its target model prefers."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from transformers import AutoTokenizer

from configs.roles import Role
from generation.exports import export_folder, read_record
from generation.llm.chat import Expected, user_turn
from generation.llm.model import LanguageModel
from generation.llm.pretrained import load_pretrained
from generation.paraphrasing.checks import find_fault
from generation.paraphrasing.paraphrase import Paraphrase
from generation.problems.problem import Problem
from generation.runtime import Runtime

# Put before a question to get other rewrites from the same model, for potential accuracy.
PERTURBATIONS = ("Reword: ", "Say this more clearly: ", "In other words: ", "Ask this differently: ", "Restate: ")


def can_read(tokenizer: Any, text: str) -> bool:
    """Whether the text comes back from its tokens whole, apart from white space."""
    tokens = tokenizer(text)["input_ids"]
    back = tokenizer.decode(tokens, skip_special_tokens=True)
    return len(tokens) <= tokenizer.model_max_length and "".join(back.split()) == "".join(text.split())


def token_limit(tokens: int) -> int:
    """Room for a rewrite twice as long. Few distinct limits keep batches large."""
    return max(64, 1 << (2 * tokens).bit_length())


def checked_rewrite(tokenizer: Any, original: str, text: str, *, cut_off: bool) -> Paraphrase:
    """With a fault, the solver gets the original instead."""
    fault = find_fault(original, text, cut_off=cut_off) if can_read(tokenizer, original) else "unreadable"
    fault = None if fault == "unchanged" else fault  # a rewriter may leave a question alone
    # A line break is a space to the tokenizer, so this is the model leaving the question alone.
    return Paraphrase("rewrite", original if text.split() == original.split() else text.strip(), fault)


class Rewriter:
    """It runs as any local model does: in batches, behind the reply cache."""

    def __init__(self, source: str, runtime: Runtime) -> None:
        self._folder, self._runtime = export_folder(source, "rewriter"), runtime
        self.record = read_record(self._folder, "rewriter")
        self._tokenizer = load_pretrained(AutoTokenizer, str(self._folder))
        self._models: dict[int, LanguageModel] = {}

    def perturbed(self, count: int) -> list[Callable[[Problem], Awaitable[Paraphrase]]]:
        return [partial(self.rewrite, prefix=prefix) for prefix in PERTURBATIONS[:count]]

    async def rewrite(self, problem: Problem, prefix: str = "") -> Paraphrase:
        if not can_read(self._tokenizer, problem.text):
            return Paraphrase("rewrite", "", "unreadable")
        tokens = len(self._tokenizer(problem.text)["input_ids"])
        limit = token_limit(tokens)
        if limit not in self._models:
            role = Role(model=str(self._folder), temperature=0.0, max_tokens=limit)
            self._models[limit] = self._runtime.models.get("rewriter", role)
        reply = await self._models[limit].reply(
            [user_turn(prefix + problem.text)], expected=Expected(tokens, problem.text + " {unique}")
        )
        return checked_rewrite(self._tokenizer, problem.text, reply.text.removeprefix(prefix), cut_off=reply.cut_off)
