from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import struct_pb2 as _struct_pb2
from retryd.v1 import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Rerun(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RERUN_UNSPECIFIED: _ClassVar[Rerun]
    RERUN_ALWAYS: _ClassVar[Rerun]
    RERUN_IF_ALLOWED: _ClassVar[Rerun]
    RERUN_NEVER: _ClassVar[Rerun]

class RuleAction(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RULE_ACTION_UNSPECIFIED: _ClassVar[RuleAction]
    RULE_ACTION_RETRY: _ClassVar[RuleAction]
    RULE_ACTION_GIVE_UP: _ClassVar[RuleAction]

class PlacementMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PLACEMENT_MODE_UNSPECIFIED: _ClassVar[PlacementMode]
    PLACEMENT_MODE_ADAPTIVE: _ClassVar[PlacementMode]
    PLACEMENT_MODE_REQUIRED: _ClassVar[PlacementMode]
    PLACEMENT_MODE_PREFERRED: _ClassVar[PlacementMode]
    PLACEMENT_MODE_OFF: _ClassVar[PlacementMode]

class When(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    WHEN_UNSPECIFIED: _ClassVar[When]
    WHEN_NEVER: _ClassVar[When]
    WHEN_AFTER_FAILURE: _ClassVar[When]
    WHEN_ALWAYS: _ClassVar[When]
RERUN_UNSPECIFIED: Rerun
RERUN_ALWAYS: Rerun
RERUN_IF_ALLOWED: Rerun
RERUN_NEVER: Rerun
RULE_ACTION_UNSPECIFIED: RuleAction
RULE_ACTION_RETRY: RuleAction
RULE_ACTION_GIVE_UP: RuleAction
PLACEMENT_MODE_UNSPECIFIED: PlacementMode
PLACEMENT_MODE_ADAPTIVE: PlacementMode
PLACEMENT_MODE_REQUIRED: PlacementMode
PLACEMENT_MODE_PREFERRED: PlacementMode
PLACEMENT_MODE_OFF: PlacementMode
WHEN_UNSPECIFIED: When
WHEN_NEVER: When
WHEN_AFTER_FAILURE: When
WHEN_ALWAYS: When

class Policy(_message.Message):
    __slots__ = ("name", "argo", "flyte", "job", "user_limit", "system_limit", "backoff", "grace", "rules", "deadline", "max_wasted_time", "throttle", "placement", "remedies", "rerun", "default_rerun", "notify")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARGO_FIELD_NUMBER: _ClassVar[int]
    FLYTE_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    USER_LIMIT_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_LIMIT_FIELD_NUMBER: _ClassVar[int]
    BACKOFF_FIELD_NUMBER: _ClassVar[int]
    GRACE_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    MAX_WASTED_TIME_FIELD_NUMBER: _ClassVar[int]
    THROTTLE_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    REMEDIES_FIELD_NUMBER: _ClassVar[int]
    RERUN_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_RERUN_FIELD_NUMBER: _ClassVar[int]
    NOTIFY_FIELD_NUMBER: _ClassVar[int]
    name: str
    argo: _struct_pb2.Value
    flyte: _struct_pb2.Value
    job: _struct_pb2.Value
    user_limit: int
    system_limit: int
    backoff: Backoff
    grace: Grace
    rules: _containers.RepeatedCompositeFieldContainer[Rule]
    deadline: _duration_pb2.Duration
    max_wasted_time: _duration_pb2.Duration
    throttle: Throttle
    placement: Placement
    remedies: Remedies
    rerun: Rerun
    default_rerun: Rerun
    notify: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., argo: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., flyte: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., job: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., user_limit: _Optional[int] = ..., system_limit: _Optional[int] = ..., backoff: _Optional[_Union[Backoff, _Mapping]] = ..., grace: _Optional[_Union[Grace, _Mapping]] = ..., rules: _Optional[_Iterable[_Union[Rule, _Mapping]]] = ..., deadline: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., max_wasted_time: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., throttle: _Optional[_Union[Throttle, _Mapping]] = ..., placement: _Optional[_Union[Placement, _Mapping]] = ..., remedies: _Optional[_Union[Remedies, _Mapping]] = ..., rerun: _Optional[_Union[Rerun, str]] = ..., default_rerun: _Optional[_Union[Rerun, str]] = ..., notify: _Optional[_Iterable[str]] = ...) -> None: ...

class Backoff(_message.Message):
    __slots__ = ("initial", "factor", "max", "jitter")
    INITIAL_FIELD_NUMBER: _ClassVar[int]
    FACTOR_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    JITTER_FIELD_NUMBER: _ClassVar[int]
    initial: _duration_pb2.Duration
    factor: float
    max: _duration_pb2.Duration
    jitter: float
    def __init__(self, initial: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., factor: _Optional[float] = ..., max: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., jitter: _Optional[float] = ...) -> None: ...

class Grace(_message.Message):
    __slots__ = ("stuck", "unschedulable")
    STUCK_FIELD_NUMBER: _ClassVar[int]
    UNSCHEDULABLE_FIELD_NUMBER: _ClassVar[int]
    stuck: _duration_pb2.Duration
    unschedulable: _duration_pb2.Duration
    def __init__(self, stuck: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., unschedulable: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Rule(_message.Message):
    __slots__ = ("name", "when", "action", "fault", "cause", "limit", "backoff")
    NAME_FIELD_NUMBER: _ClassVar[int]
    WHEN_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    BACKOFF_FIELD_NUMBER: _ClassVar[int]
    name: str
    when: RuleMatch
    action: RuleAction
    fault: _types_pb2.Fault
    cause: _types_pb2.Cause
    limit: int
    backoff: Backoff
    def __init__(self, name: _Optional[str] = ..., when: _Optional[_Union[RuleMatch, _Mapping]] = ..., action: _Optional[_Union[RuleAction, str]] = ..., fault: _Optional[_Union[_types_pb2.Fault, str]] = ..., cause: _Optional[_Union[_types_pb2.Cause, str]] = ..., limit: _Optional[int] = ..., backoff: _Optional[_Union[Backoff, _Mapping]] = ...) -> None: ...

class RuleMatch(_message.Message):
    __slots__ = ("causes", "fault", "exit_codes", "conditions", "reasons", "message", "expression")
    CAUSES_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODES_FIELD_NUMBER: _ClassVar[int]
    CONDITIONS_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    EXPRESSION_FIELD_NUMBER: _ClassVar[int]
    causes: _containers.RepeatedScalarFieldContainer[_types_pb2.Cause]
    fault: _types_pb2.Fault
    exit_codes: ExitCodeMatch
    conditions: _containers.RepeatedCompositeFieldContainer[ConditionMatch]
    reasons: _containers.RepeatedScalarFieldContainer[str]
    message: str
    expression: str
    def __init__(self, causes: _Optional[_Iterable[_Union[_types_pb2.Cause, str]]] = ..., fault: _Optional[_Union[_types_pb2.Fault, str]] = ..., exit_codes: _Optional[_Union[ExitCodeMatch, _Mapping]] = ..., conditions: _Optional[_Iterable[_Union[ConditionMatch, _Mapping]]] = ..., reasons: _Optional[_Iterable[str]] = ..., message: _Optional[str] = ..., expression: _Optional[str] = ...) -> None: ...

class ExitCodeMatch(_message.Message):
    __slots__ = ("container", "one_of", "none_of")
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    ONE_OF_FIELD_NUMBER: _ClassVar[int]
    NONE_OF_FIELD_NUMBER: _ClassVar[int]
    container: str
    one_of: _containers.RepeatedScalarFieldContainer[str]
    none_of: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, container: _Optional[str] = ..., one_of: _Optional[_Iterable[str]] = ..., none_of: _Optional[_Iterable[str]] = ...) -> None: ...

class ConditionMatch(_message.Message):
    __slots__ = ("type", "status", "reason")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    type: str
    status: str
    reason: str
    def __init__(self, type: _Optional[str] = ..., status: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class Throttle(_message.Message):
    __slots__ = ("burst", "interval", "max_wait")
    BURST_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    MAX_WAIT_FIELD_NUMBER: _ClassVar[int]
    burst: int
    interval: _duration_pb2.Duration
    max_wait: _duration_pb2.Duration
    def __init__(self, burst: _Optional[int] = ..., interval: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., max_wait: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Placement(_message.Message):
    __slots__ = ("mode", "max_excluded_hosts", "weight", "host_label", "avoid_causes", "avoid_domain")
    MODE_FIELD_NUMBER: _ClassVar[int]
    MAX_EXCLUDED_HOSTS_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    HOST_LABEL_FIELD_NUMBER: _ClassVar[int]
    AVOID_CAUSES_FIELD_NUMBER: _ClassVar[int]
    AVOID_DOMAIN_FIELD_NUMBER: _ClassVar[int]
    mode: PlacementMode
    max_excluded_hosts: int
    weight: int
    host_label: str
    avoid_causes: _containers.RepeatedScalarFieldContainer[_types_pb2.Cause]
    avoid_domain: AvoidDomain
    def __init__(self, mode: _Optional[_Union[PlacementMode, str]] = ..., max_excluded_hosts: _Optional[int] = ..., weight: _Optional[int] = ..., host_label: _Optional[str] = ..., avoid_causes: _Optional[_Iterable[_Union[_types_pb2.Cause, str]]] = ..., avoid_domain: _Optional[_Union[AvoidDomain, _Mapping]] = ...) -> None: ...

class AvoidDomain(_message.Message):
    __slots__ = ("label", "after")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    label: str
    after: int
    def __init__(self, label: _Optional[str] = ..., after: _Optional[int] = ...) -> None: ...

class Remedies(_message.Message):
    __slots__ = ("tighten_tolerations", "protect_from_eviction", "leave_dead_host_after", "memory", "leave_spot_after", "keep_log_tail", "end_hangs")
    TIGHTEN_TOLERATIONS_FIELD_NUMBER: _ClassVar[int]
    PROTECT_FROM_EVICTION_FIELD_NUMBER: _ClassVar[int]
    LEAVE_DEAD_HOST_AFTER_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    LEAVE_SPOT_AFTER_FIELD_NUMBER: _ClassVar[int]
    KEEP_LOG_TAIL_FIELD_NUMBER: _ClassVar[int]
    END_HANGS_FIELD_NUMBER: _ClassVar[int]
    tighten_tolerations: When
    protect_from_eviction: When
    leave_dead_host_after: _duration_pb2.Duration
    memory: MemoryGrowth
    leave_spot_after: int
    keep_log_tail: When
    end_hangs: HangLimit
    def __init__(self, tighten_tolerations: _Optional[_Union[When, str]] = ..., protect_from_eviction: _Optional[_Union[When, str]] = ..., leave_dead_host_after: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., memory: _Optional[_Union[MemoryGrowth, _Mapping]] = ..., leave_spot_after: _Optional[int] = ..., keep_log_tail: _Optional[_Union[When, str]] = ..., end_hangs: _Optional[_Union[HangLimit, _Mapping]] = ...) -> None: ...

class HangLimit(_message.Message):
    __slots__ = ("factor", "min_run_time")
    FACTOR_FIELD_NUMBER: _ClassVar[int]
    MIN_RUN_TIME_FIELD_NUMBER: _ClassVar[int]
    factor: float
    min_run_time: _duration_pb2.Duration
    def __init__(self, factor: _Optional[float] = ..., min_run_time: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class MemoryGrowth(_message.Message):
    __slots__ = ("factor", "max")
    FACTOR_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    factor: float
    max: str
    def __init__(self, factor: _Optional[float] = ..., max: _Optional[str] = ...) -> None: ...
