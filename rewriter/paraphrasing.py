"""Sets the paraphraser up for PEARL: its variants, and the prompt that suits its kind of model."""

from collections.abc import Sequence
from dataclasses import replace

from configs.errors import UserError
from configs.roles import Role
from configs.schema import Config
from generation.llm.chat import Message, user_turn
from generation.paraphrasing.paraphraser import Paraphraser
from generation.paraphrasing.prompts import paraphrase_prompt
from generation.runtime import Runtime
from generation.tasks.variants import Variant, Variants, read_variants

UNTYPED = "untyped"


def pearl_variants(config: Config) -> Variants:
    """The user's own variants that reword, or else those that `pairs.types` names."""
    if "variants" in config.given:
        if not (own := [variant for variant in read_variants(config.variants).values() if variant.is_rewording]):
            raise UserError("A rewriter learns from rewordings, and no variant has only a `rewrite` instruction.")
        return Variants(own)
    if config.pairs.types != "none":
        return read_variants(config.pairs.types)
    example = read_variants("pearl")["semantic"]
    return Variants([replace(example, name=UNTYPED, title="Any", category="", rewrite="say it in other words")])


def pearl_paraphraser(runtime: Runtime) -> Paraphraser:
    config = runtime.config
    paraphraser = runtime.paraphraser_for(pearl_variants(config))
    if config.pairs.types != "han" or "variants" in config.given:
        paraphraser.prompt = editor_prompt if _is_editor(config.paraphraser) else chat_prompt
    return paraphraser


def chat_prompt(text: str, variant: Variant, earlier: Sequence[str]) -> list[Message]:
    """Leaves the earlier wordings out, since avoiding them would steer the untyped ablation too."""
    return paraphrase_prompt(text, variant, [])


def editor_prompt(text: str, variant: Variant, earlier: Sequence[str]) -> list[Message]:
    """Editors such as CoEdIT take one line: the task, a colon and the text."""
    return [user_turn(f"Paraphrase this, and {variant.rewrite.rstrip('.')}: {text}")]


def _is_editor(role: Role) -> bool:
    if role.backend != "transformers":
        return "coedit" in role.model.lower()
    from generation.llm.local.pretrained import load_config

    return load_config(role.model).is_encoder_decoder
