from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from retryd.v1 import retry_pb2 as _retry_pb2
from retryd.v1 import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class HostState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    HOST_STATE_UNSPECIFIED: _ClassVar[HostState]
    HOST_STATE_HEALTHY: _ClassVar[HostState]
    HOST_STATE_SUSPECT: _ClassVar[HostState]
    HOST_STATE_QUARANTINED: _ClassVar[HostState]
HOST_STATE_UNSPECIFIED: HostState
HOST_STATE_HEALTHY: HostState
HOST_STATE_SUSPECT: HostState
HOST_STATE_QUARANTINED: HostState

class PutInventoryRequest(_message.Message):
    __slots__ = ("cluster", "inventory")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    INVENTORY_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    inventory: _types_pb2.Inventory
    def __init__(self, cluster: _Optional[str] = ..., inventory: _Optional[_Union[_types_pb2.Inventory, _Mapping]] = ...) -> None: ...

class PutInventoryResponse(_message.Message):
    __slots__ = ("hosts", "pools", "volumes")
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    VOLUMES_FIELD_NUMBER: _ClassVar[int]
    hosts: int
    pools: int
    volumes: int
    def __init__(self, hosts: _Optional[int] = ..., pools: _Optional[int] = ..., volumes: _Optional[int] = ...) -> None: ...

class ListHostsRequest(_message.Message):
    __slots__ = ("cluster", "marked_only", "page_size", "page_token")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    MARKED_ONLY_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    marked_only: bool
    page_size: int
    page_token: str
    def __init__(self, cluster: _Optional[str] = ..., marked_only: bool = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListHostsResponse(_message.Message):
    __slots__ = ("hosts", "next_page_token", "quarantine_off")
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    QUARANTINE_OFF_FIELD_NUMBER: _ClassVar[int]
    hosts: _containers.RepeatedCompositeFieldContainer[Host]
    next_page_token: str
    quarantine_off: bool
    def __init__(self, hosts: _Optional[_Iterable[_Union[Host, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., quarantine_off: bool = ...) -> None: ...

class Host(_message.Message):
    __slots__ = ("name", "state", "namespace", "explanation", "evidence", "mark_time", "release_time", "pool", "actor")
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    MARK_TIME_FIELD_NUMBER: _ClassVar[int]
    RELEASE_TIME_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    name: str
    state: HostState
    namespace: str
    explanation: str
    evidence: _containers.RepeatedCompositeFieldContainer[Evidence]
    mark_time: _timestamp_pb2.Timestamp
    release_time: _timestamp_pb2.Timestamp
    pool: str
    actor: str
    def __init__(self, name: _Optional[str] = ..., state: _Optional[_Union[HostState, str]] = ..., namespace: _Optional[str] = ..., explanation: _Optional[str] = ..., evidence: _Optional[_Iterable[_Union[Evidence, _Mapping]]] = ..., mark_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., release_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., pool: _Optional[str] = ..., actor: _Optional[str] = ...) -> None: ...

class Evidence(_message.Message):
    __slots__ = ("namespace", "workflow", "node", "workload", "cause", "failure_time", "failure_rate_elsewhere", "weight", "witness_host", "hardware")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_TIME_FIELD_NUMBER: _ClassVar[int]
    FAILURE_RATE_ELSEWHERE_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    WITNESS_HOST_FIELD_NUMBER: _ClassVar[int]
    HARDWARE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    workflow: str
    node: str
    workload: str
    cause: _types_pb2.Cause
    failure_time: _timestamp_pb2.Timestamp
    failure_rate_elsewhere: float
    weight: float
    witness_host: str
    hardware: bool
    def __init__(self, namespace: _Optional[str] = ..., workflow: _Optional[str] = ..., node: _Optional[str] = ..., workload: _Optional[str] = ..., cause: _Optional[_Union[_types_pb2.Cause, str]] = ..., failure_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., failure_rate_elsewhere: _Optional[float] = ..., weight: _Optional[float] = ..., witness_host: _Optional[str] = ..., hardware: bool = ...) -> None: ...

class QuarantineHostRequest(_message.Message):
    __slots__ = ("cluster", "host", "reason", "duration")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    host: str
    reason: str
    duration: _duration_pb2.Duration
    def __init__(self, cluster: _Optional[str] = ..., host: _Optional[str] = ..., reason: _Optional[str] = ..., duration: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class QuarantineHostResponse(_message.Message):
    __slots__ = ("host",)
    HOST_FIELD_NUMBER: _ClassVar[int]
    host: Host
    def __init__(self, host: _Optional[_Union[Host, _Mapping]] = ...) -> None: ...

class ReleaseHostRequest(_message.Message):
    __slots__ = ("cluster", "host")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    host: str
    def __init__(self, cluster: _Optional[str] = ..., host: _Optional[str] = ...) -> None: ...

class ReleaseHostResponse(_message.Message):
    __slots__ = ("released",)
    RELEASED_FIELD_NUMBER: _ClassVar[int]
    released: bool
    def __init__(self, released: bool = ...) -> None: ...

class Outage(_message.Message):
    __slots__ = ("name", "summary", "start_time", "end_time", "namespaces", "workloads", "declared", "actor", "ended_by")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    END_TIME_FIELD_NUMBER: _ClassVar[int]
    NAMESPACES_FIELD_NUMBER: _ClassVar[int]
    WORKLOADS_FIELD_NUMBER: _ClassVar[int]
    DECLARED_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    ENDED_BY_FIELD_NUMBER: _ClassVar[int]
    name: str
    summary: str
    start_time: _timestamp_pb2.Timestamp
    end_time: _timestamp_pb2.Timestamp
    namespaces: _containers.RepeatedScalarFieldContainer[str]
    workloads: _containers.RepeatedScalarFieldContainer[str]
    declared: bool
    actor: str
    ended_by: str
    def __init__(self, name: _Optional[str] = ..., summary: _Optional[str] = ..., start_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., end_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., namespaces: _Optional[_Iterable[str]] = ..., workloads: _Optional[_Iterable[str]] = ..., declared: bool = ..., actor: _Optional[str] = ..., ended_by: _Optional[str] = ...) -> None: ...

class ListOutagesRequest(_message.Message):
    __slots__ = ("cluster", "namespace")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    namespace: str
    def __init__(self, cluster: _Optional[str] = ..., namespace: _Optional[str] = ...) -> None: ...

class ListOutagesResponse(_message.Message):
    __slots__ = ("outages",)
    OUTAGES_FIELD_NUMBER: _ClassVar[int]
    outages: _containers.RepeatedCompositeFieldContainer[Outage]
    def __init__(self, outages: _Optional[_Iterable[_Union[Outage, _Mapping]]] = ...) -> None: ...

class DeclareOutageRequest(_message.Message):
    __slots__ = ("cluster", "name", "reason", "namespaces", "start_time", "duration")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    NAMESPACES_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    name: str
    reason: str
    namespaces: _containers.RepeatedScalarFieldContainer[str]
    start_time: _timestamp_pb2.Timestamp
    duration: _duration_pb2.Duration
    def __init__(self, cluster: _Optional[str] = ..., name: _Optional[str] = ..., reason: _Optional[str] = ..., namespaces: _Optional[_Iterable[str]] = ..., start_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., duration: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class DeclareOutageResponse(_message.Message):
    __slots__ = ("outage",)
    OUTAGE_FIELD_NUMBER: _ClassVar[int]
    outage: Outage
    def __init__(self, outage: _Optional[_Union[Outage, _Mapping]] = ...) -> None: ...

class EndOutageRequest(_message.Message):
    __slots__ = ("cluster", "name")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    name: str
    def __init__(self, cluster: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class EndOutageResponse(_message.Message):
    __slots__ = ("outage",)
    OUTAGE_FIELD_NUMBER: _ClassVar[int]
    outage: Outage
    def __init__(self, outage: _Optional[_Union[Outage, _Mapping]] = ...) -> None: ...

class Window(_message.Message):
    __slots__ = ("start_time", "end_time")
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    END_TIME_FIELD_NUMBER: _ClassVar[int]
    start_time: _timestamp_pb2.Timestamp
    end_time: _timestamp_pb2.Timestamp
    def __init__(self, start_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., end_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class GetReportRequest(_message.Message):
    __slots__ = ("cluster", "namespace", "workload", "window", "baseline")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    namespace: str
    workload: str
    window: Window
    baseline: Window
    def __init__(self, cluster: _Optional[str] = ..., namespace: _Optional[str] = ..., workload: _Optional[str] = ..., window: _Optional[_Union[Window, _Mapping]] = ..., baseline: _Optional[_Union[Window, _Mapping]] = ...) -> None: ...

class GetReportResponse(_message.Message):
    __slots__ = ("report", "baseline")
    REPORT_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    report: Report
    baseline: Report
    def __init__(self, report: _Optional[_Union[Report, _Mapping]] = ..., baseline: _Optional[_Union[Report, _Mapping]] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("window", "attempts", "user_failures", "system_failures", "gave_up", "causes", "user_retries_saved", "time_lost", "moved_retries_succeeded", "same_host_retries_succeeded", "unknown_failures", "protected_attempts_lost", "unprotected_attempts_lost", "worst_hosts", "worst_workloads", "pods_lost_with_host", "host_births", "host_removals", "short_lived_hosts", "hopeless_retries_spared", "unrecognised_failures", "unrecognised_messages", "resources_lost", "costliest_namespaces", "costliest_workloads", "changes", "advised_user_retries_saved", "advised_hopeless_retries_spared", "memory_advice", "second_opinions_passed", "hangs", "steps_rescued", "advised_steps_rescued", "failed_after_rescue", "previews", "unknown_cluster")
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    USER_FAILURES_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_FAILURES_FIELD_NUMBER: _ClassVar[int]
    GAVE_UP_FIELD_NUMBER: _ClassVar[int]
    CAUSES_FIELD_NUMBER: _ClassVar[int]
    USER_RETRIES_SAVED_FIELD_NUMBER: _ClassVar[int]
    TIME_LOST_FIELD_NUMBER: _ClassVar[int]
    MOVED_RETRIES_SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    SAME_HOST_RETRIES_SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_FAILURES_FIELD_NUMBER: _ClassVar[int]
    PROTECTED_ATTEMPTS_LOST_FIELD_NUMBER: _ClassVar[int]
    UNPROTECTED_ATTEMPTS_LOST_FIELD_NUMBER: _ClassVar[int]
    WORST_HOSTS_FIELD_NUMBER: _ClassVar[int]
    WORST_WORKLOADS_FIELD_NUMBER: _ClassVar[int]
    PODS_LOST_WITH_HOST_FIELD_NUMBER: _ClassVar[int]
    HOST_BIRTHS_FIELD_NUMBER: _ClassVar[int]
    HOST_REMOVALS_FIELD_NUMBER: _ClassVar[int]
    SHORT_LIVED_HOSTS_FIELD_NUMBER: _ClassVar[int]
    HOPELESS_RETRIES_SPARED_FIELD_NUMBER: _ClassVar[int]
    UNRECOGNISED_FAILURES_FIELD_NUMBER: _ClassVar[int]
    UNRECOGNISED_MESSAGES_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_LOST_FIELD_NUMBER: _ClassVar[int]
    COSTLIEST_NAMESPACES_FIELD_NUMBER: _ClassVar[int]
    COSTLIEST_WORKLOADS_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    ADVISED_USER_RETRIES_SAVED_FIELD_NUMBER: _ClassVar[int]
    ADVISED_HOPELESS_RETRIES_SPARED_FIELD_NUMBER: _ClassVar[int]
    MEMORY_ADVICE_FIELD_NUMBER: _ClassVar[int]
    SECOND_OPINIONS_PASSED_FIELD_NUMBER: _ClassVar[int]
    HANGS_FIELD_NUMBER: _ClassVar[int]
    STEPS_RESCUED_FIELD_NUMBER: _ClassVar[int]
    ADVISED_STEPS_RESCUED_FIELD_NUMBER: _ClassVar[int]
    FAILED_AFTER_RESCUE_FIELD_NUMBER: _ClassVar[int]
    PREVIEWS_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_CLUSTER_FIELD_NUMBER: _ClassVar[int]
    window: Window
    attempts: int
    user_failures: int
    system_failures: int
    gave_up: int
    causes: _containers.RepeatedCompositeFieldContainer[CauseTotal]
    user_retries_saved: int
    time_lost: _duration_pb2.Duration
    moved_retries_succeeded: Share
    same_host_retries_succeeded: Share
    unknown_failures: Share
    protected_attempts_lost: Share
    unprotected_attempts_lost: Share
    worst_hosts: _containers.RepeatedCompositeFieldContainer[Offender]
    worst_workloads: _containers.RepeatedCompositeFieldContainer[Offender]
    pods_lost_with_host: int
    host_births: int
    host_removals: int
    short_lived_hosts: Share
    hopeless_retries_spared: int
    unrecognised_failures: Share
    unrecognised_messages: _containers.RepeatedCompositeFieldContainer[MessageGroup]
    resources_lost: ResourceHours
    costliest_namespaces: _containers.RepeatedCompositeFieldContainer[Offender]
    costliest_workloads: _containers.RepeatedCompositeFieldContainer[Offender]
    changes: Changes
    advised_user_retries_saved: int
    advised_hopeless_retries_spared: int
    memory_advice: _containers.RepeatedCompositeFieldContainer[MemoryAdvice]
    second_opinions_passed: Share
    hangs: _containers.RepeatedCompositeFieldContainer[Hang]
    steps_rescued: int
    advised_steps_rescued: int
    failed_after_rescue: int
    previews: _containers.RepeatedCompositeFieldContainer[Preview]
    unknown_cluster: bool
    def __init__(self, window: _Optional[_Union[Window, _Mapping]] = ..., attempts: _Optional[int] = ..., user_failures: _Optional[int] = ..., system_failures: _Optional[int] = ..., gave_up: _Optional[int] = ..., causes: _Optional[_Iterable[_Union[CauseTotal, _Mapping]]] = ..., user_retries_saved: _Optional[int] = ..., time_lost: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., moved_retries_succeeded: _Optional[_Union[Share, _Mapping]] = ..., same_host_retries_succeeded: _Optional[_Union[Share, _Mapping]] = ..., unknown_failures: _Optional[_Union[Share, _Mapping]] = ..., protected_attempts_lost: _Optional[_Union[Share, _Mapping]] = ..., unprotected_attempts_lost: _Optional[_Union[Share, _Mapping]] = ..., worst_hosts: _Optional[_Iterable[_Union[Offender, _Mapping]]] = ..., worst_workloads: _Optional[_Iterable[_Union[Offender, _Mapping]]] = ..., pods_lost_with_host: _Optional[int] = ..., host_births: _Optional[int] = ..., host_removals: _Optional[int] = ..., short_lived_hosts: _Optional[_Union[Share, _Mapping]] = ..., hopeless_retries_spared: _Optional[int] = ..., unrecognised_failures: _Optional[_Union[Share, _Mapping]] = ..., unrecognised_messages: _Optional[_Iterable[_Union[MessageGroup, _Mapping]]] = ..., resources_lost: _Optional[_Union[ResourceHours, _Mapping]] = ..., costliest_namespaces: _Optional[_Iterable[_Union[Offender, _Mapping]]] = ..., costliest_workloads: _Optional[_Iterable[_Union[Offender, _Mapping]]] = ..., changes: _Optional[_Union[Changes, _Mapping]] = ..., advised_user_retries_saved: _Optional[int] = ..., advised_hopeless_retries_spared: _Optional[int] = ..., memory_advice: _Optional[_Iterable[_Union[MemoryAdvice, _Mapping]]] = ..., second_opinions_passed: _Optional[_Union[Share, _Mapping]] = ..., hangs: _Optional[_Iterable[_Union[Hang, _Mapping]]] = ..., steps_rescued: _Optional[int] = ..., advised_steps_rescued: _Optional[int] = ..., failed_after_rescue: _Optional[int] = ..., previews: _Optional[_Iterable[_Union[Preview, _Mapping]]] = ..., unknown_cluster: bool = ...) -> None: ...

class Preview(_message.Message):
    __slots__ = ("effect", "namespace", "workload", "failures", "explanation")
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    effect: _retry_pb2.Effect
    namespace: str
    workload: str
    failures: int
    explanation: str
    def __init__(self, effect: _Optional[_Union[_retry_pb2.Effect, str]] = ..., namespace: _Optional[str] = ..., workload: _Optional[str] = ..., failures: _Optional[int] = ..., explanation: _Optional[str] = ...) -> None: ...

class Hang(_message.Message):
    __slots__ = ("namespace", "workflow", "node", "workload", "pod_name", "host", "run_time", "longest_run_time")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    POD_NAME_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    RUN_TIME_FIELD_NUMBER: _ClassVar[int]
    LONGEST_RUN_TIME_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    workflow: str
    node: str
    workload: str
    pod_name: str
    host: str
    run_time: _duration_pb2.Duration
    longest_run_time: _duration_pb2.Duration
    def __init__(self, namespace: _Optional[str] = ..., workflow: _Optional[str] = ..., node: _Optional[str] = ..., workload: _Optional[str] = ..., pod_name: _Optional[str] = ..., host: _Optional[str] = ..., run_time: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., longest_run_time: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class ResourceHours(_message.Message):
    __slots__ = ("gpu_hours", "cpu_hours", "memory_gib_hours")
    GPU_HOURS_FIELD_NUMBER: _ClassVar[int]
    CPU_HOURS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_GIB_HOURS_FIELD_NUMBER: _ClassVar[int]
    gpu_hours: float
    cpu_hours: float
    memory_gib_hours: float
    def __init__(self, gpu_hours: _Optional[float] = ..., cpu_hours: _Optional[float] = ..., memory_gib_hours: _Optional[float] = ...) -> None: ...

class Changes(_message.Message):
    __slots__ = ("excluded_succeeded", "avoided_succeeded", "mended_succeeded", "observed_succeeded", "wait_under_exclusions", "wait_without_exclusions", "stranded")
    EXCLUDED_SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    AVOIDED_SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    MENDED_SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    WAIT_UNDER_EXCLUSIONS_FIELD_NUMBER: _ClassVar[int]
    WAIT_WITHOUT_EXCLUSIONS_FIELD_NUMBER: _ClassVar[int]
    STRANDED_FIELD_NUMBER: _ClassVar[int]
    excluded_succeeded: Share
    avoided_succeeded: Share
    mended_succeeded: Share
    observed_succeeded: Share
    wait_under_exclusions: _duration_pb2.Duration
    wait_without_exclusions: _duration_pb2.Duration
    stranded: int
    def __init__(self, excluded_succeeded: _Optional[_Union[Share, _Mapping]] = ..., avoided_succeeded: _Optional[_Union[Share, _Mapping]] = ..., mended_succeeded: _Optional[_Union[Share, _Mapping]] = ..., observed_succeeded: _Optional[_Union[Share, _Mapping]] = ..., wait_under_exclusions: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., wait_without_exclusions: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., stranded: _Optional[int] = ...) -> None: ...

class MemoryAdvice(_message.Message):
    __slots__ = ("namespace", "workload", "container", "workflows", "killed_at_bytes", "advised_bytes")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    WORKFLOWS_FIELD_NUMBER: _ClassVar[int]
    KILLED_AT_BYTES_FIELD_NUMBER: _ClassVar[int]
    ADVISED_BYTES_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    workload: str
    container: str
    workflows: int
    killed_at_bytes: int
    advised_bytes: int
    def __init__(self, namespace: _Optional[str] = ..., workload: _Optional[str] = ..., container: _Optional[str] = ..., workflows: _Optional[int] = ..., killed_at_bytes: _Optional[int] = ..., advised_bytes: _Optional[int] = ...) -> None: ...

class MessageGroup(_message.Message):
    __slots__ = ("shape", "example", "cause", "failures", "hosts", "workloads", "top_host", "top_host_failures")
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    EXAMPLE_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    WORKLOADS_FIELD_NUMBER: _ClassVar[int]
    TOP_HOST_FIELD_NUMBER: _ClassVar[int]
    TOP_HOST_FAILURES_FIELD_NUMBER: _ClassVar[int]
    shape: str
    example: str
    cause: _types_pb2.Cause
    failures: int
    hosts: int
    workloads: int
    top_host: str
    top_host_failures: int
    def __init__(self, shape: _Optional[str] = ..., example: _Optional[str] = ..., cause: _Optional[_Union[_types_pb2.Cause, str]] = ..., failures: _Optional[int] = ..., hosts: _Optional[int] = ..., workloads: _Optional[int] = ..., top_host: _Optional[str] = ..., top_host_failures: _Optional[int] = ...) -> None: ...

class Share(_message.Message):
    __slots__ = ("count", "total")
    COUNT_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    count: int
    total: int
    def __init__(self, count: _Optional[int] = ..., total: _Optional[int] = ...) -> None: ...

class CauseTotal(_message.Message):
    __slots__ = ("cause", "fault", "failures", "time_lost", "resources_lost")
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    TIME_LOST_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_LOST_FIELD_NUMBER: _ClassVar[int]
    cause: _types_pb2.Cause
    fault: _types_pb2.Fault
    failures: int
    time_lost: _duration_pb2.Duration
    resources_lost: ResourceHours
    def __init__(self, cause: _Optional[_Union[_types_pb2.Cause, str]] = ..., fault: _Optional[_Union[_types_pb2.Fault, str]] = ..., failures: _Optional[int] = ..., time_lost: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., resources_lost: _Optional[_Union[ResourceHours, _Mapping]] = ...) -> None: ...

class Offender(_message.Message):
    __slots__ = ("name", "namespace", "failures", "time_lost", "resources_lost")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    TIME_LOST_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_LOST_FIELD_NUMBER: _ClassVar[int]
    name: str
    namespace: str
    failures: int
    time_lost: _duration_pb2.Duration
    resources_lost: ResourceHours
    def __init__(self, name: _Optional[str] = ..., namespace: _Optional[str] = ..., failures: _Optional[int] = ..., time_lost: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., resources_lost: _Optional[_Union[ResourceHours, _Mapping]] = ...) -> None: ...

class ListAttemptsRequest(_message.Message):
    __slots__ = ("cluster", "namespace", "workload", "host", "causes", "window", "failures_only", "gave_up_only", "search", "page_size", "page_token", "fault", "effect", "predicted_effect")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    CAUSES_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    FAILURES_ONLY_FIELD_NUMBER: _ClassVar[int]
    GAVE_UP_ONLY_FIELD_NUMBER: _ClassVar[int]
    SEARCH_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    PREDICTED_EFFECT_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    namespace: str
    workload: str
    host: str
    causes: _containers.RepeatedScalarFieldContainer[_types_pb2.Cause]
    window: Window
    failures_only: bool
    gave_up_only: bool
    search: str
    page_size: int
    page_token: str
    fault: _types_pb2.Fault
    effect: _retry_pb2.Effect
    predicted_effect: _retry_pb2.Effect
    def __init__(self, cluster: _Optional[str] = ..., namespace: _Optional[str] = ..., workload: _Optional[str] = ..., host: _Optional[str] = ..., causes: _Optional[_Iterable[_Union[_types_pb2.Cause, str]]] = ..., window: _Optional[_Union[Window, _Mapping]] = ..., failures_only: bool = ..., gave_up_only: bool = ..., search: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., fault: _Optional[_Union[_types_pb2.Fault, str]] = ..., effect: _Optional[_Union[_retry_pb2.Effect, str]] = ..., predicted_effect: _Optional[_Union[_retry_pb2.Effect, str]] = ...) -> None: ...

class ListAttemptsResponse(_message.Message):
    __slots__ = ("attempts", "next_page_token")
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    attempts: _containers.RepeatedCompositeFieldContainer[ListedAttempt]
    next_page_token: str
    def __init__(self, attempts: _Optional[_Iterable[_Union[ListedAttempt, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ListedAttempt(_message.Message):
    __slots__ = ("namespace", "workflow", "node", "attempt")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    workflow: str
    node: str
    attempt: _retry_pb2.Attempt
    def __init__(self, namespace: _Optional[str] = ..., workflow: _Optional[str] = ..., node: _Optional[str] = ..., attempt: _Optional[_Union[_retry_pb2.Attempt, _Mapping]] = ...) -> None: ...

class ReplayPoliciesRequest(_message.Message):
    __slots__ = ("cluster", "namespace", "workload", "window", "policy_file", "page_size", "page_token")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKLOAD_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    POLICY_FILE_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    namespace: str
    workload: str
    window: Window
    policy_file: str
    page_size: int
    page_token: str
    def __init__(self, cluster: _Optional[str] = ..., namespace: _Optional[str] = ..., workload: _Optional[str] = ..., window: _Optional[_Union[Window, _Mapping]] = ..., policy_file: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ReplayPoliciesResponse(_message.Message):
    __slots__ = ("changes", "compared", "not_reached", "caveats", "next_page_token")
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    COMPARED_FIELD_NUMBER: _ClassVar[int]
    NOT_REACHED_FIELD_NUMBER: _ClassVar[int]
    CAVEATS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    changes: _containers.RepeatedCompositeFieldContainer[ChangedVerdict]
    compared: int
    not_reached: int
    caveats: _containers.RepeatedScalarFieldContainer[str]
    next_page_token: str
    def __init__(self, changes: _Optional[_Iterable[_Union[ChangedVerdict, _Mapping]]] = ..., compared: _Optional[int] = ..., not_reached: _Optional[int] = ..., caveats: _Optional[_Iterable[str]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ChangedVerdict(_message.Message):
    __slots__ = ("stored", "verdict", "fault", "explanation", "succeeded_later")
    STORED_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED_LATER_FIELD_NUMBER: _ClassVar[int]
    stored: ListedAttempt
    verdict: _types_pb2.Verdict
    fault: _types_pb2.Fault
    explanation: str
    succeeded_later: bool
    def __init__(self, stored: _Optional[_Union[ListedAttempt, _Mapping]] = ..., verdict: _Optional[_Union[_types_pb2.Verdict, str]] = ..., fault: _Optional[_Union[_types_pb2.Fault, str]] = ..., explanation: _Optional[str] = ..., succeeded_later: bool = ...) -> None: ...

class ResetBudgetRequest(_message.Message):
    __slots__ = ("cluster", "namespace", "workflow", "node", "reason")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    namespace: str
    workflow: str
    node: str
    reason: str
    def __init__(self, cluster: _Optional[str] = ..., namespace: _Optional[str] = ..., workflow: _Optional[str] = ..., node: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class ResetBudgetResponse(_message.Message):
    __slots__ = ("attempt",)
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    attempt: _retry_pb2.Attempt
    def __init__(self, attempt: _Optional[_Union[_retry_pb2.Attempt, _Mapping]] = ...) -> None: ...

class GetAccessRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetAccessResponse(_message.Message):
    __slots__ = ("name", "role", "clusters", "namespaces")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    NAMESPACES_FIELD_NUMBER: _ClassVar[int]
    name: str
    role: str
    clusters: _containers.RepeatedScalarFieldContainer[str]
    namespaces: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., role: _Optional[str] = ..., clusters: _Optional[_Iterable[str]] = ..., namespaces: _Optional[_Iterable[str]] = ...) -> None: ...

class ListWorkflowsRequest(_message.Message):
    __slots__ = ("cluster", "namespace", "search", "page_size", "page_token")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    SEARCH_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    namespace: str
    search: str
    page_size: int
    page_token: str
    def __init__(self, cluster: _Optional[str] = ..., namespace: _Optional[str] = ..., search: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListWorkflowsResponse(_message.Message):
    __slots__ = ("workflows", "next_page_token")
    WORKFLOWS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    workflows: _containers.RepeatedCompositeFieldContainer[Workflow]
    next_page_token: str
    def __init__(self, workflows: _Optional[_Iterable[_Union[Workflow, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class Workflow(_message.Message):
    __slots__ = ("namespace", "workflow", "attempts", "failures", "update_time")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    UPDATE_TIME_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    workflow: str
    attempts: int
    failures: int
    update_time: _timestamp_pb2.Timestamp
    def __init__(self, namespace: _Optional[str] = ..., workflow: _Optional[str] = ..., attempts: _Optional[int] = ..., failures: _Optional[int] = ..., update_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class ListNodesRequest(_message.Message):
    __slots__ = ("cluster", "namespace", "workflow", "page_size", "page_token")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    namespace: str
    workflow: str
    page_size: int
    page_token: str
    def __init__(self, cluster: _Optional[str] = ..., namespace: _Optional[str] = ..., workflow: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListNodesResponse(_message.Message):
    __slots__ = ("nodes", "next_page_token")
    NODES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[Node]
    next_page_token: str
    def __init__(self, nodes: _Optional[_Iterable[_Union[Node, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class Node(_message.Message):
    __slots__ = ("node", "attempts", "failures")
    NODE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    node: str
    attempts: int
    failures: int
    def __init__(self, node: _Optional[str] = ..., attempts: _Optional[int] = ..., failures: _Optional[int] = ...) -> None: ...

class DeleteWorkflowRequest(_message.Message):
    __slots__ = ("cluster", "namespace", "workflow")
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    cluster: str
    namespace: str
    workflow: str
    def __init__(self, cluster: _Optional[str] = ..., namespace: _Optional[str] = ..., workflow: _Optional[str] = ...) -> None: ...

class DeleteWorkflowResponse(_message.Message):
    __slots__ = ("deleted",)
    DELETED_FIELD_NUMBER: _ClassVar[int]
    deleted: bool
    def __init__(self, deleted: bool = ...) -> None: ...
