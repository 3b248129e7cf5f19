package retryd

import (
	"encoding/json"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"

	"retryd/internal/trim"
	retrydv1 "retryd/v1"
)

// Step is one step of one workflow, the same for all its attempts.
type Step struct {
	Namespace string
	// Workflow is the workflow's UID, not a name that recurs.
	Workflow string
	// Node is the step's full path, without attempt numbers.
	Node string
	// Run changes with each re-run by hand, which gets new budgets.
	Run int64
	// Workload is the kind of step. By default it is derived from the pod.
	Workload string
	// Policy is nil for the one that the server selects.
	Policy *retrydv1.Policy
	// GangSize is how many pods must find hosts together, if the step is a gang.
	GangSize int32
}

// Member is one pod of a gang's attempt. Only Pod is needed.
type Member struct {
	Pod    *corev1.Pod
	Host   *corev1.Node
	Events []corev1.Event
}

// Attempt is all that is known of one attempt. It needs Pod, Members or Outcome.
type Attempt struct {
	// Number counts from 0.
	Number int32
	Pod    *corev1.Pod
	// PodIsGone says that the pod no longer exists, and Pod is how it was last seen.
	PodIsGone bool
	// Host is the Node that it ran on, which tells a dead host from a drained one.
	Host *corev1.Node
	// Events are the pod's, which explain a pod that never started.
	Events []corev1.Event
	// Members are all pods of a gang's attempt, in place of the four fields above.
	Members       []Member
	Outcome       *retrydv1.Outcome
	PriorFailures *retrydv1.FailureCounts
}

func (a Attempt) pods() []*corev1.Pod {
	pods := []*corev1.Pod{a.Pod}
	for _, member := range a.Members {
		pods = append(pods, member.Pod)
	}
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod == nil })
}

// A gang has failed if any member has, and succeeded if all have.
func (a Attempt) phase() (phase corev1.PodPhase) {
	for i, pod := range a.pods() {
		if i == 0 || phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			phase = pod.Status.Phase
		}
	}
	return phase
}

// A pod that had ended before it went is judged by how it ended.
func (a Attempt) outcome() *retrydv1.Outcome {
	hasEnded := a.phase() == corev1.PodSucceeded || a.phase() == corev1.PodFailed
	if !a.PodIsGone || hasEnded || a.Outcome.GetMessage() != "" {
		return a.Outcome
	}
	outcome := &retrydv1.Outcome{Message: "pod deleted"}
	proto.Merge(outcome, a.Outcome)
	return outcome
}

func verdictRequest(cluster string, step Step, attempt Attempt) (*retrydv1.ShouldRetryRequest, error) {
	lone, err := Member{attempt.Pod, attempt.Host, attempt.Events}.message()
	if err != nil {
		return nil, err
	}
	request := &retrydv1.ShouldRetryRequest{
		Cluster:       cluster,
		Namespace:     step.Namespace,
		Workflow:      step.Workflow,
		Node:          step.Node,
		Run:           step.Run,
		Workload:      step.Workload,
		Policy:        step.Policy,
		Attempt:       &attempt.Number,
		PriorFailures: attempt.PriorFailures,
		Outcome:       attempt.outcome(),
		Pod:           lone.Pod,
		Host:          lone.Host,
		Events:        lone.Events,
	}
	for _, member := range attempt.Members {
		message, err := member.message()
		if err != nil {
			return nil, err
		}
		request.Members = append(request.Members, message)
	}
	return request, nil
}

func (m Member) message() (*retrydv1.Member, error) {
	pod, podErr := asText(trim.Pod, m.Pod)
	host, hostErr := asText(trim.Host, m.Host)
	message := &retrydv1.Member{Pod: pod, Host: host}
	for i := range m.Events {
		event, err := asText(trim.Event, &m.Events[i])
		if err != nil {
			return nil, err
		}
		message.Events = append(message.Events, event)
	}
	return message, errors.Join(podErr, hostErr)
}

func placementRequest(cluster string, step Step, pod string) *retrydv1.ComputeRetryAffinityRequest {
	return &retrydv1.ComputeRetryAffinityRequest{
		Cluster:   cluster,
		Namespace: step.Namespace,
		Workflow:  step.Workflow,
		Node:      step.Node,
		Workload:  step.Workload,
		Policy:    step.Policy,
		GangSize:  step.GangSize,
		Pod:       structpb.NewStringValue(pod),
	}
}

// Text costs both sides less than a Struct, and keeps large integers whole.
func asText[T any](kind trim.Kind, object *T) (*structpb.Value, error) {
	if object == nil {
		return nil, nil
	}
	whole, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	text, err := kind.Text(whole)
	return structpb.NewStringValue(text), err
}
