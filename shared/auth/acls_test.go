package auth

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
)

const (
	topicType         = kmsg.ACLResourceTypeTopic
	literal, prefixed = kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed
	allow, deny       = kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny
)

func peerAt(ip string) net.Addr { return &net.TCPAddr{IP: net.ParseIP(ip), Port: 1} }

func authorizerOf(t testing.TB, o ACLOptions, acls ...metadata.ACL) *ACLs {
	image := metadata.Empty()
	for _, acl := range acls {
		if !image.HasACL(acl) {
			var err error
			if image, err = image.Apply(1, []metadata.Record{metadata.ACLRecord{ACL: acl}}); err != nil {
				t.Fatal(err)
			}
		}
	}
	o.Image = func() *metadata.Image { return image }
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	return NewACLs(o)
}

// rule reads "allow User:a read orders- 10.0.0.1", where a name that ends in a dash is a prefix.
func rule(text string) metadata.ACL {
	f := append(strings.Fields(text), "*")
	acl := metadata.ACL{Resource: topicType, Pattern: literal, Principal: f[1], Name: f[3], Host: f[4]}
	acl.Permission, _ = kmsg.ParseACLPermissionType(f[0])
	acl.Operation, _ = kmsg.ParseACLOperation(f[2])
	if strings.HasSuffix(acl.Name, "-") {
		acl.Pattern = prefixed
	}
	return acl
}

func TestKafkasRules(t *testing.T) {
	for _, c := range []struct {
		acls, action string
		open, want   bool
	}{
		{"", "User:a read t", false, false},
		{"", "User:a read t", true, true},
		{"allow User:b write t", "User:a read t", true, false},
		{"allow User:b write *", "User:a read t", true, false},
		{"allow User:b write u", "User:a read t", true, true},
		{"deny User:root all *", "User:root read t", false, true},
		{"allow User:* read t", "User:a read t", false, true},
		{"allow User:A read t", "User:a read t", false, false},
		{"allow User:a read t-", "User:a read t-1", false, true},
		{"allow User:a read t-", "User:a read t", false, false},
		{"allow User:a read t", "User:a read *", false, false},
		{"allow User:a all t; deny User:* read *", "User:a read t", false, false},
		{"allow User:a write t", "User:a describe t", false, true},
		{"allow User:a create t", "User:a describe t", false, false},
		{"allow User:a describe t", "User:a read t", false, false},
		{"allow User:a alter_configs t", "User:a describe_configs t", false, true},
		{"allow User:a alter t", "User:a describe_configs t", false, false},
		{"allow User:a all t; deny User:a read t", "User:a describe t", false, true},
		{"allow User:a all t; deny User:a describe t", "User:a read t", false, true},
		{"allow User:a read t 10.0.0.1", "User:a read t 10.0.0.1", false, true},
		{"allow User:a read t 10.0.0.1", "User:a read t 10.0.0.2", false, false},
		{"allow User:a read t 10.0.0.0/8", "User:a read t 10.9.9.9", false, true},
		{"allow User:a read t 10.0.0.0/8", "User:a read t 11.0.0.1", false, false},
		{"allow User:a read t 0:0:0:0:0:0:0:1", "User:a read t ::1", false, true},
		{"allow User:a read t; deny User:a read t fd00::/8", "User:a read t fd00::5", false, false},
		{"allow User:a read t localhost", "User:a read t 127.0.0.1", false, false},
	} {
		var acls []metadata.ACL
		for text := range strings.FieldsFuncSeq(c.acls, func(r rune) bool { return r == ';' }) {
			acls = append(acls, rule(text))
		}
		asked := rule("allow " + c.action)
		l := authorizerOf(t, ACLOptions{SuperUsers: []string{"User:root"}, AllowWithoutACL: c.open}, acls...)
		got := l.Allows(Action{
			Principal: asked.Principal, From: peerAt(asked.Host), Operation: asked.Operation,
			Resource: topicType, Name: asked.Name,
		})
		if got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestOnlySuperUsersAreServedBeforeTheMetadataIsLoaded(t *testing.T) {
	l := NewACLs(ACLOptions{
		SuperUsers: []string{"User:root"}, AllowWithoutACL: true,
		Image: func() *metadata.Image { return nil }, Logger: slog.New(slog.DiscardHandler),
	})
	if !l.Allows(Action{Principal: "User:root"}) || l.Allows(Action{Principal: "User:a"}) ||
		l.Allows(Action{Principal: "User:a", AnyName: true}) {
		t.Error("somebody else than the super user was served, or nobody")
	}
}

// Names of up to four letters from two make prefixes nest and neighbour each other in every way.
func TestTheIndexAgreesWithAScanOfAllACLs(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	names := []string{"a", "b"}
	for i := 0; len(names[i]) < 4; i++ {
		names = append(names, names[i]+"a", names[i]+"b")
	}
	for range 500 {
		var acls []metadata.ACL
		for range random.IntN(12) {
			acl := rule(pick("allow", "allow", "deny") + pick(" User:a ", " User:b ", " User:* ") +
				pick("read ", "write ", "all ") + pick(pick(names...), pick(names...), pick(names[:6]...), "*"))
			if acl.Name != "*" && random.IntN(2) == 0 {
				acl.Pattern = prefixed
			}
			acls = append(acls, acl)
		}
		scan := func(permission kmsg.ACLPermissionType, name string) bool {
			return slices.ContainsFunc(acls, func(acl metadata.ACL) bool {
				return acl.Permission == permission && acl.Principal != "User:b" &&
					acl.Operation != kmsg.ACLOperationRead &&
					(acl.Name == name || acl.Name == "*" ||
						acl.Pattern == prefixed && strings.HasPrefix(name, acl.Name))
			})
		}
		l, somewhere := authorizerOf(t, ACLOptions{}, acls...), false
		a := Action{Principal: "User:a", Operation: kmsg.ACLOperationWrite, Resource: topicType}
		for _, name := range append(names, "") {
			for _, a.Name = range []string{name, name + "z"} {
				want := scan(allow, a.Name) && !scan(deny, a.Name)
				if somewhere = somewhere || want; l.Allows(a) != want {
					t.Fatalf("%q under %v: want %t", a.Name, acls, want)
				}
			}
		}
		if a.AnyName = true; l.Allows(a) != somewhere {
			t.Fatalf("any name under %v: want %t", acls, somewhere)
		}
	}
}

func crowded(t testing.TB) (*ACLs, Action) {
	var acls []metadata.ACL
	for i := range 1000 {
		acls = append(acls, rule(fmt.Sprintf("allow User:%d describe *", i)),
			rule(fmt.Sprintf("allow User:%d write team-%d- 10.0.0.0/8", i, i)),
			rule(fmt.Sprintf("deny User:* write team-%d-orders 10.0.0.9", i)))
	}
	return authorizerOf(t, ACLOptions{SuperUsers: []string{"User:root"}}, acls...), Action{
		Principal: "User:617", From: peerAt("10.0.0.1"),
		Operation: kmsg.ACLOperationWrite, Resource: topicType, Name: "team-617-orders",
	}
}

func TestAllowingAllocatesNothing(t *testing.T) {
	l, a := crowded(t)
	allowed := true
	if n := testing.AllocsPerRun(100, func() { allowed = allowed && l.Allows(a) }); n != 0 || !allowed {
		t.Errorf("allowed: %t, with %v allocations", allowed, n)
	}
}

func BenchmarkAllowsAmong3000ACLs(b *testing.B) {
	l, a := crowded(b)
	for b.Loop() {
		l.Allows(a)
	}
}

func TestDenialsAreAllCountedAndSomeLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		l := authorizerOf(t, ACLOptions{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		a := Action{
			Principal: "User:a", From: peerAt("10.0.0.1"), Operation: kmsg.ACLOperationRead, Resource: topicType,
			Name: "t\nlevel=ERROR \x1b[2J" + strings.Repeat("x", 30000),
		}
		for range 100 {
			l.Allows(a)
			l.Allows(Action{Quiet: true})
		}
		const want = `principal=User:a host=10.0.0.1 operation=READ resource=TOPIC name="t\nlevel=ERROR \x1b[2J`
		if text := log.String(); l.Denials() != 100 || strings.Count(text, "\n") != denialBurst ||
			strings.Count(text, want) != denialBurst || len(text) > 500*denialBurst {
			t.Errorf("counted %d, and logged %.2000s", l.Denials(), text)
		}
	})
}
