{{- define "retryd.name" -}}
{{- if contains "retryd" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-retryd{{ end -}}
{{- end }}

{{- define "retryd.selector" -}}
app.kubernetes.io/name: retryd
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "retryd.metadata" -}}
name: {{ include "retryd.name" . }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "retryd.selector" . | nindent 2 }}
{{- end }}

{{/* For objects outside any namespace, which two releases must not share. */}}
{{- define "retryd.clusterName" -}}
{{ include "retryd.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "retryd.webhookSecret" -}}
{{ .Values.webhook.secret | default (printf "%s-webhook" (include "retryd.name" .)) }}
{{- end }}
