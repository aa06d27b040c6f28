"""Builds, from a Config, the parts that a run shares."""

from functools import cached_property
from pathlib import Path

from configs.schema import Config
from generation.grading.grader import Grader
from generation.llm.dry_run import print_estimate
from generation.llm.model import LanguageModel
from generation.llm.models import Models
from generation.llm.stages import Stages
from generation.paraphrasing.paraphraser import Paraphraser
from generation.paraphrasing.supplied import supplied_paraphrases
from generation.sample.bundled import bundled_replies


class Runtime:
    """Use it in a `with` block: leaving it stops any vLLM that it started."""

    def __init__(self, config: Config, *, serving: bool = False) -> None:
        self.config, self.out_dir = config, config.out_path
        cache_dir = Path(config.cache_dir).expanduser() if config.serve.store or not serving else None
        self.models = Models(
            cache_dir, config.out_path, config.budget, config.seed, config.dry_run, serving, bundled_replies
        )
        roles = (config.solver, config.paraphraser, *config.solvers)
        self.stages = Stages(self.models, max(role.concurrency for role in roles))

    @cached_property
    def grader(self) -> Grader:
        return Grader(self.models.cache, flexible=self.config.grading == "flexible")

    @cached_property
    def solver(self) -> LanguageModel:
        return self.models.get("solver", self.config.solver)

    @cached_property
    def paraphraser(self) -> Paraphraser:
        config = self.config
        judge = self.models.get("verifier", config.verifier) if config.verify.judge else None
        writer = self.models.get("paraphraser", config.paraphraser)
        writer.needed_next += [judge] if judge else []
        return Paraphraser(writer, judge, config.verify.regenerations, supplied_paraphrases(config))

    def close(self) -> None:
        self.stages.close()
        if "grader" in vars(self):
            self.grader.close()

    def __enter__(self) -> "Runtime":
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self.close()
        if self.config.dry_run and error_type is None:
            print_estimate(self.models.meter)
