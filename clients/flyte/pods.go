package flyte

import (
	"context"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/utils"
	stock "github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/pod"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"retryd"
)

// pods is the stock pod plugin, with each pod placed by retryd.
type pods struct {
	k8s.Plugin
	retryd retryd.Decider
}

func (p pods) BuildResource(ctx context.Context, task core.TaskExecutionContext) (client.Object, error) {
	object, err := p.Plugin.BuildResource(ctx, task)
	pod, isPod := object.(*corev1.Pod)
	if err != nil || !isPod {
		return object, err
	}
	step, isIgnored := stepOf(ctx, task)
	if isIgnored || optsOut(pod) {
		return pod, nil
	}
	complete(ctx, task, step, pod)
	p.retryd.Place(ctx, step, pod)
	return pod, nil
}

// complete adds what Flyte adds only on creation, since the server reads the policy and the workload from that.
func complete(ctx context.Context, task core.TaskExecutionContext, step retryd.Step, pod *corev1.Pod) {
	added, metadata := metadataOf(ctx, task, pod), task.TaskExecutionMetadata()
	pod.Name = metadata.GetTaskExecutionID().GetGeneratedName()
	pod.OwnerReferences = []metav1.OwnerReference{metadata.GetOwnerReference()}
	pod.Namespace, pod.Labels = step.Namespace, added.Labels
	pod.Annotations = utils.UnionMaps(marksFor(task, step), added.Annotations)
}

// rebuilt stands in for a pod that has vanished, whose marks may forbid a retry. It is nil if it cannot be built.
func rebuilt(ctx context.Context, task core.TaskExecutionContext, step retryd.Step) *corev1.Pod {
	object, err := stock.DefaultPodPlugin.BuildResource(ctx, task)
	pod, isPod := object.(*corev1.Pod)
	if err != nil || !isPod {
		return nil
	}
	complete(ctx, task, step, pod)
	return pod
}

// sighting is the very version of a pod that Flyte judged. A second read could return a later one.
type sighting struct {
	pod *corev1.Pod
}

type sightingKey struct{}

func withSighting(ctx context.Context) (context.Context, *sighting) {
	seen := &sighting{}
	return context.WithValue(ctx, sightingKey{}, seen), seen
}

func (p pods) GetTaskPhase(ctx context.Context, task k8s.PluginContext, object client.Object) (core.PhaseInfo, error) {
	if seen, isWanted := ctx.Value(sightingKey{}).(*sighting); isWanted {
		seen.pod, _ = object.(*corev1.Pod)
	}
	return p.Plugin.GetTaskPhase(ctx, task, object)
}
