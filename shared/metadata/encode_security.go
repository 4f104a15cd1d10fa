package metadata

import (
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The stored form of ACLs, SCRAM users and quotas, which came with version 2 of the format.

func appendSecurity(dst []byte, im *Image) []byte {
	for acl := range im.ACLs() {
		dst = ACLRecord{acl}.appendTo(dst)
	}
	if im.scramBegun {
		dst = scramBegunRecord{}.appendTo(dst)
	}
	for user := range im.ScramUsers() {
		dst = user.appendTo(dst)
	}
	for quota := range im.ClientQuotas() {
		dst = quota.appendTo(dst)
	}
	return dst
}

func (r ACLRecord) appendTo(dst []byte) []byte { return appendACL(append(dst, typeACL), r.ACL) }

func (r RemoveACLRecord) appendTo(dst []byte) []byte {
	return appendACL(append(dst, typeRemoveACL), r.ACL)
}

func appendACL(dst []byte, a ACL) []byte {
	dst = append(dst, byte(a.Resource), byte(a.Pattern))
	for _, text := range [...]string{a.Name, a.Principal, a.Host} {
		dst = kbin.AppendCompactString(dst, text)
	}
	return append(dst, byte(a.Operation), byte(a.Permission))
}

func readACL(in *kbin.Reader) ACL {
	return ACL{
		kmsg.ACLResourceType(in.Int8()), kmsg.ACLResourcePatternType(in.Int8()),
		in.CompactString(), in.CompactString(), in.CompactString(),
		kmsg.ACLOperation(in.Int8()), kmsg.ACLPermissionType(in.Int8()),
	}
}

func (scramBegunRecord) appendTo(dst []byte) []byte { return append(dst, typeScramBegun) }

func (u ScramUser) appendTo(dst []byte) []byte {
	dst = kbin.AppendCompactString(append(dst, typeScramUser), u.Name)
	dst = kbin.AppendCompactArrayLen(dst, len(u.Credentials))
	for _, c := range u.Credentials {
		dst = kbin.AppendVarint(append(dst, byte(c.Mechanism)), c.Iterations)
		for _, value := range [...][]byte{c.Salt, c.StoredKey, c.ServerKey} {
			dst = kbin.AppendCompactBytes(dst, value)
		}
	}
	return dst
}

func readScramUser(in *kbin.Reader) ScramUser {
	user := ScramUser{Name: in.CompactString()}
	value := func() []byte { return append([]byte{}, in.CompactBytes()...) }
	readList(in, func() {
		user.Credentials = append(user.Credentials,
			ScramCredential{ScramMechanism(in.Int8()), in.Varint(), value(), value(), value()})
	})
	return user
}

func (q ClientQuota) appendTo(dst []byte) []byte {
	dst = append(dst, typeClientQuota)
	for _, part := range [...]QuotaName{q.Entity.User, q.Entity.ClientID} {
		dst = kbin.AppendCompactString(append(dst, byte(part.Scope)), part.Name)
	}
	dst = kbin.AppendCompactArrayLen(dst, len(q.Values))
	for _, key := range slices.Sorted(maps.Keys(q.Values)) {
		dst = kbin.AppendFloat64(kbin.AppendCompactString(dst, key), q.Values[key])
	}
	return dst
}

func readClientQuota(in *kbin.Reader) ClientQuota {
	part := func() QuotaName { return QuotaName{QuotaScope(in.Int8()), in.CompactString()} }
	quota := ClientQuota{Entity: QuotaEntity{part(), part()}}
	readList(in, func() {
		key, value := in.CompactString(), in.Float64()
		if math.IsNaN(value) { // it would differ from itself in every Diff
			return
		}
		if quota.Values == nil {
			quota.Values = map[string]float64{}
		}
		quota.Values[key] = value
	})
	return quota
}
