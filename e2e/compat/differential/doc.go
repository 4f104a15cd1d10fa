// Package differential sends the same requests to Klamm and to Apache Kafka and compares the replies field by
// field. `make test-compat` runs it.
//
// A case is a script that runs against each of the two clusters, once for every version of its API that Klamm
// advertises. It states no expectation, because Kafka's reply is the expectation:
//
//	var _ = define(kmsg.DeleteRecords, "an offset beyond the end", func(s *session) {
//		t := s.topic("t", single)
//		s.ask("offset 1 of an empty log", deleteRecords(t, 0, 1))
//	})
//
// Both clusters have the same three nodes. Node 0 is a broker and the controller, and coordinates every group
// and transaction. Node 1 is a broker. Node 2 is a broker that has been stopped.
//
// The cases of SASL, ACLs, users and quotas run on a second pair of clusters, which have an authorizer. So does
// a case for each advertised API that asks it with every single right in turn; see callers_test.go.
//
// normalise_test.go says what belongs to one cluster alone, such as ids, ports and clocks. Every other difference
// must match an entry of deliberate*_test.go, which names its row in docs/compatibility.md. The test also fails on an
// entry or a row that no longer applies, and on an advertised version that no case asks.
//
// Starting Kafka takes longer than most cases. To work on some, keep one running from another terminal:
//
//	go test ./e2e/compat/differential -timeout=0 -run Keep -kafka=/tmp/kafka.json -keep=1h
//	go test ./e2e/compat/differential -run TestReplies/Produce -kafka=/tmp/kafka.json
//
// For the second pair, add -guarded to the first command and run TestGuarded.
//
// The flag -replies prints every reply of Kafka's, which shows whether a case provokes what it means to.
package differential
