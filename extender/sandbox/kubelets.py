"""The only simulated part: kubelets that start, reject and reap the pods bound to them."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from extender.sandbox.api import UNAVAILABLE, Api, Object, Refused

EXIT_AFTER = "sandbox/exit-after"
"""A pod annotation: how many seconds its containers take to stop."""


class Kubelets:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._handled: set[tuple[str, str]] = set()
        self._workers = ThreadPoolExecutor(4)
        self._stopped = threading.Event()
        self.rejection: Callable[[Object], str | None] = lambda pod: None
        """The reason for which a pod's kubelet rejects it, if it does."""
        self.pods: dict[str, Object] = {}
        """By UID, every pod that exists."""
        self.history: dict[str, Object] = {}
        """By UID, the last state of every pod that ever did."""

    def start(self) -> None:
        threading.Thread(target=self._follow, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._workers.shutdown(wait=False, cancel_futures=True)

    def evict_under_pressure(self, pod: Object) -> None:
        condition = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
        message = "The node was low on resource: memory. "
        self.set_status(
            pod, phase="Failed", reason="Evicted", message=message, conditions=[condition]
        )

    def set_status(self, pod: Object, **status: object) -> None:
        self._api.patch(
            pod, {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}, "/status"
        )

    def _follow(self) -> None:
        while not self._stopped.wait(0.05):
            # RuntimeError: the workers were shut down under us.
            with contextlib.suppress(*UNAVAILABLE, RuntimeError):
                listed = self._api.call("GET", "/api/v1/pods")
                pods = [pod | {"apiVersion": "v1", "kind": "Pod"} for pod in listed["items"] or ()]
                self.pods = {pod["metadata"]["uid"]: pod for pod in pods}
                for pod in pods:
                    self._see(pod, gone=False)
                for event in self._api.watch("/api/v1/pods", listed["metadata"]["resourceVersion"]):
                    if event["type"] == "ERROR":
                        break
                    self._see(event["object"], gone=event["type"] == "DELETED")

    def _see(self, pod: Object, gone: bool) -> None:
        uid = pod["metadata"]["uid"]
        self.history[uid] = pod
        if gone:
            self.pods.pop(uid, None)
            return
        self.pods[uid] = pod
        if "nodeName" not in pod["spec"]:
            return
        if "deletionTimestamp" in pod["metadata"]:
            self._once(
                self._reap, pod, float(pod["metadata"].get("annotations", {}).get(EXIT_AFTER, 0))
            )
        elif pod["status"]["phase"] == "Pending":
            self._once(self._admit, pod, 0)

    def _once(self, action: Callable[[Object], None], pod: Object, delay: float) -> None:
        key = (action.__name__, pod["metadata"]["uid"])
        if key in self._handled:
            return
        self._handled.add(key)
        if delay:
            timer = threading.Timer(delay, self._persist, (action, pod))
            timer.daemon = True
            timer.start()
        else:
            self._workers.submit(self._persist, action, pod)

    def _persist(self, action: Callable[[Object], None], pod: Object) -> None:
        """Keep trying through an outage of the API server, but not once the pod has gone."""
        while not self._stopped.is_set():
            try:
                return action(pod)
            except UNAVAILABLE as error:
                if isinstance(error, Refused) and error.status in (404, 409, 422):
                    return None
                time.sleep(0.1)
        return None

    def _admit(self, pod: Object) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        if reason := self.rejection(pod):
            # As a real kubelet does, this replaces the status, PodScheduled condition included.
            message = "Pod was rejected: the simulated kubelet was told to"
            self.set_status(
                pod, phase="Failed", reason=reason, message=message, startTime=now, conditions=None
            )
        else:
            conditions = [
                {"type": kind, "status": "True", "lastTransitionTime": now}
                for kind in ("PodScheduled", "Initialized", "ContainersReady", "Ready")
            ]
            self.set_status(pod, phase="Running", startTime=now, conditions=conditions)

    def _reap(self, pod: Object) -> None:
        self._api.delete(pod, gracePeriodSeconds=0, preconditions={"uid": pod["metadata"]["uid"]})
