package log

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestOnlyAPartitionsNameIsAFoldersName(t *testing.T) {
	pattern := regexp.MustCompile(`^([a-zA-Z0-9._-]{1,249})-(0|[1-9][0-9]*)$`)
	topics := []string{"", "a", "-", ".", "..", "Zz_09.-x", "a-1", "a/b", "a b", "é", "\xff", "a\n", controllerTopic,
		strings.Repeat("t", 249), strings.Repeat("t", 250)}
	endings := []string{"", "-", "-0", "-00", "-01", "-10", "-+1", "--1", "-1_0", "-1x", "-1\n", "-2147483647",
		"-2147483648", "-0-delete"}
	for _, topic := range topics {
		for _, ending := range endings {
			var want ID
			if match := pattern.FindStringSubmatch(topic + ending); match != nil && match[1] != controllerTopic {
				if partition, err := strconv.ParseInt(match[2], 10, 32); err == nil {
					want = ID{Topic: match[1], Partition: int32(partition)}
				}
			}
			if got, ok := parseFolder(topic + ending); got != want || ok != (want != ID{}) {
				t.Errorf("%q: got %v, %t; want %v", topic+ending, got, ok, want)
			}
		}
	}
}
