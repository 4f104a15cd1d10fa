// Package fuzz holds only tests: fuzz targets for every request handler of a broker and of a controller.
//
// The APIs and versions come from each listener's ApiVersions, which is derived from its table, so a new
// handler is fuzzed without a change here. An input is not a frame but a tape of choices, from which a few
// requests are built field by field. So every input gets past decoding, which has targets of its own in
// shared/wire and shared/rpc. `make fuzz-handlers` runs both targets.
package fuzz
