package flyte

import (
	"time"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	retrydv1 "retryd/v1"
)

// nodeContext is the part of propeller's context that holds its own counts and time-outs.
type nodeContext interface {
	Node() v1alpha1.ExecutableNode
	NodeStatus() v1alpha1.ExecutableNodeStatus
}

func budgetsOf(node nodeContext, settings config.NodeConfig) budgets {
	attempts := settings.DefaultMaxAttempts
	if retry := node.Node().GetRetryStrategy(); retry != nil && retry.MinAttempts != nil && *retry.MinAttempts != 1 {
		attempts = int32(*retry.MinAttempts)
	}
	all, system := int32(node.NodeStatus().GetAttempts()), int32(node.NodeStatus().GetSystemFailures())
	failures := &retrydv1.FailureCounts{User: max(all-system, 0), System: system}
	retries := max(attempts-1, 0)
	if settings.IgnoreRetryCause {
		return budgets{user: budget{all, retries}, system: budget{all, retries}, failures: failures}
	}
	return budgets{
		user:     budget{failures.User, retries},
		system:   budget{system, int32(settings.MaxNodeRetriesOnSystemFailures)},
		failures: failures,
	}
}

// mayWait says whether to hold a failed attempt as running for the back-off. Its time-outs keep running meanwhile, and
// one that expired would turn a free retry into the user's, or end the task.
func mayWait(node nodeContext, delay time.Duration) bool {
	const margin = 30 * time.Second
	defaults := config.GetConfig().NodeConfig.DefaultDeadlines
	expires := func(since *metav1.Time, own *time.Duration, timeout time.Duration) bool {
		if own != nil && *own > 0 {
			timeout = *own
		}
		return timeout > 0 && !since.IsZero() && time.Until(since.Add(timeout)) < delay+margin
	}
	spec, status := node.Node(), node.NodeStatus()
	return delay > 0 &&
		!expires(status.GetQueuedAt(), spec.GetActiveDeadline(), defaults.DefaultNodeActiveDeadline.Duration) &&
		!expires(status.GetLastAttemptStartedAt(), spec.GetExecutionDeadline(), defaults.DefaultNodeExecutionDeadline.Duration)
}

func wasRunning(node nodeContext) bool {
	task := node.NodeStatus().GetTaskNodeStatus()
	return task != nil && core.Phase(task.GetPhase()) == core.PhaseRunning
}

func phaseVersion(node nodeContext) uint32 {
	if !wasRunning(node) {
		return core.DefaultPhaseVersion
	}
	return node.NodeStatus().GetTaskNodeStatus().GetPhaseVersion()
}
