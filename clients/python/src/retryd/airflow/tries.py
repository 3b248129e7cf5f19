"""Follows one try through the operator's callbacks: places its pod, and reads it before the operator deletes it.

An exception in a callback fails the try, so nothing that goes wrong here may escape.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow.providers.cncf.kubernetes.callbacks import KubernetesPodOperatorCallback
from airflow.providers.cncf.kubernetes.pod_generator import PodGenerator
from airflow.sdk.exceptions import AirflowFailException

from retryd import Attempt, Client, Policy, Step
from retryd.airflow.evidence import Evidence
from retryd.airflow.ledger import Ledger
from retryd.objects import Json, to_json

log = logging.getLogger("retryd")


@contextmanager
def harmless(what: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("Could not %s. The task goes on without that.", what)


class TryFollower(KubernetesPodOperatorCallback):
    """An instance, where the operator expects a class, since it holds what is learnt of this try."""

    def __init__(self, operator: Any, ledger: Ledger, policy: Policy) -> None:
        self.ledger = ledger
        self.manifest: Json | None = None
        self.evidence: Evidence | None = None
        self.work_began = False
        """A kubelet that restarts can refuse a running pod, which then looks as if it never ran."""
        self._operator = operator
        self._policy = policy
        self._last_seen = ledger.pod()

    def attach(self) -> None:
        """No callback runs between a pod's failure and its deletion, so the clean-up itself is wrapped. That leaves
        `on_finish_action` exactly as the user set it."""
        clean_up = self._operator.post_complete_action

        def read_then_clean_up(**arguments: Any) -> None:
            self._see(arguments.get("remote_pod"))
            self.read_evidence()
            clean_up(**arguments)
            self._report_success()

        self._operator.post_complete_action = read_then_clean_up
        # Last, so that placement sees what the user's callbacks have done to the pod.
        self._operator.callbacks = [*self._operator.callbacks, self]

    def on_pod_manifest_created(self, *, pod_request: Any, **_: Any) -> None:
        # After a worker has died it is the scheduler that retries, and it knows only the raised ceiling.
        if self.ledger.retries_left() < 0:
            raise AirflowFailException("The task's own retries are spent. An earlier try ended without a verdict.")
        with harmless("place the pod"):
            self.manifest = to_json(pod_request)
            if not is_ignored(self.manifest):
                self._place(pod_request, self.manifest)

    def on_pod_creation(self, *, pod: Any, **_: Any) -> None:
        self._see(pod)
        if self._operator.deferrable and self._last_seen is not None:
            with harmless("note the pod"):
                self.ledger.record_pod(self._last_seen)

    def on_pod_starting(self, *, pod: Any, **_: Any) -> None:
        self._see(pod)

    def read_evidence(self) -> None:
        with harmless("read the pod"):
            if self._last_seen is not None and not is_ignored(self._last_seen):
                self.evidence = Evidence.read(self._operator.client, self._last_seen)

    def step(self, pod: Json) -> Step:
        """By the pod's labels, which Airflow has shortened and cleaned, since that is how the watcher knows it."""
        metadata = pod["metadata"]
        labels = metadata["labels"]
        index = f"[{labels['map_index']}]" if "map_index" in labels else ""
        return Step(
            namespace=metadata["namespace"],
            workflow=_mark(pod, "retryd/workflow") or f"{labels['dag_id']}/{labels['run_id']}",
            node=_mark(pod, "retryd/node") or f"{labels['task_id']}{index}/operator",
            run=self.ledger.run,
            policy=self._policy,
        )

    def _see(self, pod: Any) -> None:
        """Keeps the latest copy. The operator's `remote_pod` can be older than one that a callback was given."""
        with harmless("note the pod"):
            seen = None if pod is None else to_json(pod)
            self.work_began |= seen is not None and seen.get("status", {}).get("phase") == "Running"
            knows_the_host = self._last_seen is not None and "nodeName" in self._last_seen["spec"]
            if seen is not None and ("nodeName" in seen["spec"] or not knows_the_host):
                self._last_seen = seen

    def _place(self, pod_request: Any, manifest: Json) -> None:
        with Client() as client:
            placement = client.place(self.step(manifest), manifest)
        if placement.pod != manifest:
            placed = PodGenerator.deserialize_model_dict(placement.pod)
            pod_request.metadata = placed.metadata
            pod_request.spec = placed.spec
            self._operator.log.info("retryd: %s", placement.explanation)

    def _report_success(self) -> None:
        """A success clears its host, and is the witness that a failure elsewhere was that host's fault."""
        if self.evidence is None:
            return
        attempt = Attempt(number=self.ledger.attempt, pod=self.evidence.pod)
        if attempt.phase() == "Succeeded":
            with harmless("report the success"), Client() as client:
                client.decide(self.step(self.evidence.pod), attempt)


def is_ignored(pod: Json) -> bool:
    return (_mark(pod, "retryd/ignore") or "false").lower() != "false"


def _mark(pod: Json, key: str) -> str | None:
    metadata = pod["metadata"]
    mark: str | None = metadata.get("annotations", {}).get(key) or metadata.get("labels", {}).get(key)
    return mark
