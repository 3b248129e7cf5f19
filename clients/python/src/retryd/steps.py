"""What a caller knows of a step and its attempts, and the requests made from that."""

from collections.abc import Sequence
from dataclasses import dataclass

from google.protobuf.struct_pb2 import Value

from retryd.objects import Json, KubernetesObject, to_json, to_value
from retryd.trim import trimmed
from retryd.v1 import retry_pb2
from retryd.v1.policy_pb2 import Policy
from retryd.v1.retry_pb2 import ComputeRetryAffinityRequest, FailureCounts, Outcome, ShouldRetryRequest


@dataclass(frozen=True, kw_only=True)
class Step:
    """One step of one workflow, the same for all its attempts."""

    namespace: str = ""
    workflow: str
    """The workflow's UID, not a name that recurs."""
    node: str
    """The step's full path, without attempt numbers."""
    run: int = 0
    """Changes with each re-run by hand, which gets new budgets."""
    workload: str = ""
    policy: Policy | None = None
    gang_size: int = 0
    """How many pods must find hosts together, if the step is a gang."""


@dataclass(frozen=True, kw_only=True)
class Member:
    """One pod of a gang's attempt."""

    pod: KubernetesObject
    host: KubernetesObject | None = None
    events: Sequence[KubernetesObject] = ()


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """All that is known of one attempt. It needs `pod`, `members` or `outcome`."""

    number: int
    """From 0."""
    pod: KubernetesObject | None = None
    pod_is_gone: bool = False
    """The pod no longer exists, and `pod` is how it was last seen."""
    host: KubernetesObject | None = None
    """The Node that it ran on, which tells a dead host from a drained one."""
    events: Sequence[KubernetesObject] = ()
    """The pod's Events, which explain a pod that never started."""
    members: Sequence[Member] = ()
    """All pods of a gang's attempt, in place of the four fields above."""
    outcome: Outcome | None = None
    prior_failures: FailureCounts | None = None

    def statuses(self) -> list[Json]:
        pods = [self.pod, *(member.pod for member in self.members)]
        return [to_json(pod).get("status") or {} for pod in pods if pod is not None]

    def phase(self) -> str:
        """A gang has failed if any member has, and succeeded if all have."""
        phases = [str(status.get("phase", "")) for status in self.statuses()]
        return min(phases, key=lambda phase: (phase != "Failed", phase == "Succeeded"), default="")


def _value(kind: str, given: KubernetesObject | None) -> Value | None:
    return None if given is None else to_value(trimmed(kind, given))


def _events(events: Sequence[KubernetesObject]) -> list[Value]:
    return [to_value(trimmed("event", event)) for event in events]


def _member_message(member: Member) -> retry_pb2.Member:
    pod, host = _value("pod", member.pod), _value("host", member.host)
    return retry_pb2.Member(pod=pod, host=host, events=_events(member.events))


def verdict_request(cluster: str, step: Step, attempt: Attempt) -> ShouldRetryRequest:
    request = ShouldRetryRequest(
        cluster=cluster,
        namespace=step.namespace,
        workflow=step.workflow,
        node=step.node,
        run=step.run,
        workload=step.workload,
        policy=step.policy,
        attempt=attempt.number,
        prior_failures=attempt.prior_failures,
        pod=_value("pod", attempt.pod),
        host=_value("host", attempt.host),
        events=_events(attempt.events),
        members=map(_member_message, attempt.members),
        outcome=attempt.outcome,
    )
    # A pod that had ended before it went is judged by how it ended.
    if attempt.pod_is_gone and attempt.phase() not in ("Succeeded", "Failed") and not request.outcome.message:
        request.outcome.message = "pod deleted"
    return request


def placement_request(cluster: str, step: Step, pod: KubernetesObject) -> ComputeRetryAffinityRequest:
    return ComputeRetryAffinityRequest(
        cluster=cluster,
        namespace=step.namespace,
        workflow=step.workflow,
        node=step.node,
        workload=step.workload,
        policy=step.policy,
        gang_size=step.gang_size,
        pod=to_value(trimmed("pod", pod, for_a_patch=True)),
    )
