# What the components of a cluster write when a pod fails, and what it means. docs/classification.md explains the fields.
#
# In each place the first signature that matches wins, and guesses come last. A test runs every example.
#
# Five fields are for this table alone, and `BuiltIn` in settings.rs describes them. Only a signature with `proof` ends a
# step at first sight, and that names the code against which it was checked.

- component: virtual-kubelet
  source: virtual-kubelet/node/pod.go and sync.go, and the providers' errors that it passes on
  signatures:
    - in: pod_status
      reasons: ProviderFailed
      phrases: [InaccessibleImage, is not accessible]
      cause: IMAGE_PULL
      summary: The host's provider may not pull the image
      example: "error code \"InaccessibleImage\": The image 'team/fit:7' in container group 'fit' is not accessible."
    - in: pod_status
      reasons: ProviderFailed
      phrases: [InvalidContainerGroupName, ResourceRequestsNotSpecified, ContainerLimitGreaterThan, does not support, is not supported]
      cause: BAD_SPEC
      summary: The host's provider cannot run the pod as it is specified
      example: azure container instances does not support hostPath volumes
    - in: pod_status
      reasons: ProviderFailed
      cause: HOST_REJECTED
      summary: The host's provider could not create the pod
      example: "status code 409 error code \"ContainerGroupQuotaReached\""
    - in: [pod_status, container_state]
      phrases: [deleted from the provider, Container was not found and was likely deleted]
      cause: HOST_LOST
      summary: The host's provider lost the pod
      example: The pod status was not found and may have been deleted from the provider

- component: Kueue
  source: kueue/pkg/controller, in jobs/pod, jobframework, tas and failurerecovery
  signatures:
    - in: disruption
      reasons: [WorkloadEvicted*, Stopped]
      phrases: exceeding the maximum execution time
      cause: DEADLINE_EXCEEDED
      summary: Kueue stopped the pod at its maximum execution time
      example: The workload is deactivated due to exceeding the maximum execution time
    - in: disruption
      reasons: [WorkloadEvictedDueToNodeFailures, KueueForcefullyDeleted]
      cause: HOST_LOST
      summary: Kueue gave up on a host of the pod's workload
      example: "Workload eviction triggered due to no replacement for unhealthy node(s): gpu-7"
    - in: disruption
      reasons: [UnschedulableOnAssignedNode, PodTerminatedByKueue]
      cause: UNSCHEDULABLE
      summary: The host that Kueue had assigned could no longer take the pod
      example: Pod terminated by Kueue NodeController due to node taint
    - in: disruption
      reasons: [WorkloadDeleted, NoMatchingWorkload, ExcessPodDeleted]
      cause: POD_DELETED
      summary: Kueue deleted the pod
      example: Workload is deleted
    - in: disruption
      reasons: [WorkloadEvicted*, StoppedByKueue, NotAdmitted]
      cause: PREEMPTED
      summary: Kueue took the pod's place back
      example: Exceeded the PodsReady timeout ml/fit
    - in: disruption
      reasons: Stopped
      phrases: [Preempted to accommodate, PodsReady timeout, Queue is stopped, Not admitted by cluster queue]
      cause: PREEMPTED
      summary: Kueue took the pod's place back
      example: The ClusterQueue is stopped

- component: YuniKorn
  source: yunikorn-core/pkg/scheduler/objects/events, and yunikorn-k8shim/pkg/cache
  signatures:
    - in: disruption
      reasons: [Informational, Preempted]
      pattern: "^preempted by "
      cause: PREEMPTED
      summary: The scheduler preempted the pod
      example: Preempted by Quota change enforcement process in root.reports
    - in: pod_status
      reasons: ResourceReservationTimeout
      cause: UNSCHEDULABLE
      summary: YuniKorn found no room for the pod's gang in time
      example: Scheduling has timed out due to insufficient resources
    - in: pod_status
      reasons: ApplicationRejected
      phrases: [is stopped, is draining, is marked for deletion]
      cause: CONTROL_PLANE
      summary: YuniKorn takes no applications there for now
      example: "partition [mycluster]default is stopped cannot add a new application fit"
    - in: pod_status
      reasons: ApplicationRejected
      cause: BAD_SPEC
      summary: YuniKorn rejected the pod's application
      example: "failed to place application fit: application rejected: no placement rule matched"

- component: Volcano, KAI and Koordinator
  source: volcano/pkg/scheduler/cache, KAI-Scheduler/pkg/scheduler/cache, and koordinator/pkg/koordlet
  signatures:
    - in: disruption
      reasons: [evictPodSuccess, Evict, Evicted]
      phrases: [Evict offline pod due to, EvictPodByNodeMemoryUsage, EvictPodByBECPUSatisfaction]
      cause: HOST_PRESSURE
      summary: The host's agent evicted the pod to relieve it
      example: "evict Pod:ml/fit, reason: EvictPodByNodeMemoryUsage"
    - in: disruption
      reasons: [Evict, evictPodSuccess]
      cause: PREEMPTED
      summary: A batch scheduler took the pod's place back
      example: Pod is evicted, because of shuffle

- component: Fargate
  source: The Events of EKS's fargate-scheduler, as its users report them
  signatures:
    - in: scheduling
      phrases: [Pod not supported on Fargate, Misconfigured Fargate Profile]
      # It is the profile that is broken then, and no change to the pod would help.
      unless: blocked for new launches
      cause: BAD_SPEC
      summary: Fargate cannot run the pod as it is specified
      example: "Pod not supported on Fargate: invalid SecurityContext fields: Privileged"

- component: kube-scheduler
  source: kubernetes/pkg/scheduler/framework, in preemption and plugins/volumebinding
  signatures:
    - in: [scheduling, engine_message]
      pattern: 'persistentvolumeclaim "[^"]*" not found|could not find v1.persistentvolumeclaim '
      cause: BAD_SPEC
      summary: The pod names a claim that does not exist
      example: '0/3 nodes are available: persistentvolumeclaim "scrach" not found.'
    - in: disruption
      reasons: [PreemptionByScheduler, PreemptionByKubeScheduler, Preempted]
      cause: PREEMPTED
      summary: The scheduler preempted the pod
      example: "default-scheduler: preempting to accommodate a higher priority pod"

- component: Drains, autoscalers and the descheduler
  source: kubernetes/pkg/registry/core/pod/storage, the autoscalers, and descheduler/pkg/descheduler/evictions
  signatures:
    - in: disruption
      reasons: EvictionByEvictionAPI
      cause: DRAINED
      summary: The pod was evicted by a drain or a scale-down
      example: "Eviction API: evicting"
    - in: disruption
      reasons: ScaleDown
      cause: DRAINED
      summary: The autoscaler removed the pod's host
      example: deleting pod for node scale down
    - in: disruption
      reasons: [Descheduled, Disrupted, EvictedByVPA, PodEviction]
      cause: DRAINED
      summary: A controller evicted the pod
      example: Pod evicted from node "worker-1"
    # The descheduler's reason is its strategy's name.
    - in: disruption
      phrases: by sigs.k8s.io/descheduler
      unless: " failed"
      cause: DRAINED
      summary: The descheduler evicted the pod
      example: pod eviction from worker-1 node by sigs.k8s.io/descheduler
    # Karpenter uses the kubelet's word.
    - in: pod_status
      reasons: Evicted
      pattern: ^evicted pod
      cause: DRAINED
      summary: The pod was evicted from its host
      example: "Evicted pod: Underutilized"

- component: kube-controller-manager
  source: kubernetes/pkg/controller, in tainteviction, devicetainteviction, podgc and nodelifecycle
  signatures:
    - in: disruption
      reasons: DeletionByDeviceTaintManager
      cause: DRAINED
      summary: A taint on the pod's device evicted it
      example: "Device Taint manager: deleting due to NoExecute taint"
    - in: disruption
      reasons: [DeletionByTaintManager, TaintManagerEviction]
      cause: HOST_LOST
      summary: The pod was evicted from a dead host
      example: "Taint manager: deleting due to NoExecute taint"
    - in: disruption
      reasons: DeletionByPodGC
      cause: HOST_LOST
      summary: The pod's host was removed
      example: "PodGC: node no longer exists"
    - in: disruption
      reasons: [NodeNotReady, NodeControllerEviction, RemovingNode, DeletingNode]
      cause: HOST_LOST
      summary: The host stopped answering
      example: Node is not ready
    - in: pod_status
      reasons: NodeLost
      cause: HOST_LOST
      summary: The host stopped answering
      example: Node worker-1 which was running pod fit is unresponsive

- component: The kubelet's reasons
  source: kubernetes/pkg/kubelet, in lifecycle, eviction, nodeshutdown and preemption
  signatures:
    - in: pod_status
      reasons: [Shutdown, NodeShutdown, Terminated]
      cause: HOST_SHUTDOWN
      summary: The host shut down
      example: Pod was rejected as the node is shutting down.
    - in: pod_status
      reasons: Preempting
      cause: PREEMPTED
      summary: The kubelet made room for a critical pod
      example: Preempted in order to admit critical pod
    - in: pod_status
      reasons: DeadlineExceeded
      cause: DEADLINE_EXCEEDED
      summary: The pod ran past its deadline
      example: Pod was active on the node longer than the specified deadline
    - in: pod_status
      reasons: SysctlForbidden
      cause: BAD_SPEC
      summary: The pod asks for a sysctl that is not allowed
      example: 'Pod was rejected: forbidden sysctl: "net.core.somaxconn" not allowlisted'
    - in: pod_status
      reasons:
        - OutOf*
        - NodeAffinity
        - NodeName
        - NodePorts
        - TaintToleration
        - UnexpectedAdmissionError
        - UnexpectedPredicateFailureType
        - UnknownReason
        - InvalidNodeInfo
        - TopologyAffinityError
        - SMTAlignmentError
        - AppArmor
        - PodOSSelectorNodeLabelDoesNotMatch
        - PodOSNotSupported
        - InitContainerRestartPolicyForbidden
        - SupplementalGroupsPolicyNotSupported
        - PodLevelResourcesNotSupported
        - PodFeatureUnsupported
        - VolumeAttachmentLimitExceeded
        - NetworkNotReady
        # The predicates' names before the scheduling framework.
        - MatchNodeSelector
        - PodFitsHostPorts
        - PodFitsResources
        - PodToleratesNodeTaints
        - HostName
        - HostPortConflict
        - NodeSelectorMismatching
      cause: HOST_REJECTED
      summary: The kubelet refused the pod ({reason})
      example: "Pod was rejected: Node didn't have enough resource: cpu"

# For engines that keep only the message, for `Evicted`, and for reasons that later kubelets may add.
- component: The kubelet's messages
  source: As for its reasons
  signatures:
    - in: pod_status
      phrases: [ephemeral local storage usage exceeds, exceeded its local ephemeral storage limit, Usage of EmptyDir volume]
      cause: STORAGE_LIMIT
      summary: The pod wrote more than its own storage limit
      example: Usage of EmptyDir volume "scratch" exceeds the limit "1Gi".
    - in: pod_status
      phrases: [imminent node shutdown, node is shutting]
      cause: HOST_SHUTDOWN
      summary: The host shut down
      example: Pod was terminated in response to imminent node shutdown.
    - in: pod_status
      phrases: forbidden sysctl
      cause: BAD_SPEC
      summary: The pod asks for a sysctl that is not allowed
      example: 'Pod forbidden sysctl: "kernel.msgmax" not whitelisted'
    - in: pod_status
      phrases:
        - "Pod was rejected"
        - "Pod Predicate "
        - node had condition
        - Node didn't have enough resource
        - Allocate failed due to
        - cannot be allocated with Topology
        - Cannot enforce AppArmor
      cause: HOST_REJECTED
      summary: The kubelet refused the pod
      example: "The node had condition: [DiskPressure]."
    - in: pod_status
      phrases: node was low on
      cause: HOST_PRESSURE
      summary: The kubelet evicted the pod to relieve its host
      example: "The node was low on resource: memory."
    - in: pod_status
      phrases: Preempted in order to admit
      cause: PREEMPTED
      summary: The kubelet made room for a critical pod
      example: Preempted in order to admit critical pod
    - in: pod_status
      phrases: [longer than the specified deadline, active longer than specified deadline]
      cause: DEADLINE_EXCEEDED
      summary: The pod ran past its deadline
      example: Job was active longer than specified deadline
    - in: pod_status
      phrases: which was running pod
      cause: HOST_LOST
      summary: The host stopped answering
      example: Node worker-1 which was running pod fit is unresponsive
    - in: pod_status
      reasons: Evicted
      guess: true
      cause: HOST_PRESSURE
      summary: The kubelet evicted the pod
      example: ""

- component: Registries and the runtimes' pulls
  source: containerd/core (remotes/docker, images, unpack), containers/image, and the distribution specification
  signatures:
    # These come wrapped in the words of an outage, such as "failed to extract layer".
    - in: image_pull
      phrases:
        - no longer supported
        - schema 1
        - schema1
        - manifest.v1
        - no match for platform
        - no matching manifest
        - no image found in
        - cannot be used on this platform
        - unsupported media type
        - unexpected media type
        - unknown media type
        - unsupported image-specific operation
        - mismatched image rootfs
        - number of layers and diffIDs don't match
        - invalid rootfs in image configuration
        - max depth exceeded
        - failed to Lchown
        - insufficient UIDs or GIDs
        - cannot be mapped to a host ID
      cause: IMAGE_PULL
      summary: "{who} has an image that the runtime cannot use"
      example: "failed to extract layer sha256:9f: failed to Lchown \"/opt/a\" for UID 1516583083, GID 0: invalid argument"
    - in: image_pull
      phrases: [invalid reference format, must be lowercase]
      proof: distribution/reference/reference.go, ErrReferenceInvalidFormat and ErrNameContainsUppercase
      cause: IMAGE_PULL
      summary: "{who} has an invalid image name"
      example: "failed to parse image reference: invalid reference format"
    - in: image_pull
      phrases:
        - short name mode is enforcing
        - short-name resolution enforced
        - did not resolve to an alias
      cause: IMAGE_PULL
      summary: "{who} has an image name that the runtime refuses"
      example: short-name "fit:7" did not resolve to an alias and no unqualified-search registries are defined
    - in: image_pull
      phrases:
        - Source image rejected
        - signature was required
        - rejected by policy
        - is blocked in
        - Precondition Failed
        - due to configured policy
        - is not signed
        - blocking policy
      cause: IMAGE_PULL
      summary: "{who} has an image that a policy forbids"
      example: "Source image rejected: A signature was required, but no signature exists"
    - in: image_pull
      phrases:
        - no space left on device
        - input/output error
        - read-only file system
        - failed to extract layer
        - failed to register layer
        - failed commit on ref
        - "content digest sha256:"
        - parent snapshot
        - extraction snapshot
        - lease does not exist
      cause: IMAGE_PULL
      fault: SYSTEM
      summary: "{who} could not store its image on the host"
      example: "failed to pull and unpack image: content digest sha256:9f: not found"
    - in: image_pull
      pattern: '(: |status |code )(5\d\d|429)\b|(^|: | )eof(:|$)'
      cause: IMAGE_PULL
      fault: SYSTEM
      summary: "{who} could not pull its image"
      example: "unexpected status from HEAD request to https://example.com/v2/fit/manifests/7: 520 Origin Error"
    - in: image_pull
      phrases:
        - too many requests
        - toomanyrequests
        - rate limit
        - rate exceeded
        - qps exceeded
        - internal server error
        - bad gateway
        - service unavailable
        - gateway time
        - i/o timeout
        - handshake timeout
        - timeout exceeded
        - timeout awaiting
        - timed out
        - deadline exceeded
        - context canceled
        - connection re
        - network is unreachable
        - no route to host
        - server misbehaving
        - temporary failure in name resolution
        - unexpected eof
        - "short read: expected"
        - "stream error: stream ID"
        # The manifest was found, so whatever then goes wrong is not the name.
        - "failed to copy: httpReadSeeker: failed open: failed to do request"
      cause: IMAGE_PULL
      fault: SYSTEM
      summary: "{who} could not pull its image"
      example: pull QPS exceeded
    - in: image_pull
      phrases:
        - not found
        - code = NotFound
        - manifest unknown
        - name unknown
        - does not exist
        - unauthorized
        - forbidden
        - denied
        - insufficient_scope
        - authentication required
        - authorization failed
        - no basic auth credentials
        - no such host
        - was deleted or has expired
      cause: IMAGE_PULL
      summary: "{who} could not pull its image"
      example: "failed to resolve reference \"example.com/fit:7\": example.com/fit:7: not found"

- component: The kubelet's containers
  source: kubernetes/pkg/kubelet, in images, kuberuntime and kubelet_pods.go
  signatures:
    - in: container_state
      reasons: [ErrImageNeverPull, SignatureValidationFailed]
      cause: IMAGE_PULL
      summary: "{who} may not use its image"
      example: Container image "fit:7" is not present with pull policy of Never
    - in: container_state
      reasons: InvalidImageName
      proof: kubernetes/pkg/kubelet/images/image_manager.go, when applyDefaultImageTag cannot parse the name
      cause: BAD_SPEC
      summary: "{who} has an invalid image name"
      example: Failed to apply default image tag "Fit:7"
    - in: container_state
      reasons: PostStartHookError
      cause: APP_ERROR
      summary: "{who} failed in its postStart hook"
      example: Exec lifecycle hook failed
    # The control plane publishes the first itself, soon after a namespace is made. Spark's submitter makes the others,
    # after the pod.
    - in: [setup_event, container_state]
      pattern: 'configmaps? "(kube-root-ca.crt|openshift-service-ca.crt|spark-(drv|exec)-[^"]*|[^"]*-driver-conf-map)" not found'
      cause: CONTROL_PLANE
      summary: A ConfigMap that is made for the pod is not there
      example: 'MountVolume.SetUp failed for volume "spark-conf-volume-exec" : configmap "spark-exec-7d20-conf-map" not found'
    - in: container_state
      reasons: CreateContainerConfigError
      pattern: '(secret|configmap)s? "[^"]*" not found|couldn''t find key|runasnonroot|non-root policy|missing value for'
      cause: BAD_SPEC
      summary: "{who} refers to something that is missing or not allowed"
      example: couldn't find key token in Secret ml/warehouse
    - in: container_state
      reasons: CreateContainerConfigError
      phrases: [failed to create subPath directory, container log directory, /var/log/pods, not registered, cannot find volume]
      cause: HOST_FAULT
      summary: "{who} could not be set up by its host"
      example: object "ml"/"settings" not registered
    # A pull that fails for no known reason is the system's: that retries a typo, but never abandons a sound step.
    - in: container_state
      reasons: [ErrImagePull, ImagePullBackOff, RegistryUnavailable]
      guess: true
      cause: IMAGE_PULL
      fault: SYSTEM
      summary: "{who} could not pull its image"
      example: Back-off pulling image "fit:7"
    - in: container_state
      reasons: ImageInspectError
      guess: true
      cause: HOST_FAULT
      summary: "{who} has an image that the host cannot read"
      example: Failed to inspect image "fit:7"
    - in: container_state
      reasons: CreateContainerConfigError
      guess: true
      cause: BAD_SPEC
      summary: "{who} refers to something that is missing or not allowed"
      example: invalid variable

- component: Container runtimes
  source: runc/libcontainer, crun, containerd/internal/cri, libnvidia-container, and hcsshim/internal/hcs
  signatures:
    - in: container_state
      reasons: &start [StartError, ContainerCannotRun, CreateContainerError, RunContainerError, PreStartHookError, PreCreateHookError]
      phrases: [oom-killed, memory limit too low]
      cause: OUT_OF_MEMORY
      summary: "{who} has too little memory to start"
      example: container init was OOM-killed (memory limit too low?)
    - in: container_state
      reasons: *start
      pattern: 'exec: "([^"]*)": (?:executable file not found in|stat [^:]*: no such file or directory|permission denied)'
      # The host's own programs are looked up in the same words.
      unless: [unable to retrieve OCI runtime error, error running hook, running prestart hook, failed to start shim, 'exec: "runc"', 'exec: "crun"', 'exec: "runsc"', 'exec: "nvidia-container']
      off_volumes: true
      proof: runc/libcontainer/standard_init_linux.go, which passes on the errors of Go's os/exec.LookPath
      cause: BAD_SPEC
      summary: "{who} has a command that its image lacks, or cannot execute"
      example: 'unable to start container process: exec: "fit": executable file not found in $PATH'
    - in: container_state
      reasons: *start
      pattern: 'executable file [`'']([^`'']*)[`''] not found(?: in \$path)?: no such file'
      off_volumes: true
      proof: crun/src/libcrun/container.c, after find_executable
      cause: BAD_SPEC
      summary: "{who} has a command that its image lacks"
      example: "container create failed: executable file `fit` not found in $PATH: No such file or directory"
    - in: container_state
      reasons: *start
      pattern: 'createprocess.*cannot find the file specified'
      off_volumes: true
      proof: hcsshim/internal/hcs/system.go, where CreateProcess passes on ERROR_FILE_NOT_FOUND
      cause: BAD_SPEC
      summary: "{who} has a command that its image lacks"
      example: "hcs::System::CreateProcess 9f: The system cannot find the file specified."
    # The entry point and the mounts are the user's own paths, which may hold any of the host's words below.
    - in: container_state
      reasons: *start
      pattern: 'exec: "|mounting.*(not a directory|read-only file system)'
      unless:
        - unable to retrieve OCI runtime error
        - error running hook
        - running prestart hook
        - input/output error
        - stale file handle
        - stale NFS file handle
        - transport endpoint is not connected
        - host is down
      cause: BAD_SPEC
      summary: "{who} cannot start as it is specified"
      example: 'exec: "/proc/run": is a directory'
    - in: container_state
      reasons: *start
      pattern: 'createprocess.*(cannot find the (file|path) specified|directory name is invalid|not a valid win32 application|user name or password is incorrect|not compatible with the version of windows)|container operating system does not match'
      cause: BAD_SPEC
      summary: "{who} cannot start on Windows as it is specified"
      example: "hcs::CreateComputeSystem fit: The container operating system does not match the host operating system."
    - in: container_state
      reasons: [StartError, ContainerCannotRun, CreateContainerError, RunContainerError, PreStartHookError, PreCreateHookError, CreateContainerConfigError]
      phrases:
        - nvidia-container
        - nvml
        - " hook"
        - CDI device
        - namespace path
        - /proc/
        - /sys/fs/cgroup
        - /dev/nvidia
        - no space left
        - input/output error
        - transport endpoint is not connected
        - stale file handle
        - stale NFS file handle
        - host is down
        - failed to sync
        - failed to prepare subPath
        - services have not yet been read
        - /var/lib/containerd
        - /var/lib/containers
        - /var/lib/docker
        - unable to retrieve OCI runtime error
        - resource temporarily unavailable
        - too many open files
        - failed to reserve container name
        - paging file is too small
        - Insufficient system resources
        - timed out
        - deadline exceeded
        - context canceled
        - connection re
      cause: HOST_FAULT
      summary: "{who} could not be started by its host"
      example: "nvidia-container-cli: initialization error: nvml error: driver not loaded"
    - in: container_state
      reasons: *start
      phrases:
        - executable file
        - open executable
        - exec format error
        - exec user process caused
        - no command specified
        - chdir to cwd
        - not a directory
        - is a directory
        - no matching entries in
        - no users found
        - unable to find user
        - unable to find group
        - argument list too long
        - invalid environment variable
        - nul byte
        - runAsNonRoot
        - non-root policy
        - minimum memory limit
        - duplicate mount point
        - invalid mount
      cause: BAD_SPEC
      summary: "{who} cannot start as it is specified"
      example: "failed to generate spec: no command specified"
    - in: container_state
      reasons: *start
      guess: true
      cause: HOST_FAULT
      summary: "{who} could not be started by its host"
      example: failed to create shim task
    # STATUS_NO_MEMORY and STATUS_COMMITMENT_LIMIT. Windows has no OOM killer.
    - in: container_exit
      exit_codes: [-1073741801, -1073741523]
      cause: OUT_OF_MEMORY
      summary: "{who} ran out of memory on Windows"
      example: ""

- component: Sandboxes and volumes
  source: kubernetes/pkg/volume and pkg/kubelet/volumemanager, mount.nfs, and the CSI drivers
  signatures:
    - in: setup_event
      reasons: &volumes [FailedMount, FailedAttachVolume, FailedMapVolume]
      pattern: '(secret|configmap|serviceaccount|persistentvolumeclaim|secretproviderclass|endpoint)s?(\.[a-z0-9.-]+)? "[^"]*" not found'
      cause: BAD_SPEC
      summary: The pod refers to something that does not exist
      example: 'MountVolume.SetUp failed for volume "keys" : secret "warehous" not found'
    - in: setup_event
      reasons: *volumes
      phrases:
        - references non-existent
        - hostPath type check failed
        - "reason given by server: No such file or directory"
        - incorrect mount option
        - "mount error(2)"
        - InvalidVolume.NotFound
        - bucket doesn't exist
        - NoSuchBucket
        - SecretNotFound
        - Failed to fetch secret from all regions
      cause: BAD_SPEC
      summary: The pod refers to something that does not exist
      example: "mount.nfs: mounting files:/exprot failed, reason given by server: No such file or directory"
    - in: setup_event
      reasons: [FailedCreatePodSandBox, FailedCreatePodContainer]
      phrases: ['no runtime for "', must be no more than, sethostname]
      cause: BAD_SPEC
      summary: The pod's sandbox cannot be made as it is specified
      example: no runtime for "gvisor" is configured
    - in: setup_event
      reasons: *volumes
      phrases:
        - timed out
        - DeadlineExceeded
        - Multi-Attach error
        - VolumeInUse
        - registered CSI drivers
        - does not contain driver
        - failed to sync
        - not registered
        - failed to fetch token
        - Failed to resolve server
        - transport endpoint is not connected
        - stale file handle
      cause: HOST_FAULT
      summary: The host could not set up the pod's volumes
      example: Multi-Attach error for volume "pvc-1"
    - in: setup_event
      reasons: &sandbox [FailedCreatePodSandBox, FailedCreatePodContainer, NetworkNotReady, FailedPodSandBoxStatus]
      phrases: [failed to setup network, failed to set up sandbox, network plugin, sandbox image, DeadlineExceeded, hcsshim, hnsCall, hcnCreate]
      cause: HOST_FAULT
      summary: The host could not set up the pod's sandbox
      example: "failed to setup network for sandbox \"9f\": add cmd: failed to assign an IP address to container"
    - in: setup_event
      reasons: *volumes
      guess: true
      cause: HOST_FAULT
      summary: The host could not set up the pod's volumes
      example: "mount failed: exit status 32"
    - in: setup_event
      reasons: *sandbox
      guess: true
      cause: HOST_FAULT
      summary: The host could not set up the pod's sandbox
      example: Failed to create pod sandbox
    - in: setup_event
      reasons: FailedPrepareDynamicResources
      guess: true
      cause: HOST_FAULT
      summary: The host could not set up the pod's devices
      example: Failed to prepare dynamic resources

# An application's own bugs look alike, and are left out: an illegal address, a device-side assert, an exhausted GPU, a
# kernel built for another card. So is what a peer's crash causes, such as a time-out or a failed InfiniBand completion.
- component: Accelerators, their drivers and their fabric
  source: The error lists of CUDA, NVML, ROCm and the Neuron runtime, NVIDIA's Xid catalog, and nccl/src/transport
  signatures:
    - in: application
      hardware: true
      phrases:
        - fallen off the bus
        - uncorrectable ECC error
        - double bit ECC error
        - ECC_UNCORRECTABLE
        - cudaErrorECCUncorrectable
        - GPU is lost
        - GPU_IS_LOST
        - GPU requires reset
        - CUDA_ERROR_CONTAINED
        - cudaErrorContained
        - Unable to determine the device handle for GPU
        - hipErrorECCNotCorrectable
        - HW Exception by GPU node
        - "amdgpu: GPU reset"
        - uncorrectable hardware error
      # A start-up check may print that it found none.
      unless: [No uncorrectable, " 0 uncorrectable", "errors: 0", "errors = 0", "errors=0", "count: 0", "count=0"]
      cause: HOST_FAULT
      summary: The host's GPU failed
      example: "RuntimeError: CUDA error: uncorrectable ECC error encountered"
    # For memory, bus, NVLink and firmware. 13, 31, 43 and 45 follow from the application's own bugs.
    - in: application
      hardware: true
      pattern: '\bxid( \(pci:[0-9a-f:.]*\))?( error)?[ :=]+(46|48|54|6[1-4]|74|79|92|94|95|110|119|120|136|140|14[2-9]|15[01568])\b|\bsxid\b.*\bfatal'
      unless: [non-fatal, "count: 0", "count=0"]
      cause: HOST_FAULT
      summary: The host's GPU failed
      example: "NVRM: Xid (PCI:0000:3b:00): 119, Timeout waiting for RPC from GSP"
    - in: application
      hardware: true
      phrases:
        - Driver/library version mismatch
        - LibRmVersionMismatch
        - "Failed to initialize NVML: Unknown Error"
        - unsupported display driver / cuda driver combination
        - SYSTEM_DRIVER_MISMATCH
        - cudaErrorSystemDriverMismatch
        - CUDA driver initialization failed
        - CUDA unknown error
        - "cuInit: CUDA_ERROR_UNKNOWN"
        - MPS server is not ready
        - MPS client failed to connect
      cause: HOST_FAULT
      summary: The host's GPU driver failed
      example: "Failed to initialize NVML: Driver/library version mismatch"
    # Without a request for one, these are the pod's own doing.
    - in: application
      hardware: true
      needs_accelerator: true
      phrases:
        - no CUDA-capable device is detected
        - CUDA_ERROR_NO_DEVICE
        - No CUDA GPUs are available
        - No HIP GPUs are available
        - Found no NVIDIA driver
        - couldn't communicate with the NVIDIA driver
        - Driver Not Loaded
        - busy or unavailable
        - Unable to open /dev/kfd
        - TPU initialization failed
        - Device acquire failed
      unless: already in use
      cause: HOST_FAULT
      summary: The accelerator that the pod was given is not there
      example: "RuntimeError: No CUDA GPUs are available"
    - in: application
      hardware: true
      phrases:
        - uncorrectable NVLink error
        - NVLINK_UNCORRECTABLE
        - Failed to bind NVLink SHARP
        - cudaErrorNvlinkUncorrectable
        - system not yet initialized
        - CUDA_ERROR_SYSTEM_NOT_READY
        - cudaErrorSystemNotReady
        - "async event : port error"
        - async fatal event
        - local catastrophic error
        - SLICE_FAILURE_CHIP_DRIVER_ERROR
        - ICI link
      cause: HOST_FAULT
      summary: The fabric between the host's accelerators failed
      example: "NCCL WARN NET/IB : mlx5_3:1 Got async event : port error"
    - in: application
      hardware: true
      phrases:
        - NRT_HW_ERROR
        - NRT_EXEC_HW_ERR_HBM_UE
        - NRT_EXEC_HW_ERR_NC_UE
        - NRT_EXEC_HW_ERR_DMA_ABORT
        - NRT_EXEC_HW_ERR_REPAIRABLE_HBM_UE
        - Uncorrectable HBM memory error
        - Uncorrectable memory error is detected
        - synDeviceReset
        - Device critical error
      cause: HOST_FAULT
      summary: The host's accelerator failed
      example: "nrt_execute: status=1202 NRT_EXEC_HW_ERR_NC_UE"

# Only what a program cannot bring about by itself. A name that does not exist, or a full volume, is the user's.
- component: What the cluster and the host give every program
  source: glibc's and musl's getaddrinfo and strerror, Go's net and fsnotify, Node's libuv, and inotify(7)
  signatures:
    - in: application
      last_words: true
      pattern: 'temporary failure (in name resolution|resolving)|\beai_again\b|\[errno -3\]|no servers could be reached|lookup \S+ on \S+:53: .*(server misbehaving|i/o timeout|connection refused|no route to host)'
      cause: CONTROL_PLANE
      summary: The cluster's DNS did not answer
      example: "socket.gaierror: [Errno -3] Temporary failure in name resolution"
    - in: application
      last_words: true
      # A socket can be "not connected" too, but has no path.
      pattern: 'stale (nfs )?file handle|\bestale\b|(^|[ ''"])/\S+: transport endpoint is not connected|transport endpoint is not connected: [''"]/'
      cause: HOST_FAULT
      summary: A mount of the host has died
      example: "OSError: [Errno 116] Stale file handle: '/work/part-1'"
    - in: application
      last_words: true
      pattern: '(inotify|fsnotify).*(too many open files|limit|no space left)|limit.* inotify (instances|watches)|limit for number of file watchers|too many open files in system'
      cause: HOST_FAULT
      summary: The host has run out of a kernel resource that its pods share
      example: "failed to create fsnotify watcher: too many open files"
    # Outside its volumes a container writes to its host's disk. A pod that passes its own limit there is evicted instead.
    - in: application
      last_words: true
      off_volumes: true
      pattern: '(/[^\s:''"]*)[''"]?: no space left on device|no space left on device(?:[:,] (?:\w+ )?[''"](/[^''"]*))?'
      unless: [/dev/, shm, shared memory, semaphore, semlock]
      cause: HOST_PRESSURE
      summary: The host's disk is full
      example: "write /tmp/part-1: no space left on device"

# For a gang's members. POD_DELETED marks one that was told to stop, and any other cause one that lost a peer.
- component: Collective libraries and their launchers
  source: pytorch/torch/csrc/distributed and torch/distributed/elastic, nccl, gloo, Open MPI, JAX and Horovod
  signatures:
    - in: victim
      phrases:
        - collective operation timeout
        - remote process exited
        - ncclRemoteError
        - Got completion from peer
        - Got completion with error
        - Connection reset by peer
        - Connection closed by peer
        - Connection closed by remote peer
        - NCCL communicator was aborted
        - watchdog got stuck
        - dump signal due to a collective timeout
        - RendezvousConnectionError
        - RendezvousTimeoutError
        - RendezvousClosedError
        - RendezvousStateError
        - client socket has timed out
        - Socket Timeout
        - DistStoreError
        - DistNetworkError
        - failed to recv, got 0 bytes
        - for recv operation to complete
        - for send operation to complete
        - connectFullMesh failed
        - lost communication with a remote daemon
        - lost communication with a daemon
        - JAX distributed service detected fatal errors
        - stopped sending heartbeats
        - Barrier timed out
        - Horovod has been shut down
      cause: UNKNOWN
      summary: "{who} lost its peers"
      example: "[Rank 8] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=48211, OpType=ALLREDUCE)"
    - in: victim
      phrases: [death signal, SignalException]
      cause: POD_DELETED
      summary: "{who} was told to stop"
      example: Received 15 death signal, shutting down workers

- component: Service meshes
  source: istio/tools/istio-iptables, linkerd2-proxy-init/validator, and Kuma's injector
  signatures:
    - in: container_exit
      containers: [istio-validation, linkerd-network-validator, kuma-validation]
      cause: HOST_FAULT
      summary: "{who} found the host's mesh network not ready"
      example: iptables validation failed; workload is not ready for Istio
    - in: container_exit
      containers: [istio-init, linkerd-init, kuma-init]
      unless: [you must be root, Permission denied]
      cause: HOST_FAULT
      summary: "{who} could not set up the mesh's network on the host"
      example: "iptables-restore: unable to initialize table 'nat'"

# A missing key, file or permission is left to be the user's plain exit.
- component: Argo's executor
  source: argo-workflows/cmd/argoexec, workflow/executor, workflow/artifacts and util/errors
  signatures:
    # The executor is each container's entry point, so it is not the runtime that misses the step's command.
    - in: container_exit
      exit_codes: [64]
      pattern: 'failed to find name in path: exec: "([^"]*)": (?:executable file not found in|stat [^:]*: no such file or directory|permission denied)'
      off_volumes: true
      proof: argo-workflows/cmd/argoexec/commands/emissary.go, which passes on the errors of Go's os/exec.LookPath
      cause: BAD_SPEC
      summary: "{who} has a command that its image lacks, or cannot execute"
      example: 'failed to find name in PATH: exec: "fit": executable file not found in $PATH'
    - in: container_exit
      exit_codes: [64]
      phrases: failed to find name in PATH
      cause: BAD_SPEC
      summary: "{who} has a command that cannot be run"
      example: 'failed to find name in PATH: exec: "/work": is a directory'
    # Its image is built for every platform, so one host's copy is damaged.
    - in: container_exit
      pattern: 'exec \S*/argoexec: (exec format error|input/output error|text file busy)'
      containers: [init, wait, supervisor]
      cause: HOST_FAULT
      summary: The host could not run Argo's executor
      example: "exec /usr/bin/argoexec: exec format error"
    - in: container_exit
      containers: &executor [init, wait, supervisor]
      beside: &helpers [wait, supervisor]
      phrases: exceeded its deadline
      cause: DEADLINE_EXCEEDED
      summary: Argo stopped the step at its deadline
      example: Step exceeded its deadline
    - in: container_exit
      containers: *executor
      beside: *helpers
      phrases:
        - connection refused
        - connection reset by peer
        - connection timed out
        - Connection closed by foreign host
        - broken pipe
        - i/o timeout
        - TLS handshake timeout
        - timeout awaiting
        - Client.Timeout
        - context deadline exceeded
        - "http2: "
        - when reading response body
        - unexpected EOF
        - '": EOF'
        - no route to host
        - network is unreachable
        - server misbehaving
        - temporary failure in name resolution
        - RequestTimeout
        - RequestTimeTooSkewed
        - RequestLimitExceeded
        - Throttl
        - SlowDown
        - reduce your request rate
        - InternalError
        - encountered an internal error
        - within the timeout period
        - ServiceUnavailable
        - Service Unavailable
        - Internal Server Error
        - Bad Gateway
        - Gateway Time
        - Too Many Requests
        - ServerBusy
        - ServiceBusy
        - OperationTimedOut
        - backendError
        - "googleapi: Error 5"
        - "googleapi: Error 429"
        - Server not initialized
        - "etcdserver: leader changed"
        - "etcdserver: request timed out"
        - the server is currently unable
        - the server was unable to return a response
        - rate limiter Wait
        - "status code: 50"
        - minimum free drive threshold
      cause: CONTROL_PLANE
      summary: Argo's executor could not reach its artifact store or the API server
      example: "failed to put file: Please reduce your request rate."
    - in: container_exit
      containers: [wait, supervisor]
      after_success: true
      exit_codes: [1, 2, 64]
      unless: [no such, not found, not exist, denied, forbidden, unauthorized, invalid, "not valid", too large, too long, exceeds, signature, credential, access key, configure, cannot, is a directory, not a directory]
      guess: true
      cause: CONTROL_PLANE
      summary: Argo's executor failed after the step had succeeded
      example: "failed to save outputs: timeout after 0s"

- component: Tekton's entrypoint
  source: tektoncd/pipeline/pkg/entrypoint
  signatures:
    - in: container_exit
      containers: step-*
      phrases: '"TimeoutExceeded"'
      cause: DEADLINE_EXCEEDED
      summary: "{who} ran past its timeout"
      example: '[{"key":"Reason","value":"TimeoutExceeded","type":3}]'
    - in: container_exit
      containers: step-*
      phrases: '"key":"StartedAt"'
      cause: APP_ERROR
      summary: "{who} exited with code {code}"
      example: '[{"key":"StartedAt","value":"2026-05-07T10:00:00.000Z","type":3}]'

# The client libraries differ in how they wrap the API server's words, which mostly come through.
- component: The API server's refusals
  source: kubernetes/plugin/pkg/admission, and apiserver/pkg/admission
  signatures:
    - in: engine_message
      phrases: [request is too large, entity too large, message larger than max]
      cause: BAD_SPEC
      summary: The pod is too large for the API server
      example: "etcdserver: request is too large"
    - in: engine_message
      phrases: [exceeded quota, status unknown for quota]
      cause: CONTROL_PLANE
      summary: The namespace's quota had no room for the pod
      example: 'pods "fit" is forbidden: exceeded quota: compute'
    - in: engine_message
      phrases: [failed calling webhook, failed calling admission webhook]
      cause: CONTROL_PLANE
      summary: An admission webhook did not answer
      example: 'Internal error occurred: failed calling webhook "inject.example.com"'
    # The control plane makes a new namespace's account a moment after it, and loads a new policy's parameters.
    - in: engine_message
      pattern: 'serviceaccount "default" not found|not yet synced|failed to configure (binding|policy)'
      cause: CONTROL_PLANE
      summary: The control plane was not yet ready for the pod
      example: 'pods "fit" is forbidden: error looking up service account ml/default: serviceaccount "default" not found'
    # A policy or a webhook may use the same words and reason, and may change its mind.
    - in: engine_message
      pattern: '\b(pod|job|job\.batch) "[^"]*" is invalid: '
      unless: [denied the request, denied request, is forbidden]
      proof: apimachinery/pkg/api/errors/errors.go, NewInvalid, which the API server's own validation calls
      cause: BAD_SPEC
      summary: The API server calls the pod invalid
      example: 'Pod "fit" is invalid: spec.containers[0].image: Required value'
    - in: engine_message
      phrases:
        - " is invalid"
        - denied the request
        - denied request
        - violates PodSecurity
        - "must specify "
        - "usage per "
        - cannot be handled as a
        - no PriorityClass with name
        - unable to validate against any
      cause: BAD_SPEC
      summary: The API server refused the pod
      example: 'admission webhook "check.example.com" denied the request: no owner label'
    - in: engine_message
      pattern: '(namespaces|runtimeclass) "[^"]*" not found'
      cause: BAD_SPEC
      summary: The pod refers to something that does not exist
      example: '(404) Reason: Not Found HTTP response body: {"message":"namespaces \"lm\" not found"}'

- component: Engines
  source: The controllers and operators of Argo, Flyte, Tekton, Airflow, Prefect, Dagster and Spark
  signatures:
    - in: pod_status
      reasons: [TaskRunTimeout, PipelineRunTimeout, TimeoutExceeded, TimeoutExpired, AirflowTaskTimeout, TimedOut]
      cause: DEADLINE_EXCEEDED
      summary: The step ran past its deadline
      example: TaskRun "build" failed to finish within "1h0m0s"
    - in: engine_message
      phrases: failed with exit code
      cause: APP_ERROR
      summary: The step failed
      example: failed with exit code 1
    - in: engine_message
      phrases: [node no longer exists, node not found, node is not ready, NodeNotReady, node was deleted, node lost, "Taint manager: deleting"]
      cause: HOST_LOST
      summary: The host went away
      example: "PodGC: node no longer exists"
    - in: engine_message
      phrases: [preempted by, preempting to accommodate, preempted to accommodate]
      cause: PREEMPTED
      summary: The scheduler preempted the pod
      example: Preempted by pod 9f on node worker-1
    - in: engine_message
      phrases: [Eviction API, node scale down, evicted pod]
      cause: DRAINED
      summary: The pod was evicted by a drain or a scale-down
      example: "Eviction API: evicting"
    - in: engine_message
      phrases:
        - pod deleted
        - pod was deleted
        - deleted externally
        - ResourceDeletedExternally
        - manually deleted
        - terminated in the background
        - deleted by a user or the framework
      cause: POD_DELETED
      summary: The pod was deleted before it finished
      example: pod deleted
    - in: engine_message
      pattern: 'pods "[^"]*" not found'
      cause: POD_DELETED
      summary: The pod is gone
      example: 'Failure executing: GET at: https://10.0.0.1/api/v1/namespaces/ml/pods/fit. Message: pods "fit" not found.'
    - in: engine_message
      phrases: [nodes are available, unschedulable, PodPendingTimeout, too long to be scheduled]
      cause: UNSCHEDULABLE
      summary: No host could take the pod
      example: "0/3 nodes are available: 3 Insufficient cpu."
    - in: engine_message
      phrases:
        - exceeded its deadline
        - max duration limit
        - execution timeout
        - failed to finish within
        - exceeded the specified timeout limit
        - AirflowTaskTimeout
        - "Timeout, PID:"
        - run exceeded timeout of
        - Exceeded maximum runtime of
        - Timed out while waiting for job
      cause: DEADLINE_EXCEEDED
      summary: The step ran past its deadline
      example: Flow run exceeded timeout of 3600.0 second(s)

- component: The API server's outages
  source: apimachinery/pkg/api/errors, client-go, the Python clients with urllib3 and aiohttp, fabric8, and Node's client
  signatures:
    - in: engine_message
      phrases:
        - "etcdserver:"
        - rate limiter Wait
        - too many requests
        - the server is currently unable
        - the server was unable to return a response
        - apiserver is shutting down
        - request did not complete within
        - operation cannot be fulfilled
        - the object has been modified
        - internal error occurred
        - resource quota evaluat
        - an error on the server
        - could not be completed at this time
        - no API token found
        - not yet ready to handle request
        - connection refused
        - connection reset
        - connection timed out
        - i/o timeout
        - TLS handshake timeout
        - "http2: "
        - no route to host
        - context deadline exceeded
        - unexpected EOF
        - '": EOF'
        - dial tcp
        - Client.Timeout
        - Max retries exceeded
        - Read timed out
        - Connection broken
        - Connection aborted
        - RemoteDisconnected
        - Cannot connect to host
        - ServerDisconnectedError
        - SocketTimeoutException
        - ConnectException
        - ECONNREFUSED
        - ECONNRESET
        - ETIMEDOUT
        - EAI_AGAIN
        - socket hang up
        - too old resource version
      cause: CONTROL_PLANE
      summary: The control plane did not do what the engine asked
      example: "HTTPSConnectionPool(host='10.0.0.1', port=443): Max retries exceeded with url: /api/v1/namespaces/ml/pods"
    - in: engine_message
      pattern: '\((5\d\d|429|409|401)\)\s*reason:|\b(status|http-)?code"?[:=] ?(5\d\d|429|409|401)\b'
      cause: CONTROL_PLANE
      summary: The control plane did not do what the engine asked
      example: "(504)\nReason: Gateway Timeout"
    - in: engine_message
      pattern: 'is forbidden|\((400|403|413|422)\)\s*reason:|\b(status|http-)?code"?[:=] ?(400|403|413|422)\b'
      cause: BAD_SPEC
      summary: The API server refused the pod
      example: 'pods is forbidden: User "system:serviceaccount:ml:default" cannot create resource "pods"'
    - in: engine_message
      reasons: [Invalid, BadRequest, Forbidden, RequestEntityTooLarge]
      cause: BAD_SPEC
      summary: The API server refused the pod
      example: ""
    - in: engine_message
      reasons: [InternalError, ServerTimeout, Timeout, TooManyRequests, ServiceUnavailable, Conflict, Unauthorized]
      cause: CONTROL_PLANE
      summary: The control plane did not do what the engine asked
      example: ""
    - in: engine_message
      reasons: [Unschedulable, FailedScheduling]
      cause: UNSCHEDULABLE
      summary: No host could take the pod
      example: ""
    - in: engine_message
      reasons: [NotFound, ResourceDeletedExternally]
      cause: POD_DELETED
      summary: The pod was deleted before it finished
      example: ""
