"""What the server has done, for Prometheus, beside what its export was measured to do."""

from collections.abc import Collection, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from generation.serving.answering import Exchange
from generation.serving.protocol import Answer

SECONDS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600)
TOTALS = ("calls", "tokens", "dollars", "abstentions", "unread_answers")
# Each measured figure, with the field of an export's results that holds it.
MEASURED = {name: f"{name}_per_problem" for name in ("calls", "tokens", "dollars")} | {"abstentions": "abstained"}
MEASURED |= {name: name for name in ("accuracy", "median_seconds", "p95_seconds", "unread_answers")}


class Metrics:
    """A request counts under the strategy that it asked for, also when it falls back to the original."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.requests = self._add(Counter, "requests", "Requests, by their HTTP status.", "status")
        self._seconds = self._add(Histogram, "request_seconds", "The time to a whole reply.", buckets=SECONDS)
        self._picks = self._add(Counter, "picks", "Replies for which the solver saw this variant.", "variant")
        self._fallbacks = self._add(Counter, "fallbacks", "Replies that did not follow the strategy.", "cause")
        self._totals = [self._add(Counter, name, "Summed over the requests that got a reply.") for name in TOTALS]

    def count(self, exchange: Exchange, answer: Answer, seconds: float) -> None:
        strategy, details, usage = exchange.strategy, answer.details, answer.usage
        is_unread = bool(exchange.attempt and exchange.attempt.is_unreadable)
        amounts = (details["calls"], usage.tokens, usage.dollars, details["abstained"], is_unread)
        for total, amount in zip(self._totals, amounts, strict=True):
            total.labels(strategy).inc(amount)
        self._seconds.labels(strategy).observe(seconds)
        for variant in set(details["types"]):
            self._picks.labels(strategy, variant).inc()
        if details["fallback"]:
            self._fallbacks.labels(strategy, details["fallback"]).inc()

    def show_measured(self, results: Sequence[Any], strategies: Collection[str], variants: Collection[str]) -> None:
        gauges = {field: self._add(Gauge, f"measured_{name}", "For one request.") for name, field in MEASURED.items()}
        picks = self._add(Gauge, "measured_picks", "For one request.", "variant")
        for strategy in strategies:
            row = next((row for row in results if isinstance(row, dict) and row.get("strategy") == strategy), {})
            counts = _numbers(row, ("no_answer", "attempts", "failed"))
            graded = counts.get("attempts", 0) - counts.get("failed", 0)
            unread = counts["no_answer"] / graded if "no_answer" in counts and graded else None
            for field, value in _numbers(row | {"unread_answers": unread}, gauges).items():
                gauges[field].labels(strategy).set(value)
            for variant, share in _numbers(row.get("picks"), variants).items():
                picks.labels(strategy, variant).set(share)

    def _add(self, kind: Any, name: str, meaning: str, *labels: str, **options: Any) -> Any:
        return kind(f"parasolve_{name}", meaning, ["strategy", *labels], registry=self.registry, **options)


def _numbers(fields: object, names: Collection[str]) -> dict[str, float]:
    """The finite numbers under these names. Nothing else is taken from an export, which may come from anyone."""
    found = {name: fields.get(name) for name in names} if isinstance(fields, dict) else {}
    return {name: value for name, value in found.items() if isinstance(value, int | float) and abs(value) < 1e300}
