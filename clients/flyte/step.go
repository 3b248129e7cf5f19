package flyte

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/utils"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"retryd"
)

// stepOf gives the key that retryd's watcher reads from the task's pods, so that the two record one attempt.
func stepOf(ctx context.Context, task core.TaskExecutionContext) (step retryd.Step, isIgnored bool) {
	metadata := task.TaskExecutionMetadata()
	id := metadata.GetTaskExecutionID()
	added := metadataOf(ctx, task, &corev1.Pod{})
	return retryd.Step{
		Namespace: metadata.GetNamespace(),
		Workflow:  cmp.Or(mark(added, "retryd/workflow"), string(metadata.GetOwnerReference().UID)),
		Node:      cmp.Or(mark(added, "retryd/node"), nameWithoutAttempt(id), id.GetUniqueNodeID()),
	}, optsOut(added)
}

// It is empty where Flyte hashes or rewrites the name.
func nameWithoutAttempt(id core.TaskExecutionID) string {
	name := id.GetGeneratedName()
	node, isPlain := strings.CutSuffix(name, "-"+attemptOf(id))
	if !isPlain || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return ""
	}
	return node
}

func attemptOf(id core.TaskExecutionID) string {
	return strconv.Itoa(int(id.GetID().RetryAttempt))
}

// marksFor gives the annotations that tell the watcher what the pod's name does not.
func marksFor(task core.TaskExecutionContext, step retryd.Step) map[string]string {
	id := task.TaskExecutionMetadata().GetTaskExecutionID()
	if step.Node == nameWithoutAttempt(id) {
		return nil
	}
	return map[string]string{
		"retryd/workflow": step.Workflow,
		"retryd/node":     step.Node,
		"retryd/attempt":  attemptOf(id),
		"retryd/workload": id.GetID().TaskId.GetName(),
	}
}

// metadataOf gives the labels and annotations that Flyte will create the pod with.
func metadataOf(ctx context.Context, task core.TaskExecutionContext, pod *corev1.Pod) *metav1.ObjectMeta {
	// Flyte reads the template itself, and fails the round if it cannot.
	template, _ := task.TaskReader().Read(ctx)
	defaults, own, execution := config.GetK8sPluginConfig(), template.GetMetadata().GetMetadata(), task.TaskExecutionMetadata()
	return &metav1.ObjectMeta{
		Labels:      utils.UnionMaps(defaults.DefaultLabels, pod.Labels, own.GetLabels(), execution.GetLabels()),
		Annotations: utils.UnionMaps(defaults.DefaultAnnotations, pod.Annotations, own.GetAnnotations(), execution.GetAnnotations()),
	}
}

func mark(object metav1.Object, key string) string {
	return cmp.Or(object.GetAnnotations()[key], object.GetLabels()[key])
}

func optsOut(object metav1.Object) bool {
	value := mark(object, "retryd/ignore")
	return value != "" && !strings.EqualFold(value, "false")
}
