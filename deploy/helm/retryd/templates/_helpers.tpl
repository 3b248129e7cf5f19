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

{{/* Merges a list of maps. Values become strings, since --set reads 1 as a number. */}}
{{- define "retryd.labels" -}}
{{- $all := dict }}
{{- range . }}{{ range $key, $value := . }}{{ $_ := set $all $key (toString $value) }}{{ end }}{{ end }}
{{- toJson $all }}
{{- end }}

{{- define "retryd.webhookPort" -}}
{{ .Values.webhook.port | default 10250 | int }}
{{- end }}

{{/* The name of the Secret with the secret in the webhook's paths; empty if they have none. */}}
{{- define "retryd.pathSecret" -}}
{{- with .Values.webhook }}
{{- if and .enabled (or .pathSecret (not (or .clientCaSecret .allowAnyCaller))) }}{{ include "retryd.name" $ }}-webhook-path{{ end }}
{{- end }}
{{- end }}

{{/* A label selector as kubectl takes it. */}}
{{- define "retryd.writtenSelector" -}}
{{- $parts := list }}
{{- range $key, $value := .matchLabels }}{{ $parts = append $parts (printf "%s=%v" $key $value) }}{{ end }}
{{- range .matchExpressions }}
  {{- if eq .operator "Exists" }}{{ $parts = append $parts .key }}
  {{- else if eq .operator "DoesNotExist" }}{{ $parts = append $parts (printf "!%s" .key) }}
  {{- else }}{{ $parts = append $parts (printf "%s %s (%s)" .key (lower .operator) (join "," .values)) }}
  {{- end }}
{{- end }}
{{- join "," $parts }}
{{- end }}
