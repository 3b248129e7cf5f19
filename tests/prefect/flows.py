"""A flow for Prefect's Kubernetes worker. Run as a script, this deploys it in each namespace with each limit."""

import os
import time
from pathlib import Path

from prefect import flow


@flow
def train():
    if started := os.environ.get("HANG_AND_TOUCH"):
        Path(started).touch()
        time.sleep(300)


if __name__ == "__main__":
    stored = flow.from_source(str(Path(__file__).parent), "flows.py:train")
    for namespace in ["default", "plain"]:
        for limit in [0, 1]:
            variables = {"namespace": namespace, "backoff_limit": limit}
            stored.deploy(f"{namespace}-{limit}", work_pool_name="pods", job_variables=variables)
