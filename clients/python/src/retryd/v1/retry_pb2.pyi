from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from retryd.v1 import policy_pb2 as _policy_pb2
from retryd.v1 import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Effect(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EFFECT_UNSPECIFIED: _ClassVar[Effect]
    EFFECT_RESCUED: _ClassVar[Effect]
    EFFECT_FAILED_AFTER_RESCUE: _ClassVar[Effect]
    EFFECT_SAVED: _ClassVar[Effect]
    EFFECT_SPARED: _ClassVar[Effect]
    EFFECT_ENDED_EARLY: _ClassVar[Effect]
    EFFECT_LEFT_ALONE: _ClassVar[Effect]

class Delivery(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DELIVERY_UNSPECIFIED: _ClassVar[Delivery]
    DELIVERY_ADVICE: _ClassVar[Delivery]
    DELIVERY_ANSWERED: _ClassVar[Delivery]
    DELIVERY_STAMPED: _ClassVar[Delivery]

class MemberRole(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    MEMBER_ROLE_UNSPECIFIED: _ClassVar[MemberRole]
    MEMBER_ROLE_CULPRIT: _ClassVar[MemberRole]
    MEMBER_ROLE_VICTIM: _ClassVar[MemberRole]
    MEMBER_ROLE_UNFINISHED: _ClassVar[MemberRole]
    MEMBER_ROLE_SUCCEEDED: _ClassVar[MemberRole]

class PodChangeKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    POD_CHANGE_KIND_UNSPECIFIED: _ClassVar[PodChangeKind]
    POD_CHANGE_KIND_EXCLUDED: _ClassVar[PodChangeKind]
    POD_CHANGE_KIND_AVOIDED: _ClassVar[PodChangeKind]
    POD_CHANGE_KIND_SET: _ClassVar[PodChangeKind]
EFFECT_UNSPECIFIED: Effect
EFFECT_RESCUED: Effect
EFFECT_FAILED_AFTER_RESCUE: Effect
EFFECT_SAVED: Effect
EFFECT_SPARED: Effect
EFFECT_ENDED_EARLY: Effect
EFFECT_LEFT_ALONE: Effect
DELIVERY_UNSPECIFIED: Delivery
DELIVERY_ADVICE: Delivery
DELIVERY_ANSWERED: Delivery
DELIVERY_STAMPED: Delivery
MEMBER_ROLE_UNSPECIFIED: MemberRole
MEMBER_ROLE_CULPRIT: MemberRole
MEMBER_ROLE_VICTIM: MemberRole
MEMBER_ROLE_UNFINISHED: MemberRole
MEMBER_ROLE_SUCCEEDED: MemberRole
POD_CHANGE_KIND_UNSPECIFIED: PodChangeKind
POD_CHANGE_KIND_EXCLUDED: PodChangeKind
POD_CHANGE_KIND_AVOIDED: PodChangeKind
POD_CHANGE_KIND_SET: PodChangeKind

class ShouldRetryRequest(_message.Message):
    __slots__ = ("cluster", "namespace", "workflow", "node", "run", "attempt", "prior_failures", "pod", "outcome", "host", "events", "workload", "policy", "now", "dry_run", "members")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    PRIOR_FAILURES_FIELD_NUMBER: _ClassVar[int]
    POD_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    NOW_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    namespace: str
    workflow: str
    node: str
    run: int
    attempt: int
    prior_failures: FailureCounts
    pod: _struct_pb2.Value
    outcome: Outcome
    host: _struct_pb2.Value
    events: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Value]
    workload: str
    policy: _policy_pb2.Policy
    now: _timestamp_pb2.Timestamp
    dry_run: bool
    members: _containers.RepeatedCompositeFieldContainer[Member]
    def __init__(self, cluster: _Optional[str] = ..., namespace: _Optional[str] = ..., workflow: _Optional[str] = ..., node: _Optional[str] = ..., run: _Optional[int] = ..., attempt: _Optional[int] = ..., prior_failures: _Optional[_Union[FailureCounts, _Mapping]] = ..., pod: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., outcome: _Optional[_Union[Outcome, _Mapping]] = ..., host: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., events: _Optional[_Iterable[_Union[_struct_pb2.Value, _Mapping]]] = ..., workload: _Optional[str] = ..., policy: _Optional[_Union[_policy_pb2.Policy, _Mapping]] = ..., now: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., dry_run: bool = ..., members: _Optional[_Iterable[_Union[Member, _Mapping]]] = ...) -> None: ...

class Member(_message.Message):
    __slots__ = ("pod", "host", "events")
    POD_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    pod: _struct_pb2.Value
    host: _struct_pb2.Value
    events: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Value]
    def __init__(self, pod: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., host: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., events: _Optional[_Iterable[_Union[_struct_pb2.Value, _Mapping]]] = ...) -> None: ...

class FailureCounts(_message.Message):
    __slots__ = ("user", "system")
    USER_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_FIELD_NUMBER: _ClassVar[int]
    user: int
    system: int
    def __init__(self, user: _Optional[int] = ..., system: _Optional[int] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("host", "exit_code", "reason", "message", "fault", "pod_uid", "permanent", "start_time", "finish_time", "work_began")
    HOST_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    POD_UID_FIELD_NUMBER: _ClassVar[int]
    PERMANENT_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    FINISH_TIME_FIELD_NUMBER: _ClassVar[int]
    WORK_BEGAN_FIELD_NUMBER: _ClassVar[int]
    host: str
    exit_code: int
    reason: str
    message: str
    fault: _types_pb2.Fault
    pod_uid: str
    permanent: bool
    start_time: _timestamp_pb2.Timestamp
    finish_time: _timestamp_pb2.Timestamp
    work_began: bool
    def __init__(self, host: _Optional[str] = ..., exit_code: _Optional[int] = ..., reason: _Optional[str] = ..., message: _Optional[str] = ..., fault: _Optional[_Union[_types_pb2.Fault, str]] = ..., pod_uid: _Optional[str] = ..., permanent: bool = ..., start_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., finish_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., work_began: bool = ...) -> None: ...

class ShouldRetryResponse(_message.Message):
    __slots__ = ("verdict", "fault", "cause", "retry_after", "retry_time", "recheck_after", "delete_pod", "may_still_be_running", "replayed", "explanation", "user_budget", "system_budget", "attempt", "rule", "policy", "throttled", "warnings", "guilty_hosts", "work_may_have_begun", "outage", "release_time")
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_FIELD_NUMBER: _ClassVar[int]
    RETRY_TIME_FIELD_NUMBER: _ClassVar[int]
    RECHECK_AFTER_FIELD_NUMBER: _ClassVar[int]
    DELETE_POD_FIELD_NUMBER: _ClassVar[int]
    MAY_STILL_BE_RUNNING_FIELD_NUMBER: _ClassVar[int]
    REPLAYED_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    USER_BUDGET_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_BUDGET_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    THROTTLED_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    GUILTY_HOSTS_FIELD_NUMBER: _ClassVar[int]
    WORK_MAY_HAVE_BEGUN_FIELD_NUMBER: _ClassVar[int]
    OUTAGE_FIELD_NUMBER: _ClassVar[int]
    RELEASE_TIME_FIELD_NUMBER: _ClassVar[int]
    verdict: _types_pb2.Verdict
    fault: _types_pb2.Fault
    cause: _types_pb2.Cause
    retry_after: _duration_pb2.Duration
    retry_time: _timestamp_pb2.Timestamp
    recheck_after: _duration_pb2.Duration
    delete_pod: bool
    may_still_be_running: bool
    replayed: bool
    explanation: str
    user_budget: Budget
    system_budget: Budget
    attempt: int
    rule: str
    policy: str
    throttled: bool
    warnings: _containers.RepeatedScalarFieldContainer[str]
    guilty_hosts: _containers.RepeatedScalarFieldContainer[str]
    work_may_have_begun: bool
    outage: str
    release_time: _timestamp_pb2.Timestamp
    def __init__(self, verdict: _Optional[_Union[_types_pb2.Verdict, str]] = ..., fault: _Optional[_Union[_types_pb2.Fault, str]] = ..., cause: _Optional[_Union[_types_pb2.Cause, str]] = ..., retry_after: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., retry_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., recheck_after: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., delete_pod: bool = ..., may_still_be_running: bool = ..., replayed: bool = ..., explanation: _Optional[str] = ..., user_budget: _Optional[_Union[Budget, _Mapping]] = ..., system_budget: _Optional[_Union[Budget, _Mapping]] = ..., attempt: _Optional[int] = ..., rule: _Optional[str] = ..., policy: _Optional[str] = ..., throttled: bool = ..., warnings: _Optional[_Iterable[str]] = ..., guilty_hosts: _Optional[_Iterable[str]] = ..., work_may_have_begun: bool = ..., outage: _Optional[str] = ..., release_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Budget(_message.Message):
    __slots__ = ("failures", "limit", "remaining")
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    failures: int
    limit: int
    remaining: int
    def __init__(self, failures: _Optional[int] = ..., limit: _Optional[int] = ..., remaining: _Optional[int] = ...) -> None: ...

class ComputeRetryAffinityRequest(_message.Message):
    __slots__ = ("cluster", "namespace", "workflow", "node", "pod", "policy", "workload", "tried_hosts", "inventory", "gang_size")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    POD_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    TRIED_HOSTS_FIELD_NUMBER: _ClassVar[int]
    INVENTORY_FIELD_NUMBER: _ClassVar[int]
    GANG_SIZE_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    namespace: str
    workflow: str
    node: str
    pod: _struct_pb2.Value
    policy: _policy_pb2.Policy
    workload: str
    tried_hosts: _containers.RepeatedScalarFieldContainer[str]
    inventory: _types_pb2.Inventory
    gang_size: int
    def __init__(self, cluster: _Optional[str] = ..., namespace: _Optional[str] = ..., workflow: _Optional[str] = ..., node: _Optional[str] = ..., pod: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., policy: _Optional[_Union[_policy_pb2.Policy, _Mapping]] = ..., workload: _Optional[str] = ..., tried_hosts: _Optional[_Iterable[str]] = ..., inventory: _Optional[_Union[_types_pb2.Inventory, _Mapping]] = ..., gang_size: _Optional[int] = ...) -> None: ...

class ComputeRetryAffinityResponse(_message.Message):
    __slots__ = ("affinity", "json_patch", "excluded_hosts", "avoided_hosts", "warnings", "explanation", "pod_disruption_budget", "doubted_hosts")
    AFFINITY_FIELD_NUMBER: _ClassVar[int]
    JSON_PATCH_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_HOSTS_FIELD_NUMBER: _ClassVar[int]
    AVOIDED_HOSTS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    POD_DISRUPTION_BUDGET_FIELD_NUMBER: _ClassVar[int]
    DOUBTED_HOSTS_FIELD_NUMBER: _ClassVar[int]
    affinity: _struct_pb2.Struct
    json_patch: str
    excluded_hosts: _containers.RepeatedScalarFieldContainer[str]
    avoided_hosts: _containers.RepeatedScalarFieldContainer[str]
    warnings: _containers.RepeatedScalarFieldContainer[str]
    explanation: str
    pod_disruption_budget: _struct_pb2.Struct
    doubted_hosts: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, affinity: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., json_patch: _Optional[str] = ..., excluded_hosts: _Optional[_Iterable[str]] = ..., avoided_hosts: _Optional[_Iterable[str]] = ..., warnings: _Optional[_Iterable[str]] = ..., explanation: _Optional[str] = ..., pod_disruption_budget: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., doubted_hosts: _Optional[_Iterable[str]] = ...) -> None: ...

class ExplainPlacementRequest(_message.Message):
    __slots__ = ("cluster", "pod", "inventory")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    POD_FIELD_NUMBER: _ClassVar[int]
    INVENTORY_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    pod: _struct_pb2.Value
    inventory: _types_pb2.Inventory
    def __init__(self, cluster: _Optional[str] = ..., pod: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., inventory: _Optional[_Union[_types_pb2.Inventory, _Mapping]] = ...) -> None: ...

class ExplainPlacementResponse(_message.Message):
    __slots__ = ("hosts", "pools", "message", "warnings")
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    hosts: _containers.RepeatedCompositeFieldContainer[HostFit]
    pools: _containers.RepeatedCompositeFieldContainer[PoolFit]
    message: str
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, hosts: _Optional[_Iterable[_Union[HostFit, _Mapping]]] = ..., pools: _Optional[_Iterable[_Union[PoolFit, _Mapping]]] = ..., message: _Optional[str] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class HostFit(_message.Message):
    __slots__ = ("name", "feasible", "reason")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FEASIBLE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    name: str
    feasible: bool
    reason: str
    def __init__(self, name: _Optional[str] = ..., feasible: bool = ..., reason: _Optional[str] = ...) -> None: ...

class PoolFit(_message.Message):
    __slots__ = ("name", "provisionable", "reason")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROVISIONABLE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    name: str
    provisionable: bool
    reason: str
    def __init__(self, name: _Optional[str] = ..., provisionable: bool = ..., reason: _Optional[str] = ...) -> None: ...

class GetHistoryRequest(_message.Message):
    __slots__ = ("cluster", "namespace", "workflow", "node", "page_size", "page_token")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    namespace: str
    workflow: str
    node: str
    page_size: int
    page_token: str
    def __init__(self, cluster: _Optional[str] = ..., namespace: _Optional[str] = ..., workflow: _Optional[str] = ..., node: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class GetHistoryResponse(_message.Message):
    __slots__ = ("attempts", "next_page_token")
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    attempts: _containers.RepeatedCompositeFieldContainer[Attempt]
    next_page_token: str
    def __init__(self, attempts: _Optional[_Iterable[_Union[Attempt, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class Attempt(_message.Message):
    __slots__ = ("run", "attempt", "pod_uid", "pod_name", "host", "workload", "start_time", "finish_time", "exit_code", "message", "verdict", "fault", "cause", "rule", "retry_after", "explanation", "delivery", "pods", "guilty_hosts", "budget_reset", "outage", "effects", "predicted_effects", "gave_up", "end_reason")
    RUN_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    POD_UID_FIELD_NUMBER: _ClassVar[int]
    POD_NAME_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    FINISH_TIME_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    DELIVERY_FIELD_NUMBER: _ClassVar[int]
    PODS_FIELD_NUMBER: _ClassVar[int]
    GUILTY_HOSTS_FIELD_NUMBER: _ClassVar[int]
    BUDGET_RESET_FIELD_NUMBER: _ClassVar[int]
    OUTAGE_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_FIELD_NUMBER: _ClassVar[int]
    PREDICTED_EFFECTS_FIELD_NUMBER: _ClassVar[int]
    GAVE_UP_FIELD_NUMBER: _ClassVar[int]
    END_REASON_FIELD_NUMBER: _ClassVar[int]
    run: int
    attempt: int
    pod_uid: str
    pod_name: str
    host: str
    workload: str
    start_time: _timestamp_pb2.Timestamp
    finish_time: _timestamp_pb2.Timestamp
    exit_code: int
    message: str
    verdict: _types_pb2.Verdict
    fault: _types_pb2.Fault
    cause: _types_pb2.Cause
    rule: str
    retry_after: _duration_pb2.Duration
    explanation: str
    delivery: Delivery
    pods: _containers.RepeatedCompositeFieldContainer[AttemptPod]
    guilty_hosts: _containers.RepeatedScalarFieldContainer[str]
    budget_reset: BudgetReset
    outage: str
    effects: _containers.RepeatedScalarFieldContainer[Effect]
    predicted_effects: _containers.RepeatedScalarFieldContainer[Effect]
    gave_up: bool
    end_reason: str
    def __init__(self, run: _Optional[int] = ..., attempt: _Optional[int] = ..., pod_uid: _Optional[str] = ..., pod_name: _Optional[str] = ..., host: _Optional[str] = ..., workload: _Optional[str] = ..., start_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., finish_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., exit_code: _Optional[int] = ..., message: _Optional[str] = ..., verdict: _Optional[_Union[_types_pb2.Verdict, str]] = ..., fault: _Optional[_Union[_types_pb2.Fault, str]] = ..., cause: _Optional[_Union[_types_pb2.Cause, str]] = ..., rule: _Optional[str] = ..., retry_after: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., explanation: _Optional[str] = ..., delivery: _Optional[_Union[Delivery, str]] = ..., pods: _Optional[_Iterable[_Union[AttemptPod, _Mapping]]] = ..., guilty_hosts: _Optional[_Iterable[str]] = ..., budget_reset: _Optional[_Union[BudgetReset, _Mapping]] = ..., outage: _Optional[str] = ..., effects: _Optional[_Iterable[_Union[Effect, str]]] = ..., predicted_effects: _Optional[_Iterable[_Union[Effect, str]]] = ..., gave_up: bool = ..., end_reason: _Optional[str] = ...) -> None: ...

class BudgetReset(_message.Message):
    __slots__ = ("actor", "reason", "reset_time")
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    RESET_TIME_FIELD_NUMBER: _ClassVar[int]
    actor: str
    reason: str
    reset_time: _timestamp_pb2.Timestamp
    def __init__(self, actor: _Optional[str] = ..., reason: _Optional[str] = ..., reset_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class AttemptPod(_message.Message):
    __slots__ = ("uid", "name", "host", "cpu_millis", "memory_bytes", "gpus", "changes", "role", "rank", "exit_code")
    UID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    CPU_MILLIS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    uid: str
    name: str
    host: str
    cpu_millis: int
    memory_bytes: int
    gpus: int
    changes: _containers.RepeatedCompositeFieldContainer[PodChange]
    role: MemberRole
    rank: str
    exit_code: int
    def __init__(self, uid: _Optional[str] = ..., name: _Optional[str] = ..., host: _Optional[str] = ..., cpu_millis: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., gpus: _Optional[int] = ..., changes: _Optional[_Iterable[_Union[PodChange, _Mapping]]] = ..., role: _Optional[_Union[MemberRole, str]] = ..., rank: _Optional[str] = ..., exit_code: _Optional[int] = ...) -> None: ...

class PodChange(_message.Message):
    __slots__ = ("kind", "key", "values")
    KIND_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    kind: PodChangeKind
    key: str
    values: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, kind: _Optional[_Union[PodChangeKind, str]] = ..., key: _Optional[str] = ..., values: _Optional[_Iterable[str]] = ...) -> None: ...
