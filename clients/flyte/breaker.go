package flyte

import (
	"context"
	"sync"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"retryd"
)

// Long against callTimeout, since a map task makes its calls one after another.
const pauseAfterSilence = 15 * time.Second

// breaker stops asking for a while once retryd is silent, so that propeller does not wait out a time-out for every pod.
type breaker struct {
	next retryd.Decider

	mutex   sync.Mutex
	silence error
	until   time.Time
}

func (b *breaker) Decide(ctx context.Context, step retryd.Step, attempt retryd.Attempt) retryd.Decision {
	if err := b.recentSilence(); err != nil {
		return retryd.FallBack(step, attempt, err)
	}
	decision := b.next.Decide(ctx, step, attempt)
	b.note(ctx, decision.Err)
	return decision
}

func (b *breaker) Place(ctx context.Context, step retryd.Step, pod *corev1.Pod) retryd.Placement {
	if err := b.recentSilence(); err != nil {
		return retryd.Unplaced(err)
	}
	placement := b.next.Place(ctx, step, pod)
	b.note(ctx, placement.Err)
	return placement
}

func (b *breaker) recentSilence() error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if time.Now().Before(b.until) {
		return b.silence
	}
	return nil
}

func (b *breaker) note(ctx context.Context, err error) {
	if err == nil {
		return
	}
	logger.Warnf(ctx, "retryd gave no answer, so Flyte's own rules apply: %v", err)
	if code := status.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		b.silence, b.until = err, time.Now().Add(pauseAfterSilence)
	}
}
