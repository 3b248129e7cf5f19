"""The retry policy that asks retryd, and gives a task only its own `retries` when there is no answer."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from airflow.providers.cncf.kubernetes.utils.pod_manager import PodNotFoundException
from airflow.sdk import RetryAction, RetryDecision, RetryPolicy
from airflow.sdk.definitions._internal.abstractoperator import DEFAULT_RETRY_DELAY

from retryd import Attempt, Client, Decision, Outcome, Policy, Verdict
from retryd.airflow.evidence import failure_beside_the_pod, refusal
from retryd.airflow.ledger import Ledger
from retryd.airflow.tries import TryFollower, harmless, is_ignored
from retryd.v1.policy_pb2 import RERUN_IF_ALLOWED


@dataclass(frozen=True, eq=False)
class RetrydPolicy(RetryPolicy):
    own_retries: int
    ceiling: int
    own: RetryPolicy | None
    """The policy that the task's author gave it."""

    def follow(self, context: Any) -> None:
        policy = Policy(user_limit=self.own_retries, default_rerun=RERUN_IF_ALLOWED)
        # Airflow has ended the try by the time that retryd is asked, so no grace period is left to wait out.
        policy.grace.stuck.SetInParent()
        policy.grace.unschedulable.SetInParent()
        TryFollower(context["task"], self._ledger(context), policy).attach()

    def evaluate(self, exception: BaseException, try_number: int, max_tries: int, context: Any = None) -> RetryDecision:
        """Never raises, since Airflow would then retry up to the raised ceiling."""
        own = RetryDecision.default()
        with harmless("run the task's own retry policy"):
            if self.own is not None:
                own_max_tries = max(max_tries - self.ceiling, 0) + self.own_retries
                own = self.own.evaluate(exception, try_number, own_max_tries, context)
        with harmless("ask retryd"):
            follower = _follower_of(context["task"])
            decision = None if follower is None else _ask(follower, exception, own.action is RetryAction.FAIL)
            if follower is not None and decision is not None and own.action is not RetryAction.FAIL:
                return _obey(decision, own, follower.ledger, context["task"])
        return self._without_retryd(own, try_number, context)

    def _without_retryd(self, own: RetryDecision, try_number: int, context: Any) -> RetryDecision:
        retries_left = self.own_retries - (try_number - 1)
        with harmless("count the task's tries"):
            retries_left = self._ledger(context).retries_left()
        if own.action is RetryAction.FAIL or retries_left > 0:
            return own
        return RetryDecision.fail(f"The task's own retries ({self.own_retries}) are spent.")

    def _ledger(self, context: Any) -> Ledger:
        return Ledger(context, self.own_retries, self.ceiling)


def _follower_of(operator: Any) -> TryFollower | None:
    """None if the try failed before it was executed, as when a template cannot be rendered."""
    return next((each for each in getattr(operator, "callbacks", ()) if isinstance(each, TryFollower)), None)


def _ask(follower: TryFollower, exception: BaseException, is_permanent: bool) -> Decision | None:
    """None where retryd has no say: the try failed away from any pod, or retryd did not answer."""
    attempt = _attempt(follower, exception)
    if attempt is None:
        return None
    pod: Any = attempt.pod
    with Client() as client:

        def ask(outcome: Outcome | None) -> Decision:
            outcome = outcome or Outcome()
            outcome.permanent = is_permanent
            outcome.work_began = follower.work_began
            return client.decide(follower.step(pod), replace(attempt, outcome=outcome))

        decision = ask(attempt.outcome)
        if decision.error is None and decision.verdict in (Verdict.WAIT, Verdict.SUCCEEDED):
            decision = ask(failure_beside_the_pod(exception, pod))
    # A try may take over the pod of the one before, whose stored verdict is not for this try.
    is_for_this_try = decision.response.attempt == attempt.number or not decision.response.replayed
    return decision if decision.error is None and is_for_this_try else None


def _attempt(follower: TryFollower, exception: BaseException) -> Attempt | None:
    # A deferred task that finds its pod gone skips the clean-up.
    if follower.evidence is None and isinstance(exception, PodNotFoundException):
        follower.read_evidence()
    number = follower.ledger.attempt
    if (evidence := follower.evidence) is not None:
        return Attempt(
            number=number,
            pod=evidence.pod,
            pod_is_gone=evidence.pod_is_gone,
            host=evidence.host,
            events=evidence.events,
        )
    outcome = refusal(exception)
    if follower.manifest is None or outcome is None or is_ignored(follower.manifest):
        return None
    # The manifest selects the policy and names the workload. Its phase says that nothing more will come of it.
    return Attempt(number=number, pod={**follower.manifest, "status": {"phase": "Failed"}}, outcome=outcome)


def _obey(decision: Decision, own: RetryDecision, ledger: Ledger, operator: Any) -> RetryDecision:
    operator.log.info("retryd: %s", decision.explanation)
    if decision.verdict is not Verdict.RETRY:
        return RetryDecision.fail(decision.explanation)
    ledger.record_retry(decision.response.user_budget.failures)
    return RetryDecision.retry(_delay(decision, own, operator), decision.explanation)


def _delay(decision: Decision, own: RetryDecision, operator: Any) -> timedelta | None:
    """None leaves it to Airflow. A longer wait that the author chose holds for the task's own failures, which may be
    waiting for something outside the cluster."""
    delay = decision.delay()
    if decision.fault != "USER":
        return delay
    if own.retry_delay is not None:
        return max(delay, own.retry_delay)
    return None if delay < operator.retry_delay != DEFAULT_RETRY_DELAY else delay
