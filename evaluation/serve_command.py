"""Words the command that serves a recommended strategy, from the settings that the user typed."""

import re
import shlex

from configs.schema import ROLES, Config
from generation.exports.describing import public_fields
from generation.problems.problem import Kind
from generation.strategies.catalogue import Catalogue
from generation.strategies.names import Name
from generation.strategies.responder import LiveResponder

# What an export cannot carry, and what else a server needs where there is no export.
_PLACES = re.compile(r"config=|variants|(solver|paraphraser|verifier)\.(base_url|api_key_env|cache_id|devices|vllm_)")
_TASK = re.compile(r"(solver|paraphraser|verifier|verify|prompt|answer|columns|retrievers)\.|(grader|grading|lora)=")


def serve_command(config: Config, catalogue: Catalogue, name: Name, kind: Kind) -> str:
    exports = {
        key: source for key in ("selector", "rewriter") if isinstance(source := catalogue.trained.sources[key], str)
    }
    has_secret = any(public_fields(body := getattr(config, role).extra_body) != body for role in ROLES)
    is_own_export = any(getattr(config, key) != source for key, source in exports.items())  # made by this very run
    typed = [
        argument
        for argument in {one.partition("=")[0]: one for one in config.arguments}.values()  # the last of each key
        if (_PLACES.match(argument) or (_TASK.match(argument) and not is_own_export))
        and not (has_secret and "extra_body" in argument)
        and argument != "config=quick"
    ]
    settings = [*typed, *(f"{key}={source}" for key, source in exports.items())]
    if is_own_export:
        settings.append("strategy=recommended")
    else:
        settings.append(f"strategy={name._replace(n=catalogue.count(name))}")
        if name.uses_ranking and not (
            "selector" in exports and catalogue.ranking.order == catalogue.trained.record("selector").ranking
        ):
            settings.append(f"fixed_types=[{','.join(catalogue.ranking.order)}]")
        if kind != "math" and not exports:
            settings.append(f"data.kind={kind}")
    if isinstance(catalogue.responder, LiveResponder):
        if config.solvers:
            settings.append(f"solver.model={catalogue.responder.solver.role.model}")
    else:  # a log does not say how its variants were asked, or of which model
        settings += ["variants=FILE"] * any(variant.recorded_only for variant in catalogue.task.variants.values())
        settings += ["solver.base_url=URL", "solver.model=NAME"] * ("solver.model" not in config.given)
    return shlex.join(["parasolve", "serve", *settings])
