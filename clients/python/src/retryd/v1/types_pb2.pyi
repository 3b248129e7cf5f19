from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    VERDICT_UNSPECIFIED: _ClassVar[Verdict]
    VERDICT_RETRY: _ClassVar[Verdict]
    VERDICT_GIVE_UP: _ClassVar[Verdict]
    VERDICT_SUCCEEDED: _ClassVar[Verdict]
    VERDICT_WAIT: _ClassVar[Verdict]

class Fault(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FAULT_UNSPECIFIED: _ClassVar[Fault]
    FAULT_USER: _ClassVar[Fault]
    FAULT_SYSTEM: _ClassVar[Fault]

class Cause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CAUSE_UNSPECIFIED: _ClassVar[Cause]
    CAUSE_APP_ERROR: _ClassVar[Cause]
    CAUSE_OUT_OF_MEMORY: _ClassVar[Cause]
    CAUSE_STORAGE_LIMIT: _ClassVar[Cause]
    CAUSE_DEADLINE_EXCEEDED: _ClassVar[Cause]
    CAUSE_BAD_SPEC: _ClassVar[Cause]
    CAUSE_IMAGE_PULL: _ClassVar[Cause]
    CAUSE_HOST_REJECTED: _ClassVar[Cause]
    CAUSE_HOST_PRESSURE: _ClassVar[Cause]
    CAUSE_HOST_SHUTDOWN: _ClassVar[Cause]
    CAUSE_HOST_LOST: _ClassVar[Cause]
    CAUSE_HOST_FAULT: _ClassVar[Cause]
    CAUSE_PREEMPTED: _ClassVar[Cause]
    CAUSE_DRAINED: _ClassVar[Cause]
    CAUSE_POD_DELETED: _ClassVar[Cause]
    CAUSE_UNSCHEDULABLE: _ClassVar[Cause]
    CAUSE_CONTROL_PLANE: _ClassVar[Cause]
    CAUSE_UNKNOWN: _ClassVar[Cause]
    CAUSE_OUTAGE: _ClassVar[Cause]
VERDICT_UNSPECIFIED: Verdict
VERDICT_RETRY: Verdict
VERDICT_GIVE_UP: Verdict
VERDICT_SUCCEEDED: Verdict
VERDICT_WAIT: Verdict
FAULT_UNSPECIFIED: Fault
FAULT_USER: Fault
FAULT_SYSTEM: Fault
CAUSE_UNSPECIFIED: Cause
CAUSE_APP_ERROR: Cause
CAUSE_OUT_OF_MEMORY: Cause
CAUSE_STORAGE_LIMIT: Cause
CAUSE_DEADLINE_EXCEEDED: Cause
CAUSE_BAD_SPEC: Cause
CAUSE_IMAGE_PULL: Cause
CAUSE_HOST_REJECTED: Cause
CAUSE_HOST_PRESSURE: Cause
CAUSE_HOST_SHUTDOWN: Cause
CAUSE_HOST_LOST: Cause
CAUSE_HOST_FAULT: Cause
CAUSE_PREEMPTED: Cause
CAUSE_DRAINED: Cause
CAUSE_POD_DELETED: Cause
CAUSE_UNSCHEDULABLE: Cause
CAUSE_CONTROL_PLANE: Cause
CAUSE_UNKNOWN: Cause
CAUSE_OUTAGE: Cause

class Inventory(_message.Message):
    __slots__ = ("hosts", "pools", "volumes", "pods", "limits", "device_classes")
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    VOLUMES_FIELD_NUMBER: _ClassVar[int]
    PODS_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    DEVICE_CLASSES_FIELD_NUMBER: _ClassVar[int]
    hosts: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Value]
    pools: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Value]
    volumes: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Value]
    pods: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Value]
    limits: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Value]
    device_classes: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Value]
    def __init__(self, hosts: _Optional[_Iterable[_Union[_struct_pb2.Value, _Mapping]]] = ..., pools: _Optional[_Iterable[_Union[_struct_pb2.Value, _Mapping]]] = ..., volumes: _Optional[_Iterable[_Union[_struct_pb2.Value, _Mapping]]] = ..., pods: _Optional[_Iterable[_Union[_struct_pb2.Value, _Mapping]]] = ..., limits: _Optional[_Iterable[_Union[_struct_pb2.Value, _Mapping]]] = ..., device_classes: _Optional[_Iterable[_Union[_struct_pb2.Value, _Mapping]]] = ...) -> None: ...
