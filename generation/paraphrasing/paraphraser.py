"""Gives a problem's paraphrase of a type: supplied, or written, checked and written again."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from generation.grading.extract import without_thinking
from generation.llm.chat import CallFailed, Expected, Message, Reply, Usage
from generation.llm.model import LanguageModel
from generation.paraphrasing.checks import REWORDING_CHECKS, find_fault
from generation.paraphrasing.judging import read_judgement
from generation.paraphrasing.paraphrase import CALL_FAILED, Paraphrase
from generation.paraphrasing.prompts import judge_prompt, paraphrase_prompt
from generation.paraphrasing.supplied import Supplied
from generation.paraphrasing.types import TYPES, ParaphraseType
from generation.problems.problem import Problem

JUDGE_TRIES = 2
_PREAMBLE = re.compile(
    r"\A(?:(?:sure|certainly|here is|here's)[^\n]{0,80}(?:paraphras|reword|rewrit|version)[^\n]{0,40}:\s*"
    r"|\W{0,3}(?:reword(?:ed)?|paraphrased?|rewritten)(?: problem| question| version)?\**:\**\s*)",
    re.IGNORECASE,
)


def wording_of(reply: Reply) -> str:
    """The reply without its thinking, or an opening such as "Here is the paraphrase:"."""
    return _PREAMBLE.sub("", without_thinking(reply.text).strip()).strip()


def _checks(code: str) -> list[str]:
    special = {"MET": {"numbers": "values"}, "spelling": {"changed": "changed_exactly"}}
    special["format"] = special["spelling"]
    return [special.get(code, {}).get(check, check) for check in REWORDING_CHECKS]


@dataclass
class Paraphraser:
    writer: LanguageModel
    judge: LanguageModel | None
    regenerations: int
    supplied: Supplied
    types: Mapping[str, ParaphraseType] = field(default_factory=lambda: TYPES)
    prompt: Callable[[str, ParaphraseType, list[str]], list[Message]] = paraphrase_prompt
    _known: dict[tuple[str, str], dict[tuple[str, int], Paraphrase]] = field(default_factory=dict, init=False)

    async def paraphrase(self, problem: Problem, code: str, variant: int = 0) -> Paraphrase:
        """Variants above 0 are further paraphrases of the same type, each unlike those before it."""
        known = self._known.setdefault((problem.id, problem.text), {})
        if (code, variant) not in known:
            try:
                known[code, variant] = await self._make(problem.without_gold(), code, variant)
            except CallFailed as failure:
                known[code, variant] = Paraphrase(code, "", CALL_FAILED, str(failure))
                self.writer.note_failure(problem.id, code, failure)
        return known[code, variant]

    def made_for(self, problem: Problem) -> list[Paraphrase]:
        """The first paraphrase of each type that has been asked for."""
        known = self._known.get((problem.id, problem.text), {})
        return [known[code, 0] for code in self.types if (code, 0) in known]

    def forget(self, problem: Problem) -> None:
        self._known.pop((problem.id, problem.text), None)

    async def _make(self, problem: Problem, code: str, variant: int) -> Paraphrase:
        if supplied := self.supplied.find(problem, code, variant):
            if supplied.source == "review" or supplied.fault:
                return supplied
            return await self._judged(
                problem, replace(supplied, fault=find_fault(problem.text, supplied.text, _checks(code)))
            )
        others = [await self.paraphrase(problem, code, before) for before in range(variant)]
        earlier = [other.text for other in others if not other.fault]
        prompt, spent = self.prompt(problem.text, self.types[code], earlier), Usage()
        for attempt in range(self.regenerations + 1):
            sample = 100 * variant + attempt
            reply = await self.writer.reply(
                prompt, sample, expected=Expected(len(problem.text) // 3 + 10, problem.text + " {unique}")
            )
            text = wording_of(reply)
            fault = find_fault(problem.text, text, _checks(code), cut_off=reply.cut_off)
            written = Paraphrase(code, text, fault or ("repeated" if text in earlier else None))
            paraphrase = await self._judged(problem, written)
            spent += self.writer.usage(reply) + paraphrase.usage
            if not paraphrase.fault:
                break
        return replace(paraphrase, usage=spent)

    async def _judged(self, problem: Problem, paraphrase: Paraphrase) -> Paraphrase:
        if paraphrase.fault or self.judge is None:
            return paraphrase
        prompt, usage = judge_prompt(problem.text, paraphrase.text, self.types[paraphrase.type]), Usage()
        for attempt in range(JUDGE_TRIES):
            reply = await self.judge.reply(prompt, attempt, expected=Expected(50, "Consistent: yes\nTechnique: yes"))
            usage += self.judge.usage(reply)
            if verdict := read_judgement(reply.text):
                return replace(paraphrase, fault=verdict.fault, reason=verdict.reason, judgement=verdict, usage=usage)
        return replace(paraphrase, fault="no_verdict", reason=reply.text[:200], usage=usage)
