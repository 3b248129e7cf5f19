{{- if .Values.webhook.enabled }}
{{- $caBundle := .Values.webhook.caBundle }}
{{- /* AKS would otherwise add to each namespaceSelector, which then conflicts on upgrade. */}}
{{- $annotations := merge (deepCopy (.Values.webhook.annotations | default dict)) (dict "admissions.enforcer/disabled" "true") }}
{{- $prefix := "" }}
{{- with include "retryd.pathSecret" . }}
{{- $secret := $.Values.webhook.pathSecret }}
{{- if and (not $secret) (or ($.Values.webhook.certManager).enabled $.Values.webhook.secret) }}
{{- fail "each render would have another secret in the webhook's paths; set webhook.pathSecret, webhook.clientCaSecret or webhook.allowAnyCaller" }}
{{- end }}
{{- $kept := dig "data" "secret" "" (lookup "v1" "Secret" $.Release.Namespace .) | b64dec }}
{{- $secret = $secret | default $kept | default (randAlphaNum 40 | lower) }}
{{- $prefix = printf "/%s" $secret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ . }}
  namespace: {{ $.Release.Namespace }}
data: {secret: {{ b64enc $secret }}}
---
{{- end }}
{{- if (.Values.webhook.certManager).enabled }}
{{- $source := printf "%s/%s" .Release.Namespace (include "retryd.name" .) }}
{{- $annotations = merge (dict "cert-manager.io/inject-ca-from" $source) $annotations }}
{{- else if not .Values.webhook.secret }}
{{- /* An upgrade keeps the certificate that the first install made. */}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (include "retryd.webhookSecret" .)).data }}
{{- if not $data }}
{{- $host := printf "%s.%s.svc" (include "retryd.name" .) .Release.Namespace }}
{{- $ca := genCA "retryd webhook" 3650 }}
{{- $cert := genSignedCert $host nil (list $host) 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) }}
{{- end }}
{{- $caBundle = index $data "ca.crt" }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ include "retryd.webhookSecret" . }}
  namespace: {{ .Release.Namespace }}
data: {{ toJson $data }}
---
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "retryd.clusterName" . }}
  annotations: {{ toJson $annotations }}
webhooks:
  {{- $paths := dict "pods" "/mutate" }}
  {{- if .Values.webhook.stampVerdicts }}
  {{- $paths = merge $paths (dict "statuses" "/mutate/status" "deletions" "/mutate/deletion" "jobs" "/mutate/job" "workflows" "/mutate/workflow" "taskruns" "/mutate/taskrun") }}
  {{- end }}
  {{- range $subject := list "pods" "statuses" "deletions" "jobs" "workflows" "taskruns" }}
  {{- if hasKey $paths $subject }}
  - name: {{ $subject }}.{{ include "retryd.clusterName" $ }}.svc
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    # A failure may have to wait for a request to the API server.
    timeoutSeconds: {{ has $subject (list "statuses" "deletions" "taskruns") | ternary 5 1 }}
    namespaceSelector: {{ toJson $.Values.webhook.namespaceSelector }}
    {{- if eq $subject "pods" }}
    sideEffects: NoneOnDryRun
    # A later webhook may add a selector, and the exclusion must leave a host for the final pod.
    reinvocationPolicy: IfNeeded
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    {{- else if eq $subject "statuses" }}
    sideEffects: NoneOnDryRun
    rules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods/status]}
    matchConditions:
      - name: failed-or-disrupted
        expression: >-
          (has(object.status.phase) && object.status.phase == 'Failed') ||
          (has(object.metadata.finalizers) && !has(object.metadata.deletionTimestamp) && has(object.status.conditions) &&
          object.status.conditions.exists(c, c.type == 'DisruptionTarget' && c.status == 'True'))
    {{- else if eq $subject "deletions" }}
    sideEffects: NoneOnDryRun
    rules:
      - {operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods/eviction]}
    matchConditions:
      - name: an-eviction-or-a-pod-that-its-job-will-count
        expression: >-
          oldObject == null || (has(oldObject.metadata.finalizers) && !has(oldObject.metadata.deletionTimestamp) &&
          'batch.kubernetes.io/job-tracking' in oldObject.metadata.finalizers)
    {{- else if eq $subject "workflows" }}
    sideEffects: None
    rules:
      - {operations: [CREATE], apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [workflows]}
    {{- else if eq $subject "taskruns" }}
    sideEffects: None
    rules:
      - {operations: [UPDATE], apiGroups: [tekton.dev], apiVersions: [v1], resources: [taskruns/status]}
    matchConditions:
      - name: an-attempt-has-failed
        expression: >-
          has(object.status) && has(object.status.conditions) && object.status.conditions.exists(c,
          c.type == 'Succeeded' && (c.status == 'False' || (has(c.reason) && c.reason == 'ToBeRetried')))
    {{- else }}
    sideEffects: None
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
    matchConditions:
      - name: new-or-with-an-account
        expression: >-
          oldObject == null ||
          [object, oldObject].exists(job, has(job.metadata.annotations) && 'retryd/refunds' in job.metadata.annotations)
    {{- end }}
    clientConfig:
      service: {name: {{ include "retryd.name" $ }}, namespace: {{ $.Release.Namespace }}, path: {{ $prefix }}{{ index $paths $subject }}}
      {{- with $caBundle }}
      caBundle: {{ . }}
      {{- end }}
  {{- end }}
  {{- end }}
{{- end }}
