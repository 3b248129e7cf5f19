# Made-up pods, as `kubectl get pods,nodes -o yaml` prints them, less the fields that retryd does not read.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata:
      name: train-0
      namespace: ml
      uid: 6b1f0c7a-2e4d-4a8b-b3c5-91d7e2f4a608
    spec:
      nodeName: worker-1
      restartPolicy: Never
      containers:
        - name: main
          image: example.com/train:1
      tolerations:
        - operator: Exists
    status:
      phase: Failed
      startTime: "2026-05-07T14:02:00Z"
      conditions:
        - type: DisruptionTarget
          status: "True"
          reason: DeletionByPodGC
          message: "PodGC: node no longer exists"
          lastTransitionTime: "2026-05-07T17:31:00Z"
  - apiVersion: v1
    kind: Pod
    metadata:
      name: evaluate-0
      namespace: ml
      uid: c2d94e10-7f3a-4b6e-8d21-5a0b9c7e3f14
    spec:
      nodeName: worker-2
      restartPolicy: Never
      containers:
        - name: main
          image: example.com/evaluate:1
          resources:
            limits:
              memory: 2Gi
    status:
      phase: Failed
      startTime: "2026-05-07T17:00:00Z"
      containerStatuses:
        - name: main
          state:
            terminated:
              exitCode: 137
              reason: OOMKilled
              finishedAt: "2026-05-07T17:12:00Z"
  - apiVersion: v1
    kind: Node
    metadata:
      name: worker-2
      labels:
        kubernetes.io/hostname: worker-2
    status:
      allocatable:
        cpu: "8"
        memory: 32Gi
        pods: "110"
      conditions:
        - type: Ready
          status: "True"
  - apiVersion: v1
    kind: Node
    metadata:
      name: worker-3
      labels:
        kubernetes.io/hostname: worker-3
    status:
      allocatable:
        cpu: "8"
        memory: 32Gi
        pods: "110"
      conditions:
        - type: Ready
          status: "True"
