package flyte

import (
	"context"

	idl "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/ioutils"
	corev1 "k8s.io/api/core/v1"
)

// reading is what stock Flyte makes of an attempt.
type reading struct {
	pod          *corev1.Pod
	hasVanished  bool
	hasSucceeded bool
	failure      *idl.ExecutionError
	isPermanent  bool
	// isTasksOwnWord says that the failure is from the task's error.pb.
	isTasksOwnWord bool
}

func (r reading) isPending() bool {
	return !r.hasSucceeded && r.failure == nil
}

func (r reading) isSystemRetry() bool {
	return r.failure.GetKind() == idl.ExecutionError_SYSTEM && !r.isPermanent
}

// read also says whether there is anything to ask retryd.
func read(ctx context.Context, task core.TaskExecutionContext, stock core.PhaseInfo, pod *corev1.Pod) (reading, bool) {
	read := reading{
		pod:          pod,
		hasSucceeded: stock.Phase().IsSuccess(),
		failure:      stock.Err(),
		isPermanent:  stock.Phase() == core.PhasePermanentFailure,
	}
	switch {
	case pod == nil:
		// Any other failure without a pod is a refusal to create it.
		read.hasVanished = stock.Err().GetCode() == "ResourceDeletedExternally"
		return read, read.hasVanished
	case read.isPending():
		// A retry may be stranded by the hosts that retryd kept it off.
		isRetry := task.TaskExecutionMetadata().GetTaskExecutionID().GetID().RetryAttempt > 0
		return read, isRetry && hasCondition(pod, corev1.PodScheduled, corev1.ConditionFalse)
	case !read.hasSucceeded && wasDisrupted(pod):
		// What a task writes while it is being killed is not about the task.
		return read, true
	}
	own, err := errorFile(ctx, task)
	if err != nil {
		return read, false
	}
	// Flyte reads the file only after exit 0. After any other, a recoverable error changes nothing.
	if own != nil && (read.hasSucceeded || !own.IsRecoverable) {
		return reading{pod: pod, failure: own.ExecutionError, isPermanent: !own.IsRecoverable, isTasksOwnWord: true}, true
	}
	return read, true
}

func errorFile(ctx context.Context, task core.TaskExecutionContext) (*io.ExecutionError, error) {
	outputs := ioutils.NewRemoteFileOutputReader(ctx, task.DataStore(), task.OutputWriter(), 0)
	if exists, err := outputs.IsError(ctx); err != nil || !exists {
		return nil, err
	}
	own, err := outputs.ReadError(ctx)
	return &own, err
}

func wasDisrupted(pod *corev1.Pod) bool {
	return pod.Status.Reason != "" || pod.DeletionTimestamp != nil || hasCondition(pod, corev1.DisruptionTarget, corev1.ConditionTrue)
}

func hasCondition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition.Status == status
		}
	}
	return false
}
