{{- if not (or .Values.tokensSecret (and .Values.tls.secret .Values.tls.mutual) .Values.allowUnauthenticated) }}
{{- fail "nothing authenticates callers; set tokensSecret, tls.mutual or allowUnauthenticated" }}
{{- end }}
{{- if and .Values.webhook.stampVerdicts (not (and .Values.webhook.enabled .Values.watch.enabled)) }}
{{- fail "webhook.stampVerdicts needs webhook.enabled and watch.enabled" }}
{{- end }}
{{- if and .Values.webhook.endStuckPods (not .Values.webhook.stampVerdicts) }}
{{- fail "webhook.endStuckPods needs webhook.stampVerdicts" }}
{{- end }}
{{- if and .Values.webhook.holdRetries (not (and .Values.webhook.enabled .Values.watch.enabled)) }}
{{- fail "webhook.holdRetries needs webhook.enabled and watch.enabled" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "retryd.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "retryd.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "retryd.selector" . | nindent 8 }}
      {{- /* With both, a Prometheus that reads annotations would count everything twice. */}}
      {{- if not (.Values.serviceMonitor).enabled }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
        prometheus.io/scheme: {{ if .Values.tls.secret }}https{{ else }}http{{ end }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "retryd.name" . }}
      automountServiceAccountToken: {{ .Values.watch.enabled }}
      # A Service named retryd would otherwise put RETRYD_… variables in the environment.
      enableServiceLinks: false
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
        {{- range .Values.tolerations }}
        - {{ toJson . }}
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "retryd.selector" . | nindent 14 }}
      securityContext:
        # The image names its user. OpenShift refuses a pod that does, and chooses one itself.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: retryd
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          args:
            - serve
            - --listen=[::]:50051
            - --health-listen=[::]:50052
            - --http-listen=[::]:8080
            - --log-format=json
            - --drain-delay=5s
            - --policies=/etc/retryd/policies/policies.yaml
            - --quarantine={{ .Values.quarantine | default "off" }}
            - --retention={{ .Values.retention }}
            - {{ printf "--cluster=%s" .Values.cluster | quote }}
            {{- if .Values.databasePooled }}
            - --database-pooled
            {{- end }}
            {{- with .Values.otlpEndpoint }}
            - {{ printf "--otlp-endpoint=%s" . | quote }}
            {{- end }}
            {{- if .Values.tokensSecret }}
            - --tokens=/etc/retryd/tokens/tokens.yaml
            {{- end }}
            {{- if .Values.allowUnauthenticated }}
            - --allow-unauthenticated
            {{- end }}
            {{- if .Values.tls.secret }}
            - --tls-cert=/etc/retryd/tls/tls.crt
            - --tls-key=/etc/retryd/tls/tls.key
            {{- if .Values.tls.mutual }}
            - --tls-client-ca=/etc/retryd/tls/ca.crt
            {{- end }}
            {{- end }}
            {{- if .Values.watch.enabled }}
            - --watch
            {{- if and .Values.webhook.enabled (not .Values.watch.allNamespaces) }}
            - {{ printf "--namespace-selector=%s" (include "retryd.writtenSelector" (.Values.webhook.namespaceSelector | default dict)) | quote }}
            {{- end }}
            {{- if .Values.watch.deleteStrandedPods }}
            - --delete-stranded-pods
            {{- end }}
            {{- if .Values.watch.endHungPods }}
            - --end-hung-pods
            {{- end }}
            {{- with .Values.watch.maxNodeConditions }}
            - --max-node-conditions={{ int . }}
            {{- end }}
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook-listen=[::]:{{ include "retryd.webhookPort" . }}
            - --webhook-cert=/etc/retryd/webhook/tls.crt
            - --webhook-key=/etc/retryd/webhook/tls.key
            {{- if include "retryd.pathSecret" . }}
            - --webhook-path-secret=/etc/retryd/webhook-path/secret
            {{- end }}
            {{- if .Values.webhook.clientCaSecret }}
            - --webhook-client-ca=/etc/retryd/webhook-callers/ca.crt
            {{- end }}
            - --webhook-mode={{ .Values.webhook.mode }}
            {{- if .Values.webhook.stampVerdicts }}
            - --stamp-verdicts
            - --argo-config={{ .Values.webhook.argoConfig }}
            {{- end }}
            {{- if .Values.webhook.holdRetries }}
            - --hold-retries
            {{- end }}
            {{- if .Values.webhook.endStuckPods }}
            - --end-stuck-pods
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ .Values.databaseSecret }}, key: url}
          {{- with .Values.envSecret }}
          envFrom: [{secretRef: {name: {{ . }}}}]
          {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8080}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: {{ include "retryd.webhookPort" . }} }
            {{- end }}
          startupProbe:
            grpc: {port: 50052, service: liveness}
            periodSeconds: 2
            # An hour, since a start may have a large store to migrate.
            failureThreshold: 1800
          readinessProbe:
            {{- if and .Values.webhook.enabled .Values.webhook.stampVerdicts }}
            # Failures must still reach the webhook while the database is down.
            grpc: {port: 50052, service: watcher}
            {{- else }}
            grpc: {port: 50052}
            {{- end }}
            periodSeconds: 2
          # Not the database's health: a restart would not bring that back.
          livenessProbe:
            grpc: {port: 50052, service: liveness}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- $secrets := dict "tokens" .Values.tokensSecret "tls" .Values.tls.secret "webhook" (and .Values.webhook.enabled (include "retryd.webhookSecret" .)) }}
          {{- $secrets = merge $secrets (dict "database" .Values.databaseTlsSecret "webhook-path" (include "retryd.pathSecret" .) "webhook-callers" .Values.webhook.clientCaSecret) }}
          volumeMounts:
            - {name: policies, mountPath: /etc/retryd/policies, readOnly: true}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /etc/retryd/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        - name: policies
          configMap: {name: {{ include "retryd.name" . }}}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret: {secretName: {{ $secret }}}
        {{- end }}
        {{- end }}
