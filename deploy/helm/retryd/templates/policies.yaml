apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "retryd.metadata" . | nindent 2 }}
data:
  policies.yaml: |
    {{- toYaml (.Values.policies | default dict) | nindent 4 }}
