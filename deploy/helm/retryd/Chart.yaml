apiVersion: v2
name: retryd
description: Tells workflow engines whether, when and where to retry a failed step
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
