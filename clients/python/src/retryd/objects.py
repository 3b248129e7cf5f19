"""Kubernetes objects as callers hold them, turned into the JSON that the API server would print."""

import json
from datetime import datetime, timezone
from typing import Any

from google.protobuf.struct_pb2 import Value

Json = dict[str, Any]
# A dict in the API's own camelCase, or a model of `kubernetes` or `kubernetes_asyncio`.
KubernetesObject = object


def to_text(given: KubernetesObject) -> str:
    return json.dumps(given, default=_plain, separators=(",", ":"))


def to_json(given: KubernetesObject) -> Json:
    """Always a copy."""
    copy: Json = json.loads(to_text(given))
    return copy


def to_value(given: KubernetesObject) -> Value:
    """As text, which costs both sides less than a Struct and keeps large integers whole."""
    return Value(string_value=to_text(given))


def _plain(value: Any) -> object:
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=timezone.utc)).isoformat()
    # A model's own to_dict() gives snake_case, which is not what the API calls its fields.
    if hasattr(value, "attribute_map"):
        fields = {name: getattr(value, attribute) for attribute, name in value.attribute_map.items()}
        return {name: field for name, field in fields.items() if field is not None}
    raise TypeError(f"a {type(value).__name__} is no Kubernetes object; give a dict or a Kubernetes client's model")
