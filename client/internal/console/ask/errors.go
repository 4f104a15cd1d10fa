package ask

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klamm-mq/klamm/client/internal/refusal"
)

// Refusal returns the error in a reply, in the broker's words if it gave any.
func Refusal(code int16, message *string) error {
	if message == nil {
		return kerr.ErrorForCode(code)
	}
	return Worded(kerr.ErrorForCode(code), *message)
}

// Worded attaches the broker's words to an error, which may be nil.
func Worded(err error, message string) error {
	if err == nil || message == "" {
		return err
	}
	return worded{err, message}
}

type worded struct {
	error
	message string
}

func (w worded) Error() string { return w.message }
func (w worded) Unwrap() error { return w.error }

// Denied reports whether the cluster's ACLs forbid the request.
func Denied(err error) bool {
	code, ok := errors.AsType[*kerr.Error](err)
	return ok && strings.HasSuffix(code.Message, "_AUTHORIZATION_FAILED")
}

// Unsupported reports whether the cluster lacks the API. franz-go does not export its error for that.
func Unsupported(err error) bool {
	return errors.Is(err, kerr.UnsupportedVersion) || err != nil && strings.Contains(err.Error(), "broker is too old")
}

// Explain puts a failure into plain words, as a clause without a full stop.
func Explain(err error) string {
	code, fromBroker := errors.AsType[*kerr.Error](err)
	system, fromSystem := errors.AsType[*os.SyscallError](err)
	refused, fromHandshake := errors.AsType[*refusal.Error](err)
	switch {
	case fromHandshake:
		return refused.Error()
	case Denied(err):
		return fmt.Sprintf("the cluster does not allow the console's user to do this (%s)", code.Message)
	case Unsupported(err):
		return "this cluster does not offer that"
	case errors.Is(err, context.DeadlineExceeded):
		return "no answer in time"
	case fromSystem:
		return system.Err.Error()
	case fromBroker:
		text := strings.TrimPrefix(err.Error(), code.Message+": ")
		return fmt.Sprintf("%s (%s)", strings.TrimSuffix(text, "."), code.Message)
	}
	return err.Error()
}
