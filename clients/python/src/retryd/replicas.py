"""Which replica is asked next, and for how long. Every call to retryd is safe to repeat."""

import itertools
import json
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

import grpc

from retryd.v1.retry_pb2_grpc import RetryServiceStub

CHANNEL_OPTIONS = (
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    # By default a channel may wait two minutes before it finds that retryd is back.
    ("grpc.max_reconnect_backoff_ms", 5000),
    # Without pings, a connection to a host that has died in silence is used until TCP gives up.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_receive_message_length", 64 << 20),
)
MIN_TRIES = 4
FIRST_PAUSE_SECONDS = 0.05
SHUNNED_SECONDS = 10


@dataclass
class Replica:
    stub: RetryServiceStub
    shunned_until: float = 0


@dataclass(frozen=True)
class Try:
    replica: Replica
    pause: float
    """The seconds to wait before it."""
    timeout: float

    def fail(self, error: grpc.RpcError) -> None:
        """Raises the error unless a repeat could mend it."""
        if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
            raise error
        self.replica.shunned_until = time.monotonic() + SHUNNED_SECONDS


class Replicas:
    def __init__(self, stubs: list[RetryServiceStub], timeout: float) -> None:
        self._replicas = [Replica(stub) for stub in stubs]
        self._timeout = timeout
        self._calls = itertools.count(random.randrange(len(stubs)))

    def tries(self) -> Iterator[Try]:
        """At least one. Each has half the call's time, so that a replica that hangs leaves some for another."""
        started = time.monotonic()
        first = next(self._calls) % len(self._replicas)
        in_turn = self._replicas[first:] + self._replicas[:first]
        in_turn.sort(key=lambda replica: replica.shunned_until > started)
        yield Try(in_turn[0], 0, self._timeout / 2)
        for number in range(1, max(MIN_TRIES, len(in_turn))):
            is_asked_again = number >= len(in_turn)
            pause = FIRST_PAUSE_SECONDS * 2**number * random.uniform(0.5, 1) if is_asked_again else 0
            left = started + self._timeout - time.monotonic() - pause
            if left <= 0:
                return
            yield Try(in_turn[number % len(in_turn)], pause, min(left, self._timeout / 2))
