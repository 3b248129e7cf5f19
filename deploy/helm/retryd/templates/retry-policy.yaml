{{- /* `helm upgrade --reuse-values` leaves out keys that the installed chart did not have. */}}
{{- if and .Values.watch.enabled (ne (toString .Values.installRetryPolicy) "false") }}
{{- /* Not in crds/, which Helm never upgrades. It stays after an uninstall, since the teams' policies would go with it. */}}
{{- $definition := .Files.Get "retry-policy.crd.json" | fromJson }}
{{- $_ := set $definition.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{ toYaml $definition }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "retryd.clusterName" $ }}-{{ $role }}
  labels: {rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"}
rules:
  - apiGroups: [retryd.internal]
    resources: [retrypolicies]
    verbs: [{{ $verbs }}]
{{- end }}
{{- end }}
