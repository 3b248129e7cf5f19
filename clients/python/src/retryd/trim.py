"""Leaves of an object only what retryd reads, so that a pod's environment and arguments stay with the caller.

In fields.json, `true` keeps a value whole, an object keeps its own keys, and a word names one of the rules below.
"""

import json
from importlib.resources import files
from typing import Any

from retryd.objects import Json, KubernetesObject, to_json, to_text

FIELDS = json.loads(files("retryd").joinpath("fields.json").read_text(encoding="utf-8"))
READ_ANNOTATIONS = tuple(FIELDS["annotations"])


def trimmed(kind: str, given: KubernetesObject, *, for_a_patch: bool = False) -> Json:
    """`kind` is pod, host or event. A patch to the result applies to the whole object too."""
    result: Json = _keep(to_json(given), FIELDS[kind], for_a_patch)
    return result


def _keep(value: Any, fields: Any, for_a_patch: bool) -> Any:
    if fields == "environment":
        return _environment(value)
    if isinstance(value, list):
        return [_keep(item, fields, for_a_patch) for item in value]
    if fields is True or not isinstance(value, dict):
        return value
    if fields == "annotations":
        return {key: _annotation(key, text, for_a_patch) for key, text in value.items()}
    return {key: _keep(inner, fields[key], for_a_patch) for key, inner in value.items() if key in fields}


def _annotation(key: str, text: object, for_a_patch: bool) -> object:
    """Every key stays, or a patch could remove them all. A patch must also fit within the limit on their size."""
    if key.startswith(READ_ANNOTATIONS):
        return text
    return " " * len(str(text).encode(errors="replace")) if for_a_patch else ""


def _environment(variables: Any) -> list[Json]:
    """Only Argo's template says which containers are the step, and how it is retried."""
    for variable in variables or []:
        if variable.get("name") == "ARGO_TEMPLATE":
            try:
                template = _keep(json.loads(variable.get("value") or ""), FIELDS["argo_template"], False)
            except ValueError:
                break
            return [{"name": "ARGO_TEMPLATE", "value": to_text(template)}]
    return []
