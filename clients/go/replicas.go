package retryd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const (
	defaultTimeout = 10 * time.Second
	minTries       = 4
	firstPause     = 50 * time.Millisecond
	shunFor        = 10 * time.Second
)

// replicas is a connection that takes the addresses in turn, and repeats a call that one of them could not serve.
// Every call to retryd is safe to repeat.
type replicas struct {
	config Config
	all    []*replica
	calls  atomic.Uint32
}

type replica struct {
	conn *grpc.ClientConn
	// In Unix nanoseconds.
	shunnedUntil atomic.Int64
}

func dial(config Config) (*replicas, error) {
	if config.Timeout < 0 {
		return nil, fmt.Errorf("the timeout is %v; give a positive one, or 0 for the default", config.Timeout)
	}
	transport := insecure.NewCredentials()
	if config.TLS != nil {
		transport = credentials.NewTLS(config.TLS)
	}
	// By default a connection may wait two minutes before it finds that retryd is back.
	reconnect := backoff.DefaultConfig
	reconnect.MaxDelay = 5 * time.Second
	options := append([]grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 5 * time.Second}),
		// Without pings, a connection to a host that has died in silence is used until TCP gives up.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second, PermitWithoutStream: true}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(64 << 20)),
	}, config.DialOptions...)
	r := &replicas{config: config}
	r.calls.Store(rand.Uint32())
	for _, address := range config.addresses() {
		conn, err := grpc.NewClient(address, options...)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("address %q: %w", address, err), r.close())
		}
		r.all = append(r.all, &replica{conn: conn})
	}
	return r, nil
}

func (r *replicas) close() error {
	var err error
	for _, replica := range r.all {
		err = errors.Join(err, replica.conn.Close())
	}
	return err
}

// Invoke gives each try half the call's time, so that a replica that hangs leaves some for another.
func (r *replicas) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	token, err := r.config.token()
	if err != nil {
		return err
	}
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.config.Timeout, defaultTimeout))
	defer cancel()
	deadline, _ := ctx.Deadline()
	timeForATry := time.Until(deadline) / 2

	inTurn := r.inTurn()
	for try := range max(minTries, len(inTurn)) {
		if isAskedAgain := try >= len(inTurn); isAskedAgain {
			sleep(ctx, firstPause<<try/2+rand.N(firstPause<<try/2))
		}
		replica := inTurn[try%len(inTurn)]
		tryCtx, cancelTry := context.WithTimeout(ctx, timeForATry)
		err = replica.conn.Invoke(tryCtx, method, request, response, options...)
		cancelTry()
		if code := status.Code(err); (code != codes.Unavailable && code != codes.DeadlineExceeded) || ctx.Err() != nil {
			return err
		}
		replica.shunnedUntil.Store(time.Now().Add(shunFor).UnixNano())
	}
	return err
}

// NewStream completes grpc.ClientConnInterface.
func (r *replicas) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, status.Error(codes.Unimplemented, "retryd has no streams")
}

// Those that have failed lately come last.
func (r *replicas) inTurn() []*replica {
	var healthy, shunned []*replica
	first := int(r.calls.Add(1) % uint32(len(r.all)))
	for i := range r.all {
		replica := r.all[(first+i)%len(r.all)]
		if replica.shunnedUntil.Load() > time.Now().UnixNano() {
			shunned = append(shunned, replica)
		} else {
			healthy = append(healthy, replica)
		}
	}
	return append(healthy, shunned...)
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
