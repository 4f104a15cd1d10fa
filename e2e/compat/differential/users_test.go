package differential

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	upsertion    = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	scramRequest = kmsg.AlterUserSCRAMCredentialsRequest
)

const sha256Mechanism, sha512Mechanism = 1, 2

func (s *session) credential(user string, mechanism int8) upsertion {
	u, hash := upsertion{Name: s.name(user), Mechanism: mechanism, Iterations: 4096, Salt: []byte("salt")}, sha256.New
	if mechanism == sha512Mechanism {
		hash = sha512.New
	}
	var err error
	u.SaltedPassword, err = pbkdf2.Key(hash, password, u.Salt, int(u.Iterations), hash().Size())
	s.check(err)
	return u
}

func setCredentials(all ...upsertion) *scramRequest { return &scramRequest{Upsertions: all} }

func dropCredentials(all ...upsertion) *scramRequest {
	req := new(scramRequest)
	for _, u := range all {
		req.Deletions = append(req.Deletions,
			kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: u.Name, Mechanism: u.Mechanism})
	}
	return req
}

func describeUsers(names ...string) *kmsg.DescribeUserSCRAMCredentialsRequest {
	req := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest()
	for _, name := range names {
		req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
	}
	return req
}

var _ = define(kmsg.AlterUserSCRAMCredentials, "good and bad credentials", func(s *session) {
	for label, change := range sorted(map[string]func(*upsertion){
		"the most iterations":     func(u *upsertion) { u.Iterations = 16384 },
		"too many iterations":     func(u *upsertion) { u.Iterations = 16385 },
		"too few iterations":      func(u *upsertion) { u.Iterations = 4095 },
		"the default iterations":  func(u *upsertion) { u.Iterations = -1 },
		"no name":                 func(u *upsertion) { u.Name = "" },
		"an odd name":             func(u *upsertion) { u.Name += ",=ä " },
		"an unknown mechanism":    func(u *upsertion) { u.Mechanism = 3 },
		"no salt":                 func(u *upsertion) { u.Salt = nil },
		"a short salted password": func(u *upsertion) { u.SaltedPassword = []byte("x") },
	}) {
		u := changed(s.credential(label, sha256Mechanism), change)
		s.ask(label, setCredentials(s.credential("good", sha256Mechanism), u))
		s.ask(label, describeUsers(u.Name))
	}
	short, long := s.credential("u", sha256Mechanism), s.credential("u", sha512Mechanism)
	s.ask("none", setCredentials())
	s.ask("both mechanisms at once", setCredentials(short, long))
	s.ask("deleting what is not there", dropCredentials(short))
	s.ask("one mechanism", setCredentials(long))
	s.ask("the other", setCredentials(short))
	s.ask("two credentials", describeUsers(short.Name))
	s.ask("deleting and setting",
		with(dropCredentials(short), func(r *scramRequest) { r.Upsertions = []upsertion{long} }))
	s.ask("deleting twice", dropCredentials(short, short))
	s.ask("deleting an unknown mechanism", dropCredentials(upsertion{Name: short.Name}))
	for _, u := range []upsertion{short, long} {
		s.ask("deleting", dropCredentials(u))
		s.ask("what remains", describeUsers(u.Name))
	}
}).in(guarded)

var _ = define(kmsg.DescribeUserSCRAMCredentials, "lists of users", func(s *session) {
	s.must(0, setCredentials(s.credential("a", sha256Mechanism), s.credential("b", sha512Mechanism)))
	s.ask("null", describeUsers())
	s.ask("empty", &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{}})
	s.ask("known and unknown", describeUsers(s.name("a"), s.name("unknown"), ""))
	s.ask("twice", describeUsers(s.name("a"), s.name("b"), s.name("a"), s.name("unknown"), s.name("unknown")))
}).in(guarded)

var (
	_ = defineRights(kmsg.AlterUserSCRAMCredentials, just(func(c scene) kmsg.Request {
		return with(dropCredentials(upsertion{Name: c.name("b"), Mechanism: sha256Mechanism}), func(r *scramRequest) {
			r.Upsertions = []upsertion{c.credential("a", sha256Mechanism)}
		})
	}))
	_ = defineRights(kmsg.DescribeUserSCRAMCredentials, just(func(c scene) kmsg.Request {
		return describeUsers(c.name("a"), c.name("b"))
	}))
)
