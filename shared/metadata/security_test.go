package metadata

import (
	"encoding/hex"
	"reflect"
	"slices"
	"testing"
)

var (
	someACL         = ACL{2, 4, "t", "U:a", "*", 3, 3}
	securityRecords = []Record{
		ACLRecord{someACL},
		ScramUser{"u", []ScramCredential{{ScramSHA512, 4096, []byte{1}, []byte{2}, []byte{3}}}},
		ClientQuota{
			QuotaEntity{QuotaName{QuotaNamed, "u"}, QuotaName{Scope: QuotaDefault}}, map[string]float64{"k": 2},
		},
	}
	securityRemovals = []Record{
		RemoveACLRecord{someACL}, ScramUser{Name: "u"}, ClientQuota{Entity: securityRecords[2].(ClientQuota).Entity},
	}
)

func TestTheStoredFormOfSecurityDoesNotChange(t *testing.T) {
	const acl = "0204" + "0274" + "04553a61" + "022a" + "0303"
	const golden = "5202" + "09" + acl + "0b" + "0275" + "02" + "028040" + "0201" + "0202" + "0203" +
		"0d" + "020275" + "0101" + "02" + "026b" + "4000000000000000" +
		"0a" + acl + "0b" + "0275" + "01" + "0d" + "020275" + "0101" + "01"
	want := slices.Concat(securityRecords, securityRemovals)
	data := EncodeRecords(want)
	if got := hex.EncodeToString(unsealed(data)); got != golden {
		t.Errorf("records are\n%s, want\n%s", got, golden)
	}
	if records, err := DecodeRecords(data); err != nil || !reflect.DeepEqual(records, want) {
		t.Errorf("decoded %+v, %v", records, err)
	}
}

func TestSecuritySurvivesASnapshotAndShowsInADelta(t *testing.T) {
	full := reloaded(t, mustApply(t, Empty(), securityRecords...))
	if !full.HasACL(someACL) || full.ScramUser("u").Credential(ScramSHA512).ServerKey[0] != 3 ||
		full.ACLCount() != 1 || full.ScramUserCount() != 1 || full.ClientQuotaCount() != 1 {
		t.Errorf("the snapshot gave %+v", full)
	}
	emptied := mustApply(t, full, securityRemovals...)
	want := Delta{ACLsChanged: true, QuotasChanged: true, ScramUsers: []string{"u"}}
	if got := Diff(full, emptied); !reflect.DeepEqual(got, want) {
		t.Errorf("the delta is %+v", got)
	}
	if got := reloaded(t, emptied); !reflect.DeepEqual(got, &Image{index: got.index, scramBegun: true}) {
		t.Errorf("what remains is %+v", got)
	}
}

func TestTheMostSpecificQuotaApplies(t *testing.T) {
	user, client, other := QuotaName{QuotaNamed, "u"}, QuotaName{QuotaNamed, "c"}, QuotaName{Scope: QuotaDefault}
	im := mustApply(t, Empty(), ClientQuota{QuotaEntity{user, client}, map[string]float64{ConsumerByteRate: 1}})
	if _, _, ok := im.QuotaFor(ProducerByteRate, "u", "c"); ok {
		t.Error("another key's quota applies")
	}
	for i, entity := range []QuotaEntity{
		{ClientID: other}, {ClientID: client}, {User: other}, {other, other}, {other, client},
		{User: user}, {user, other}, {user, client},
	} {
		im = mustApply(t, im, ClientQuota{entity, map[string]float64{ProducerByteRate: float64(i)}})
		if value, from, _ := im.QuotaFor(ProducerByteRate, "u", "c"); value != float64(i) || from != entity {
			t.Errorf("%+v lost to %+v", entity, from)
		}
	}
}
