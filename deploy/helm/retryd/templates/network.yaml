{{- if and .Values.webhook.enabled .Values.webhook.networkPolicyFrom }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "retryd.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "retryd.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson .Values.webhook.networkPolicyFrom }}
      ports: [{port: webhook}]
    # These have their own authentication, or only tell of health.
    - ports: [{port: grpc}, {port: http}, {port: 50052}]
{{- end }}
