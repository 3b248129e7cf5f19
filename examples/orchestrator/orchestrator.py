"""A small engine: runs one step on Kubernetes, and leaves whether, when and where to retry it to retryd.

From the repository's root, with kubectl set up:

    pip install -r examples/orchestrator/requirements.txt
    python -m grpc_tools.protoc -Iproto proto/retryd/v1/*.proto \
        --python_out=examples/orchestrator --pyi_out=examples/orchestrator --grpc_python_out=examples/orchestrator
    python examples/orchestrator/orchestrator.py --image busybox -- sh -c 'exit 1'
"""

import argparse
import itertools
import json
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from typing import Any

import grpc
import jsonpatch
from google.protobuf.struct_pb2 import Value
from retryd.v1 import retry_pb2, retry_pb2_grpc, types_pb2

Object = dict[str, Any]
DEADLINE_SECONDS = 6


def kubectl(*arguments: str, given: Object | None = None) -> str:
    text = json.dumps(given) if given else None
    return subprocess.run(["kubectl", *arguments], input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def get(*arguments: str) -> Value | None:
    """An object as JSON text, which is the cheap way to send one; None if it is gone."""
    text = kubectl("get", *arguments, "--ignore-not-found", "--output=json")
    return Value(string_value=text) if text else None


@dataclass
class Step:
    retryd: retry_pb2_grpc.RetryServiceStub
    key: Object
    template: Object

    def run(self) -> bool:
        for attempt in itertools.count():
            created = json.loads(kubectl("create", "--filename=-", "--output=json", given=self.placed()))
            answer = self.await_verdict(attempt, created["metadata"])
            print(f"attempt {attempt}: {types_pb2.Verdict.Name(answer.verdict)}. {answer.explanation}", flush=True)
            if answer.delete_pod:
                self.delete(created["metadata"])
            if answer.verdict != types_pb2.VERDICT_RETRY:
                break
            time.sleep(max(0, answer.retry_time.ToMilliseconds() / 1000 - time.time()))
        return bool(answer.verdict == types_pb2.VERDICT_SUCCEEDED)

    def placed(self) -> Object:
        """The next pod. If retryd is down it is created unpatched, which is no worse than without retryd."""
        request = retry_pb2.ComputeRetryAffinityRequest(**self.key, pod=Value(string_value=json.dumps(self.template)))
        try:
            answer = self.retryd.ComputeRetryAffinity(request, timeout=DEADLINE_SECONDS)
        except grpc.RpcError as error:
            raise_unless_outage(error)
            return self.template
        print(f"placement: {answer.explanation}", flush=True)
        patched: Object = jsonpatch.apply_patch(self.template, answer.json_patch)
        return patched

    def await_verdict(self, attempt: int, pod: Object) -> retry_pb2.ShouldRetryResponse:
        """Asks until the verdict is not WAIT. A repeat is always safe, so an outage only means asking again."""
        while True:
            try:
                answer: retry_pb2.ShouldRetryResponse
                answer = self.retryd.ShouldRetry(self.report(attempt, pod), timeout=DEADLINE_SECONDS)
                if answer.verdict != types_pb2.VERDICT_WAIT:
                    return answer
            except grpc.RpcError as error:
                raise_unless_outage(error)
            time.sleep(1)

    def report(self, attempt: int, pod: Object) -> retry_pb2.ShouldRetryRequest:
        namespace = f"--namespace={pod['namespace']}"
        current = get("pod", pod["name"], namespace)
        if current is None:
            outcome = retry_pb2.Outcome(pod_uid=pod["uid"], message="pod deleted")
            return retry_pb2.ShouldRetryRequest(**self.key, attempt=attempt, outcome=outcome)
        host = json.loads(current.string_value)["spec"].get("nodeName")
        events = get("events", namespace, f"--field-selector=involvedObject.uid={pod['uid']}")
        return retry_pb2.ShouldRetryRequest(
            **self.key,
            attempt=attempt,
            pod=current,
            host=get("node", host) if host else None,
            events=[events] if events else [],
        )

    def delete(self, pod: Object) -> None:
        """The name was generated, so it cannot have passed to another pod."""
        kubectl("delete", "pod", pod["name"], f"--namespace={pod['namespace']}", "--wait=false", "--ignore-not-found")


def raise_unless_outage(error: Any) -> None:
    if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
        raise error


def main() -> None:
    parser = argparse.ArgumentParser(description="Run one step until retryd says that it is over.")
    parser.add_argument("--address", default="127.0.0.1:50051")
    parser.add_argument("--namespace", default="default")
    parser.add_argument("--image", required=True)
    parser.add_argument("command", nargs="*")
    options = parser.parse_args()
    container = {"name": "main", "image": options.image, "command": options.command}
    template = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "step-", "namespace": options.namespace},
        "spec": {"restartPolicy": "Never", "containers": [container]},
    }
    key = {"namespace": options.namespace, "workflow": str(uuid.uuid4()), "node": "step"}
    with grpc.insecure_channel(options.address) as channel:
        sys.exit(0 if Step(retry_pb2_grpc.RetryServiceStub(channel), key, template).run() else 1)


if __name__ == "__main__":
    main()
