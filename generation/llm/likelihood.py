"""A request that ends in the assistant's turn asks how likely that turn is. The reply's text is the log-probability."""

from collections.abc import Sequence
from typing import Any

from generation.llm.chat import Message, Reply

# vLLM's extension of the chat protocol. OpenAI's own logprobs cover only what the model wrote itself.
VLLM_FIELDS = {"prompt_logprobs": 0, "add_generation_prompt": False, "continue_final_message": True}


def asks_likelihood(messages: Sequence[Message]) -> bool:
    return messages[-1]["role"] == "assistant"


def likelihood_reply(log_probability: float, tokens: int) -> Reply:
    return Reply(repr(log_probability), "likelihood", tokens, 0)


def read_prompt_logprobs(entries: list[Any], ending: str) -> Reply:
    """Sums vLLM's `prompt_logprobs` over the tokens that spell `ending`."""
    total, letters = 0.0, len("".join(ending.split()))
    for entry in reversed(entries):
        if letters <= 0 or not entry:
            break
        token = next(iter(entry.values()))
        total += token["logprob"]
        letters -= len("".join((token.get("decoded_token") or "").split()))
    return likelihood_reply(total, len(entries))
