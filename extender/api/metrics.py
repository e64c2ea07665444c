"""Prometheus metrics. Only the verbs push theirs; the rest are read when scraped."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from extender.policy.objection import MESSAGES, Objections

PREFIX = "tabu_extender"
VERBS = ("filter", "prioritize", "preempt")
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1)


class VerbMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, PREFIX, registry=registry)

        latency = Histogram(
            "request_duration_seconds",
            "Time to answer a verb.",
            ["verb"],
            PREFIX,
            registry=registry,
            buckets=_BUCKETS,
        )
        self.observe = {f"/{verb}": latency.labels(verb).observe for verb in VERBS}
        self.bad_requests = counter("bad_requests", "Requests answered with a 4xx.", "verb")
        self.full_nodes = counter("full_node_requests", "Filter calls without nodeCacheCapable.")
        refusals = counter("refusals", "Filter calls that refused a node, by cause.", "cause")
        self._refusals = {rule: refusals.labels(rule.value) for rule in MESSAGES}
        for verb in VERBS:
            self.bad_requests.labels(verb)

    def count_refusals(self, refused: Objections) -> None:
        for rule in {objection.rule for objection in refused.values()}:
            self._refusals[rule].inc()


class Readings(Collector):
    """Figures that other parts keep anyway. With labels, a reading maps their values to numbers."""

    def __init__(self) -> None:
        self._readings: list[tuple[Any, str, str, Callable[[], Any], tuple[str, ...]]] = []

    def gauge(self, name: str, text: str, read: Callable[[], Any], *labels: str) -> None:
        self._readings.append((GaugeMetricFamily, name, text, read, labels))

    def counter(self, name: str, text: str, read: Callable[[], Any], *labels: str) -> None:
        self._readings.append((CounterMetricFamily, name, text, read, labels))

    def collect(self) -> Iterator[Metric]:
        for family, name, text, read, labels in self._readings:
            metric = family(f"{PREFIX}_{name}", text, labels=labels)
            values: Mapping[Any, float] = read() if labels else {(): read()}
            for key, value in values.items():
                metric.add_metric([str(key)] if isinstance(key, str) else key, float(value))
            yield metric
