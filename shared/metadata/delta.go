package metadata

import "maps"

// Delta is the difference between two images. Topics come in order of id, partitions in order of index.
type Delta struct {
	Changed      []PartitionID // created or changed
	Deleted      []*Topic      // as they were in the older image
	Reconfigured [][16]byte    // topics in both images whose Configs differ
	Brokers      []int32       // registered, changed or removed
	// BrokersReconfigured says that BrokerConfigs differs for some broker, or for AllBrokers.
	BrokersReconfigured bool
	// ACLsChanged may also be set when the ACLs are the same, as after a snapshot.
	ACLsChanged   bool
	QuotasChanged bool
	ScramUsers    []string // created, changed or deleted
}

// Diff compares an image with a later one. When after was derived from before, the cost follows what
// changed; when it came from a snapshot, everything is compared.
func Diff(before, after *Image) Delta {
	delta := Delta{ACLsChanged: before.ACLVersion() != after.ACLVersion()}
	diffTrees(before.quotas, after.quotas, func(_ string, was, is *ClientQuota) {
		delta.QuotasChanged = delta.QuotasChanged || !maps.Equal(was.values(), is.values())
	})
	diffTrees(before.scramUsers, after.scramUsers, func(name string, was, is *ScramUser) {
		if was == nil || is == nil || !was.equal(is) {
			delta.ScramUsers = append(delta.ScramUsers, name)
		}
	})
	diffTrees(before.brokers, after.brokers, func(id int32, was, is *Broker) {
		if was == nil || is == nil || !was.equal(is) {
			delta.Brokers = append(delta.Brokers, id)
		}
	})
	diffTrees(before.brokerConfigs, after.brokerConfigs, func(_ int32, was, is *BrokerConfigsRecord) {
		delta.BrokersReconfigured = delta.BrokersReconfigured || !maps.Equal(was.configs(), is.configs())
	})
	diffTrees(before.topicsByID, after.topicsByID, func(_ string, was, is *Topic) {
		switch {
		case is == nil:
			delta.Deleted = append(delta.Deleted, was)
			return
		case was == nil:
			was = &Topic{}
		case !maps.Equal(was.Configs, is.Configs):
			delta.Reconfigured = append(delta.Reconfigured, is.ID)
		}
		diffTrees(was.partitions, is.partitions, func(index int32, older, newer *Partition) {
			if newer != nil && (older == nil || !older.Equal(newer)) {
				delta.Changed = append(delta.Changed, PartitionID{is.ID, index})
			}
		})
	})
	return delta
}

// ACLVersion differs between two images if their ACLs do. It is the same if one was derived from the other without a
// change to them, and zero if there are none.
type ACLVersion struct{ root *aclsByKind }

// ACLVersion takes constant time.
func (im *Image) ACLVersion() ACLVersion { return ACLVersion{im.acls} }
