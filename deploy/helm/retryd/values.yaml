image:
  # Build it from the Dockerfile and push it to your registry.
  repository: retryd
  # Default: the chart's appVersion.
  tag: ""
  pullSecrets: []

replicas: 2

# A Secret whose key `url` is postgres://…
databaseSecret: retryd-database
# That URL names a pooler in transaction mode, such as PgBouncer.
databasePooled: false
# A Secret to mount at /etc/retryd/database, for a URL with sslrootcert=/etc/retryd/database/ca.crt.
databaseTlsSecret: ""

# A Secret whose key `tokens.yaml` is the token file. Empty needs tls.mutual or allowUnauthenticated.
tokensSecret: retryd-tokens
allowUnauthenticated: false

tls:
  # A kubernetes.io/tls Secret, for gRPC and the status page. Empty for none.
  secret: ""
  # Require client certificates signed by that Secret's ca.crt.
  mutual: false

# The policy file's content. Changes apply without a restart.
policies: {}
# A Secret whose keys become variables, for the url_env of destinations.
envSecret: ""
# Install the RetryPolicy resource, and let those who may edit a namespace write it. Only one release may.
installRetryPolicy: true

# The name that engines send as `cluster`.
cluster: ""
# off, observe or enforce. Quote "off".
quarantine: observe
retention: 30d

watch:
  enabled: true
  # Also record pods, and write Events, outside the webhook's namespaces. Without the webhook it always does.
  allNamespaces: false
  # Adds the right to delete pods.
  deleteStrandedPods: false
  # End a pod that hangs, where its policy has remedies.end_hangs. Adds the right to patch pods.
  endHungPods: false
  # Set the condition RetrydQuarantined on up to this many quarantined Nodes. Adds the right to patch Nodes' statuses.
  maxNodeConditions: 0

webhook:
  enabled: true
  # observe only annotates pods; enforce patches them. A policy's webhook_mode overrides it.
  mode: observe
  # Have unmodified Jobs, Argo and Tekton obey verdicts. Adds the right to patch Jobs, Workflows and pods' statuses. Needs
  # Kubernetes 1.28.
  stampVerdicts: false
  # With stampVerdicts: the ConfigMap of Argo's workflow controller, as NAMESPACE/NAME.
  argoConfig: argo/workflow-controller-configmap
  # With stampVerdicts: mark a pod Failed once it is stuck past its grace period.
  endStuckPods: false
  # Refuse a Job's or Argo's retry until it is due, if an outage or a written backoff or throttle delays it.
  holdRetries: false
  namespaceSelector:
    matchLabels:
      retryd/webhook: enabled
  # A private GKE control plane reaches only 443 and 10250. On Fargate the kubelet has this one, so choose another.
  port: 10250
  # The secret in the registered paths, by which only the API server is let in. Default: one that the chart makes. With
  # certManager or `secret`, give 16 or more lower-case letters and digits, or one of the next two.
  pathSecret: ""
  # A Secret whose ca.crt signs the API server's client certificate, if it sends one.
  clientCaSecret: ""
  allowAnyCaller: false
  # Peers of a NetworkPolicy that alone may reach the webhook, such as [{ipBlock: {cidr: 10.0.0.0/28}}]. Empty for none.
  networkPolicyFrom: []
  # Have cert-manager make and renew the certificate. Use this, or `secret`, under Argo CD and `helm template`, where
  # the chart cannot find the certificate that it made last time.
  certManager:
    enabled: false
    # Default: a self-signed Issuer that the chart creates.
    issuerRef: {}
  # A kubernetes.io/tls Secret for the Service's name. Empty to have the chart make a certificate.
  secret: ""
  # That Secret's authority, in base64; or leave it to an injector, through the annotations.
  caBundle: ""
  annotations: {}

# For the Prometheus Operator. It replaces the pods' prometheus.io annotations.
serviceMonitor:
  enabled: false
  # Those by which your Prometheus selects it, such as `release: kube-prometheus-stack`.
  labels: {}
  # Default: Prometheus's own.
  interval: ""
  # The endpoint's tlsConfig, used with tls.secret. By default `ca` is that Secret's ca.crt, and `serverName` is
  # NAME.NAMESPACE.svc. With tls.mutual, give Prometheus a client certificate in `cert` and `keySecret`.
  tlsConfig: {}

# The rules of alerts.yaml, for the Prometheus Operator.
prometheusRule:
  enabled: false
  labels: {}

# dashboard.json in a ConfigMap, for Grafana's sidecar. Without the sidecar, import that file.
grafanaDashboard:
  enabled: false
  # Default: the release's.
  namespace: ""
  # Default: grafana_dashboard: "1".
  labels: {}
  annotations: {}

# Send traces to this OpenTelemetry collector by OTLP over gRPC, such as http://collector.monitoring:4317.
otlpEndpoint: ""

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

nodeSelector: {}
# Added after the two that take retryd off a dead host in 30 seconds.
tolerations: []
priorityClassName: ""
extraArgs: []
