apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "retryd.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # With the database down no replica is Ready, and that must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "retryd.selector" . | nindent 6 }}
