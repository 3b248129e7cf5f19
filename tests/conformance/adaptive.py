"""The default mode, on every pod and cluster that the real scheduler was recorded on."""

import kube
from client import Node, require


def _beyond_doubt(node):
    spec, conditions = node.get("spec") or {}, node["status"].get("conditions") or []
    ready = any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)
    return ready and not spec.get("unschedulable") and not spec.get("taints")


def never_strands(client, case):
    """Fails a step on every host that the real scheduler accepted, and then some."""
    node, hosts, feasible = Node(client), case["hosts"], set(case["feasible"])
    healthy = feasible & {h["metadata"]["name"] for h in hosts if _beyond_doubt(h)}
    allowed, tried = feasible, []
    for _ in range(len(feasible) + 2):
        tried.append(min(allowed, key=lambda name: (name not in tried, name)))  # the scheduler at its least helpful
        node.fail_on(tried[-1])
        pod, _ = node.place(case["pod"], inventory={"hosts": hosts})
        admitted = kube.admitted(pod, hosts)
        require(admitted <= kube.admitted(case["pod"], hosts), f"widened to {sorted(admitted)}")
        allowed = admitted & feasible
        require(allowed, f"stranded after {tried}")
        if healthy - set(tried):
            require(not allowed & set(tried), f"may repeat {sorted(allowed & set(tried))} after {tried}")
        elif healthy - {tried[-1]}:
            require(tried[-1] not in allowed, f"may repeat the last host after {tried}")
