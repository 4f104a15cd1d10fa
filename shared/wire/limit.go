package wire

import "fmt"

// LimitError says that a peer has reached one of the server's limits.
type LimitError struct {
	// Limit is one of a fixed set of names. It becomes the label of a metric.
	Limit   string
	message string
}

// Exceeded returns a *LimitError whose message gives the limit's value, and the way out if there is one.
func Exceeded(limit, format string, args ...any) error {
	return &LimitError{Limit: limit, message: fmt.Sprintf(format, args...)}
}

func (e *LimitError) Error() string { return e.message }
