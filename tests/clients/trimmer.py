"""Trims the object on each line of input. See tests/suite/trimming.rs."""

import json
import sys

from retryd.trim import trimmed

for line in map(json.loads, sys.stdin):
    kind, _, purpose = line["kind"].partition(" ")
    print(json.dumps(trimmed(kind, line["object"], for_a_patch=bool(purpose))))
