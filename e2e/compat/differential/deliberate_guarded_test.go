package differential

import "maps"

// The deliberate differences that only the phase guarded shows. They are part of the two tables in deliberate_test.go.
var (
	guardedResults = map[string][]exception{}
	guardedDetails = map[string][]exception{}
)

func init() {
	maps.Copy(unequalResults, guardedResults)
	maps.Copy(otherDifferences, guardedDetails)
}

func isGuardedRow(row string) bool { return guardedResults[row] != nil || guardedDetails[row] != nil }
