// Package flyte is a Flyte v1 plugin that runs tasks as the stock pod plugin does, and asks retryd where each pod goes
// and what follows a failure. Importing it registers it.
package flyte

import (
	"context"
	"time"

	idl "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/pod"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/backoff"
	manager "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/k8s"
	"github.com/flyteorg/flyte/flytepropeller/pkg/utils"
	corev1 "k8s.io/api/core/v1"

	"retryd"
	retrydv1 "retryd/v1"
)

// ID is the plugin's name in propeller's configuration.
const ID = "retryd"

// A propeller worker waits for each call, and its other workflows with it.
const callTimeout = 3 * time.Second

func init() {
	pluginmachinery.PluginRegistry().RegisterCorePlugin(core.PluginEntry{
		ID:                  ID,
		RegisteredTaskTypes: []core.TaskType{"container", "python-task", "raw-container", "sidecar"},
		LoadPlugin:          load,
	})
}

// plugin wraps Flyte's manager of pods, not only its pod plugin, which never hears of a pod that has vanished. It keeps
// no state of its own: a map task would drop it, and a running task can change plugins.
type plugin struct {
	core.Plugin
	retryd retryd.Decider
}

func load(ctx context.Context, setup core.SetupContext) (core.Plugin, error) {
	settings, err := retryd.ConfigFromEnv()
	if err != nil {
		return nil, err
	}
	settings.Timeout = callTimeout
	client, err := retryd.New(settings)
	if err != nil {
		return nil, err
	}
	kube, _, err := utils.GetKubeConfig(ctx, config.GetConfig())
	if err != nil {
		return nil, err
	}
	decider := &breaker{next: client}
	entry := k8s.PluginEntry{ID: ID, ResourceToWatch: &corev1.Pod{}, Plugin: pods{pod.DefaultPodPlugin, decider}}
	stock, err := manager.NewPluginManagerWithBackOff(
		ctx, setup, entry, backoff.NewController(ctx), manager.NewResourceMonitorIndex(), kube)
	if err != nil {
		return nil, err
	}
	return plugin{stock, decider}, nil
}

func (p plugin) Handle(ctx context.Context, task core.TaskExecutionContext) (core.Transition, error) {
	ctx, seen := withSighting(ctx)
	stock, err := p.Plugin.Handle(ctx, task)
	node, isNode := task.(nodeContext)
	if err != nil || !isNode {
		return stock, err
	}
	step, isIgnored := stepOf(ctx, task)
	if isIgnored {
		return stock, nil
	}
	reading, isNews := read(ctx, task, stock.Info(), seen.pod)
	if reading.hasVanished {
		reading.pod = rebuilt(ctx, task, step)
	}
	if !isNews || reading.pod == nil || optsOut(reading.pod) {
		return stock, nil
	}
	budgets := budgetsOf(node, config.GetConfig().NodeConfig)
	if reading.isPending() && !budgets.system.hasRoom() {
		// Replacing the pod would cost the user a retry, and it may yet be scheduled.
		return stock, nil
	}

	step.Policy = budgets.policy(reading)
	decision := p.decide(ctx, step, node, reading, budgets)
	if decision.Err != nil || reading.hasSucceeded || decision.Verdict == retryd.Wait || decision.Verdict == retryd.Succeeded {
		return stock, nil
	}
	ruling := rule(reading, decision.ShouldRetryResponse, step.Policy, budgets)
	if ruling.isRetry && mayWait(node, decision.Delay()) {
		return core.DoTransition(core.PhaseInfoRunning(phaseVersion(node), stock.Info().Info())), nil
	}
	return core.DoTransition(ruling.phase(stock.Info())), nil
}

func (p plugin) decide(ctx context.Context, step retryd.Step, node nodeContext, reading reading, budgets budgets) retryd.Decision {
	attempt := retryd.Attempt{
		Number:        int32(node.NodeStatus().GetAttempts()),
		Pod:           reading.pod,
		PodIsGone:     reading.hasVanished,
		Outcome:       &retrydv1.Outcome{WorkBegan: reading.hasVanished || wasRunning(node)},
		PriorFailures: budgets.failures,
	}
	if reading.isTasksOwnWord {
		// With an exit code the message is read as the application's, which proves nothing about the cluster.
		attempt.Outcome.ExitCode, attempt.Outcome.Message = new(int32), reading.failure.GetMessage()
	} else {
		decision := p.retryd.Decide(ctx, step, attempt)
		seesNoFailure := decision.Verdict == retryd.Wait || decision.Verdict == retryd.Succeeded
		if decision.Err != nil || reading.failure == nil || !seesNoFailure {
			return decision
		}
	}
	// Flyte ends the attempt on what the pod does not show, or on a shorter grace period than retryd's.
	attempt.Outcome.Fault, attempt.Outcome.Permanent = retrydv1.Fault_FAULT_USER, reading.isPermanent
	if reading.failure.GetKind() == idl.ExecutionError_SYSTEM {
		attempt.Outcome.Fault = retrydv1.Fault_FAULT_SYSTEM
	}
	return p.retryd.Decide(ctx, step, attempt)
}
