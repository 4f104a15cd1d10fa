// Package client is Klamm's Go client. It speaks the Kafka protocol through franz-go.
//
// A [Producer] writes records. A [Consumer] shares topics with the other members of a group and runs a
// handler for each record. A [Reader] reads one partition from any position. An [Admin] manages topics and
// reports lag. All four take the same options, and each has a Franz method for whatever this package lacks.
// [Transform] consumes, transforms and produces exactly once, in transactions. [WithTLS], [WithPassword] and
// [WithToken] secure the connections.
//
// The span in the context given to [Producer.Send] travels in the record's W3C traceparent header and
// becomes an ancestor of the span in the [Handler]'s context.
//
// An error that a broker reported matches the value in franz-go's package kerr under [errors.Is].
package client
