"""Calls an extender as kube-scheduler does, and checks every answer. `make loadtest` runs it.

Its pods are made up, so it changes nothing in an extender that serves a real cluster.
"""

import random

import orjson
from locust import FastHttpUser, events, task

from extender.model.names import AVOID_NODES, FORBID_NODES
from extender.model.placement import pinned_to
from loadtest import samples


@events.init_command_line_parser.add_listener
def add_options(parser):
    parser.add_argument("--nodes", type=int, default=1000, help="the cluster's size")
    parser.add_argument("--p99-ms", type=int, default=5, help="fail above this")


@events.quitting.add_listener
def judge(environment, **_):
    total, limit = environment.stats.total, environment.parsed_options.p99_ms
    slow = total.get_response_time_percentile(0.99) > limit
    if slow:
        print(f"The 99th percentile is over {limit} ms.")
    if slow or total.num_failures or not total.num_requests or environment.runner.exceptions:
        environment.process_exit_code = 1


def sample_size(nodes):
    """How many feasible nodes the scheduler looks for before it calls an extender."""
    return min(nodes, max(100, nodes * max(5, 50 - nodes // 125) // 100))


class Scheduler(FastHttpUser):
    """One user is one scheduler: a kept-alive connection, and one pod at a time."""

    def on_start(self):
        self.names = [
            samples.node_name(n) for n in range(max(self.environment.parsed_options.nodes, 4))
        ]
        self.pod = samples.pod("web", "web")

    def window(self):
        start = random.randrange(len(self.names))
        return (self.names[start:] + self.names[:start])[: sample_size(len(self.names))]

    @task(90)
    def plain_pod(self):
        self.schedule("plain", self.pod, self.window())

    @task(8)
    def tabu_pod(self):
        offered = self.window()
        *forbidden, avoided = random.sample(offered, 3)
        marks = {FORBID_NODES: ",".join(forbidden), AVOID_NODES: avoided}
        scores = {n: 0 if n == avoided else 10 for n in offered if n not in forbidden}
        self.schedule(
            "tabu", samples.pod("shy", "shy", annotations=marks), offered, forbidden, scores
        )

    @task(2)
    def daemon_pod(self):
        node = random.choice(self.names)
        pod = samples.pod("agent", "agent", "DaemonSet", affinity={"nodeAffinity": pinned_to(node)})
        self.schedule("daemon", pod, [node])

    def schedule(self, kind, pod, offered, forbidden=(), scores=None):
        passed = [name for name in offered if name not in forbidden]
        self.call(
            "filter",
            kind,
            samples.offer(pod, offered),
            lambda reply: (
                reply["NodeNames"] == passed
                and reply.get("FailedAndUnresolvableNodes", {}).keys() == set(forbidden)
            ),
        )
        if len(passed) > 1:  # With one node left, the scheduler skips scoring.
            self.call(
                "prioritize",
                kind,
                samples.offer(pod, passed),
                lambda reply: {entry["Host"]: entry["Score"] for entry in reply} == (scores or {}),
            )

    def call(self, verb, kind, body, is_right):
        with self.client.post(
            f"/{verb}", data=body, name=f"{verb}, {kind} pod", catch_response=True
        ) as response:
            if response.status_code != 200 or not is_right(orjson.loads(response.content)):
                response.failure(f"wrong answer, with status {response.status_code}")
