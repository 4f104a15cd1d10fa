package log

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/klamm-mq/klamm/shared/wire"
)

// Names in a data directory.
const (
	checkpointName  = "log-checkpoint"
	cleanMarkerName = ".kafka_cleanshutdown"
	lastOpenedName  = "last-opened"
	repairName      = "repair.tmp"
	controllerTopic = "__cluster_metadata"
	deletedSuffix   = "-delete"
	straySuffix     = "-stray"
)

// Names in a partition's folder.
const (
	metadataName    = "partition.metadata"
	epochsName      = "leader-epoch-checkpoint"
	boundsName      = "log-bounds"
	newStateName    = "state.tmp"
	cutMarkerName   = "truncating"
	dataSuffix      = ".log"
	offsetsSuffix   = ".index"
	timesSuffix     = ".timeindex"
	abortsSuffix    = ".txnindex"
	stateSuffix     = ".state"
	producersSuffix = ".snapshot"
	gapsSuffix      = ".gaps"
	stagedSuffix    = ".cleaned"
	damagedSuffix   = ".damaged"
)

const maxTopicBytes = 249

var (
	deletedPattern  = regexp.MustCompile(`^[0-9a-f]{32}\.[0-9]+\.[0-9]+` + deletedSuffix + `$`)
	numberedPattern = regexp.MustCompile(`^([0-9]{20})(\.[a-z]+)$`)
	stagedPattern   = regexp.MustCompile(`^([0-9]{20}\.[a-z]+)\.([1-9][0-9]*)\` + stagedSuffix + `$`)
	metadataPattern = regexp.MustCompile(`^version: 0\ntopic_id: (\S+)\n?$`)
	newerPattern    = regexp.MustCompile(`^version: [1-9][0-9]*\n`)
)

// ID names a log. Topics that share a name over time differ in TopicID.
type ID struct {
	TopicID   [16]byte
	Topic     string
	Partition int32
}

// String returns the name of the log's folder.
func (id ID) String() string { return id.Topic + "-" + strconv.Itoa(int(id.Partition)) }

func compareIDs(a, b ID) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition),
		bytes.Compare(a.TopicID[:], b.TopicID[:]))
}

// parseFolder is the inverse of ID.String, so it leaves TopicID zero.
func parseFolder(name string) (ID, bool) {
	dash := strings.LastIndexByte(name, '-')
	if dash < 1 || dash > maxTopicBytes {
		return ID{}, false
	}
	topic, digits := name[:dash], name[dash+1:]
	partition, err := strconv.ParseUint(digits, 10, 31)
	if err != nil || digits[0] == '0' && len(digits) > 1 || topic == controllerTopic ||
		strings.ContainsFunc(topic, illegalInTopic) {
		return ID{}, false
	}
	return ID{Topic: topic, Partition: int32(partition)}, true
}

func illegalInTopic(c rune) bool {
	return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '.' && c != '_' && c != '-'
}

// parseNumbered splits the name of a file that is named for an offset.
func parseNumbered(name string) (offset int64, suffix string, ok bool) {
	match := numberedPattern.FindStringSubmatch(name)
	if match == nil {
		return 0, "", false
	}
	offset, err := strconv.ParseInt(match[1], 10, 64)
	return offset, match[2], err == nil
}

// stagedFile is a file of a rewritten segment, which takes the name target if its swap is committed.
type stagedFile struct {
	name, target string
	swap         int64
}

func stagedPath(target string, swap int64) string {
	return fmt.Sprintf("%s.%d%s", target, swap, stagedSuffix)
}

func parseStaged(name string) (stagedFile, bool) {
	match := stagedPattern.FindStringSubmatch(name)
	if match == nil {
		return stagedFile{}, false
	}
	swap, err := strconv.ParseInt(match[2], 10, 64)
	return stagedFile{name, match[1], swap}, err == nil
}

func (l *Log) path(name string) string { return filepath.Join(l.folder, name) }

func (l *Log) numbered(offset int64, suffix string) string {
	return l.path(fmt.Sprintf("%020d%s", offset, suffix))
}

func encodeMetadata(topicID [16]byte) []byte {
	return []byte("version: 0\ntopic_id: " + wire.FormatUUID(topicID))
}

// decodeMetadata returns errNewerFormat or, for anything else that it cannot read, errMismatch.
func decodeMetadata(data []byte) ([16]byte, error) {
	if newerPattern.Match(data) {
		return [16]byte{}, errNewerFormat
	}
	match := metadataPattern.FindSubmatch(data)
	if match == nil {
		return [16]byte{}, errMismatch
	}
	topicID, err := wire.ParseUUID(string(match[1]))
	if err != nil {
		return [16]byte{}, errMismatch
	}
	return topicID, nil
}
