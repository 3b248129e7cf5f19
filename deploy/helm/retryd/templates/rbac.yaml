apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "retryd.metadata" . | nindent 2 }}
{{- if .Values.watch.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "retryd.clusterName" . }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch{{ if .Values.watch.deleteStrandedPods }}, delete{{ end }}{{ if .Values.watch.endHungPods }}, patch{{ end }}]
  - apiGroups: [""]
    resources: [nodes, namespaces, persistentvolumes, persistentvolumeclaims, limitranges, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch{{ if .Values.webhook.stampVerdicts }}, get, patch{{ end }}]
  - apiGroups: [tekton.dev]
    resources: [taskruns]
    verbs: [list, watch]
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [list, watch{{ if .Values.webhook.stampVerdicts }}, get, patch{{ end }}]
  {{- if .Values.webhook.stampVerdicts }}
  # Not in a Role, since Argo's namespace may not exist.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ base .Values.webhook.argoConfig | quote }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  {{- end }}
  {{- if .Values.watch.maxNodeConditions }}
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  {{- end }}
  - apiGroups: [retryd.internal]
    resources: [retrypolicies]
    verbs: [list, watch]
  - apiGroups: [retryd.internal]
    resources: [retrypolicies/status]
    verbs: [patch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "retryd.clusterName" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "retryd.clusterName" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "retryd.name" . }}, namespace: {{ .Release.Namespace }}}
{{- end }}
