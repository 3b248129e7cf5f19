"""DAGs that never mention retryd. A pod's arguments tell the test's kubelet how to end each try."""

import os
from datetime import timedelta

from airflow.providers.cncf.kubernetes.callbacks import KubernetesPodOperatorCallback
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG, ExceptionRetryPolicy, RetryAction

POD = {
    "image": "example.com/step:1",
    "namespace": "default",
    "get_logs": False,
    "startup_check_interval_seconds": 1,
    "poll_interval": 1,
    "env_vars": {"PASSWORD": "hunter2"},
}
SOON = timedelta(seconds=1)


def pod(task_id, ends, **more):
    return KubernetesPodOperator(task_id=task_id, arguments=ends.split(), **POD, **more)


class Labels(KubernetesPodOperatorCallback):
    @staticmethod
    def on_pod_manifest_created(*, pod_request, **_):
        pod_request.metadata.labels["own-callback"] = "ran"


def die_in_the_first_try(context):
    if context["ti"].try_number == 1:
        os._exit(9)


with DAG("watched"):
    pod("train", "refused refused 1 1 1 0", retries=1)
    KubernetesPodOperator.partial(task_id="mapped", **POD).expand(arguments=[["refused", "0"], ["1"]])
    pod("deferred", "refused vanishes 0", deferrable=True, labels={"retryd/rerun": "always"})
    pod("stuck", "registry-down 0", startup_timeout_seconds=3)
    pod("typo", "no-such-image no-such-image", retries=3)
    pod("invalid", "", retries=3, hostname="Not Valid")
    pod("skipped", "99", skip_on_exit_code=99)
    pod("kept", "refused 1", on_finish_action="keep_pod", callbacks=Labels)
    pod("strict", "refused", retries=3, retry_policy=ExceptionRetryPolicy([], default=RetryAction.FAIL))
    pod("patient", "refused 1", retries=1, retry_delay=timedelta(hours=1))
    pod("worker", "0 0", retry_delay=SOON, on_execute_callback=die_in_the_first_try)

with DAG("unwatched"):
    pod("train", "vanishes 1 0", retries=1)
    pod("once", "vanishes")
    pod("timed", "runs", execution_timeout=timedelta(seconds=15))
    pod("opted-out", "refused", labels={"retryd/ignore": "true"})

with DAG("alone"):
    pod("train", "refused refused", retries=1, retry_delay=SOON)
