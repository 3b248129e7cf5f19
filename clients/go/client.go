// Package retryd asks retryd whether, when and where to retry a failed pod.
//
// An engine calls [Client.Place] before it creates a step's pod, and [Client.Decide] whenever that pod changes. Both
// always answer: if retryd does not, the pod stays as it is and a plain limit decides.
package retryd

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"

	"retryd/internal/trim"
	retrydv1 "retryd/v1"
)

// Version is that of the release that this client is of.
const Version = "0.2.0"

// The verdicts.
const (
	Retry     = retrydv1.Verdict_VERDICT_RETRY
	GiveUp    = retrydv1.Verdict_VERDICT_GIVE_UP
	Succeeded = retrydv1.Verdict_VERDICT_SUCCEEDED
	Wait      = retrydv1.Verdict_VERDICT_WAIT
)

// Decider is what an engine needs of retryd. [Client] is one, and so is retrydtest.Fake.
type Decider interface {
	Decide(ctx context.Context, step Step, attempt Attempt) Decision
	Place(ctx context.Context, step Step, pod *corev1.Pod) Placement
}

// Decision says whether and when to retry. Its response is never nil.
type Decision struct {
	*retrydv1.ShouldRetryResponse
	// Err is why retryd gave no answer, in which case the verdict is that of [FallBack].
	Err error
}

// Delay is how long from now until the retry, or on [Wait] until asking again.
func (d Decision) Delay() time.Duration {
	if d.Verdict == Wait {
		return d.RecheckAfter.AsDuration()
	}
	return max(time.Until(d.RetryTime.AsTime()), 0)
}

// Placement says what was changed in a pod. Its response is never nil.
type Placement struct {
	*retrydv1.ComputeRetryAffinityResponse
	// Err is why retryd gave no answer, in which case the pod is unchanged.
	Err error
}

// Client is safe for use by many goroutines.
type Client struct {
	cluster  string
	replicas *replicas
	service  retrydv1.RetryServiceClient
}

// New does not connect yet, so retryd need not be up.
func New(config Config) (*Client, error) {
	replicas, err := dial(config)
	if err != nil {
		return nil, err
	}
	return &Client{config.Cluster, replicas, retrydv1.NewRetryServiceClient(replicas)}, nil
}

// Close ends the client's connections.
func (c *Client) Close() error {
	return c.replicas.close()
}

// Service has every call of the API, with the client's token, deadlines and repeats but no fall-back.
func (c *Client) Service() retrydv1.RetryServiceClient {
	return c.service
}

// Decide reports an attempt, finished or not. It is safe to call on every reconcile.
func (c *Client) Decide(ctx context.Context, step Step, attempt Attempt) Decision {
	request, err := verdictRequest(c.cluster, step, attempt)
	if err != nil {
		return FallBack(step, attempt, err)
	}
	response, err := c.service.ShouldRetry(ctx, request)
	if err == nil {
		return Decision{ShouldRetryResponse: response}
	}
	// An engine that is shutting down must not end a step on that account.
	if ctx.Err() == context.Canceled {
		return fallBackTo(Wait, attempt, err)
	}
	return FallBack(step, attempt, err)
}

// Place changes the step's next pod in place, so that it avoids the tried hosts and the same failure.
func (c *Client) Place(ctx context.Context, step Step, pod *corev1.Pod) Placement {
	response, err := c.place(ctx, step, pod)
	if err != nil {
		return Unplaced(err)
	}
	return Placement{ComputeRetryAffinityResponse: response}
}

func (c *Client) place(ctx context.Context, step Step, pod *corev1.Pod) (*retrydv1.ComputeRetryAffinityResponse, error) {
	if pod == nil {
		return nil, fmt.Errorf("pod is nil; give the pod that is about to be created")
	}
	text, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	trimmed, err := trim.PodToPatch.Text(text)
	if err != nil {
		return nil, err
	}
	response, err := c.service.ComputeRetryAffinity(ctx, placementRequest(c.cluster, step, trimmed))
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch([]byte(response.JsonPatch))
	if err != nil || len(patch) == 0 {
		return response, err
	}
	if text, err = patch.Apply(text); err != nil {
		return nil, err
	}
	// Into a new pod, since decoding over the old one would keep what the patch removes.
	var patched corev1.Pod
	if err := json.Unmarshal(text, &patched); err != nil {
		return nil, err
	}
	*pod = patched
	return response, nil
}
