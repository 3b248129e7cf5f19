package flyte

import (
	"strings"

	idl "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"google.golang.org/protobuf/proto"

	"retryd"
	retrydv1 "retryd/v1"
)

// budgets are Flyte's own, before this attempt. Flyte enforces them whatever retryd says.
type budgets struct {
	user, system budget
	failures     *retrydv1.FailureCounts
}

type budget struct {
	spent, limit int32
}

func (b budget) hasRoom() bool {
	return b.spent < b.limit
}

// policy tells retryd how many retries Flyte can give.
func (b budgets) policy(stock reading) *retrydv1.Policy {
	user, system := b.user.limit, b.system.limit
	if stock.isSystemRetry() && b.system.hasRoom() {
		// Stock Flyte runs this one again even for a task with no retries, and tasks have come to rely on it.
		user = max(user, b.system.limit)
	}
	if !b.system.hasRoom() && b.user.hasRoom() {
		system += b.user.limit
	}
	return &retrydv1.Policy{UserLimit: &user, SystemLimit: &system, DefaultRerun: retrydv1.Rerun_RERUN_IF_ALLOWED}
}

// ruling is a verdict in Flyte's terms.
type ruling struct {
	failure     *idl.ExecutionError
	isPermanent bool
	// isRetry says that Flyte will make another attempt.
	isRetry bool
}

func rule(stock reading, verdict *retrydv1.ShouldRetryResponse, sent *retrydv1.Policy, budgets budgets) ruling {
	failure := &idl.ExecutionError{Code: strings.TrimPrefix(verdict.Cause.String(), "CAUSE_")}
	if stock.failure != nil {
		failure = proto.CloneOf(stock.failure)
	}
	failure.Message = strings.TrimSpace(failure.Message + "\nretryd: " + verdict.Explanation)

	isSystems := verdict.Fault == retrydv1.Fault_FAULT_SYSTEM
	ranOut := isOver(verdict.UserBudget, sent.GetUserLimit())
	if isSystems {
		ranOut = isOver(verdict.SystemBudget, sent.GetSystemLimit())
	}
	isGranted := verdict.Verdict == retryd.Retry
	// Only a broken host overturns Flyte's word that no retry can help, and nothing overturns the task's.
	staysPermanent := stock.isPermanent && (stock.isTasksOwnWord || !isSystems || !isGranted)

	// The two counts drift apart over attempts that retryd missed, so where its own has run out, Flyte's decides.
	ruling := ruling{failure: failure, isPermanent: staysPermanent || (!isGranted && !ranOut)}
	switch {
	case ruling.isPermanent:
	case !isGranted:
		isSystems = isSystems && (stock.isSystemRetry() || stock.isPending())
	case isSystems:
		isSystems = budgets.system.hasRoom() || !budgets.user.hasRoom()
	default:
		isSystems = !budgets.user.hasRoom() && stock.isSystemRetry()
	}
	charged := budgets.user
	failure.Kind = idl.ExecutionError_USER
	if isSystems {
		charged, failure.Kind = budgets.system, idl.ExecutionError_SYSTEM
	}
	ruling.isRetry = !ruling.isPermanent && charged.hasRoom()
	return ruling
}

// A limit other than the one sent is a ceiling or a mark that someone wrote.
func isOver(budget *retrydv1.Budget, sent int32) bool {
	return budget.GetLimit() == sent && budget.GetFailures() > sent
}

func (r ruling) phase(stock core.PhaseInfo) core.PhaseInfo {
	code, message, info := r.failure.Code, r.failure.Message, stock.Info()
	// A pod that has not ended would otherwise start after its task has failed.
	needsCleanup := stock.CleanupOnFailure() || !stock.Phase().IsTerminal()
	phase := core.PhaseInfoRetryableFailure(code, message, info)
	switch {
	case r.isPermanent && needsCleanup:
		phase = core.PhaseInfoFailureWithCleanup(code, message, info)
	case r.isPermanent:
		phase = core.PhaseInfoFailure(code, message, info)
	case needsCleanup:
		phase = core.PhaseInfoRetryableFailureWithCleanup(code, message, info)
	}
	proto.Merge(phase.Err(), r.failure)
	return phase
}
