package console

import (
	"net/url"
	"testing"
)

func TestANameIsConfirmedAsABrowserShowsIt(t *testing.T) {
	for _, c := range []struct {
		name, typed string
		want        bool
	}{
		{"billing", "billing", true}, {"billing", "bill", false}, {"billing", "", false}, {"a b", "ab", false},
		{"caf\xe9", `caf\xe9`, true}, {"billing ", "billing ", true},
		// A page runs white space together, and its field takes no line break.
		{"billing\n", "billing", true}, {" a\t b", "a b", true},
	} {
		f := form{values: url.Values{"confirm": {c.typed}}}
		if f.confirm(c.name); (f.err == nil) != c.want {
			t.Errorf("%q for %q: got %v", c.typed, c.name, f.err)
		}
	}
}
