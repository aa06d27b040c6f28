"""The settings of the server."""

from dataclasses import dataclass

from configs.settings import setting


@dataclass
class Serve:
    host: str = setting("127.0.0.1", "any address but loopback needs a key")
    port: int = setting(8080, "0 takes a free port", low=0, high=65535)
    api_key_env: str = setting("PARASOLVE_API_KEY", "the environment variable that holds the key for clients")
    strategies: list[str] = setting([], "more strategies that a request may name as its model, such as passthrough")
    first_question_only: bool = setting(False, "pass a conversation's later turns to the solver untouched")
    origins: list[str] = setting([], "the web pages that may call, such as https://app.example.com")
    reword_seconds: float = setting(60.0, "after so long without rewordings, the original is answered", low=0)
    grace_seconds: float = setting(20.0, "when it is stopped, open requests have so long to finish", low=0)
    max_body_bytes: int = setting(1_000_000, "a larger request is refused", low=1)
    max_requests: int = setting(256, "the most requests in flight; more are refused", low=1)
    store: bool = setting(False, "keep questions' paraphrases and replies in the cache")
    log: str | None = setting(None, "a .jsonl file of served requests, which data.train and data.test can read")
    refusal: str | None = setting(None, "the text to send in place of an answer that abstains", verbatim=True)
