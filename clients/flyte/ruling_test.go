package flyte

import (
	"context"
	"testing"

	idl "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"retryd"
	retrydv1 "retryd/v1"
)

func TestWhoPaysForARetry(t *testing.T) {
	user, system := &idl.ExecutionError{Kind: idl.ExecutionError_USER}, &idl.ExecutionError{Kind: idl.ExecutionError_SYSTEM}
	room, spent := budget{0, 2}, budget{2, 2}
	verdict := func(verdict retrydv1.Verdict, fault retrydv1.Fault, failures, limit int32) *retrydv1.ShouldRetryResponse {
		count := &retrydv1.Budget{Failures: failures, Limit: &limit}
		return &retrydv1.ShouldRetryResponse{Verdict: verdict, Fault: fault, UserBudget: count, SystemBudget: count}
	}
	users, systems := retrydv1.Fault_FAULT_USER, retrydv1.Fault_FAULT_SYSTEM
	for _, c := range []struct {
		name         string
		stock        reading
		verdict      *retrydv1.ShouldRetryResponse
		user, system budget
		want         string
	}{
		{"a refused pod", reading{failure: user}, verdict(retryd.Retry, systems, 1, 2), spent, room, "SYSTEM"},
		{"the system's budget is spent", reading{failure: system}, verdict(retryd.Retry, systems, 3, 4), room, spent, "USER"},
		{"exit 1", reading{failure: system}, verdict(retryd.Retry, users, 1, 2), room, room, "USER"},
		{"exit 1 that only stock Flyte retries", reading{failure: system}, verdict(retryd.Retry, users, 1, 2), spent, room, "SYSTEM"},
		{"a hopeless failure", reading{failure: system}, verdict(retryd.GiveUp, users, 1, 2), room, room, "stop"},
		{"retryd counted attempts that it missed", reading{failure: user}, verdict(retryd.GiveUp, users, 3, 2), room, room, "USER"},
		{"both have run out", reading{failure: system}, verdict(retryd.GiveUp, users, 3, 2), spent, room, "stop"},
		{"a ceiling", reading{failure: user}, verdict(retryd.GiveUp, users, 2, 1), room, room, "stop"},
		{"permanent for Flyte", reading{failure: user, isPermanent: true}, verdict(retryd.Retry, users, 1, 2), room, room, "stop"},
		{"permanent on a broken host", reading{failure: user, isPermanent: true}, verdict(retryd.Retry, systems, 1, 2), room, room, "SYSTEM"},
		{"the task's word", reading{failure: system, isPermanent: true, isTasksOwnWord: true}, verdict(retryd.Retry, systems, 1, 2), room, room, "stop"},
	} {
		budgets := budgets{user: c.user, system: c.system}
		got := "stop"
		if ruling := rule(c.stock, c.verdict, budgets.policy(c.stock), budgets); ruling.isRetry {
			got = ruling.failure.Kind.String()
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

type failing struct {
	retryd.Decider
	code  codes.Code
	calls int
}

func (f *failing) Decide(_ context.Context, step retryd.Step, attempt retryd.Attempt) retryd.Decision {
	f.calls++
	return retryd.FallBack(step, attempt, status.Error(f.code, "no"))
}

func TestOnlySilencePausesTheCalls(t *testing.T) {
	for code, want := range map[codes.Code]int{codes.Unavailable: 1, codes.DeadlineExceeded: 1, codes.InvalidArgument: 3} {
		server := &failing{code: code}
		breaker := &breaker{next: server}
		for range 3 {
			if breaker.Decide(t.Context(), retryd.Step{}, retryd.Attempt{}).Err == nil {
				t.Errorf("%s: got an answer", code)
			}
		}
		if server.calls != want {
			t.Errorf("%s: got %d calls, want %d", code, server.calls, want)
		}
	}
}
