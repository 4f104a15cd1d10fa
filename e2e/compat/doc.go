// Package compat tests the real programs with clients in other languages, with Apache Kafka's tools and with
// franz-go's own integration tests.
//
// `make test-compat` installs the clients and names their folder in KLAMM_COMPAT. Without that variable,
// only the tests that need nothing but Go run. The flag -short selects the smoke subset.
//
// The programs in clients/ take the same commands:
//
//	produce BOOTSTRAP TOPIC CODEC
//		sends each input line, KEY tab VALUE, idempotently and with the header codec=CODEC
//	consume BOOTSTRAP TOPIC GROUP COUNT
//		prints COUNT records as PARTITION, OFFSET, HEADERS, KEY and VALUE between tabs, and commits them
//
// Except for the one in Node, they take further settings after these, as SETTING=VALUE. The Java one has three
// more commands:
//
//	member BOOTSTRAP TOPIC SETTING=VALUE...
//		stays in a group and prints "owns PARTITIONS in GENERATION", "revoked COUNT" and "read VALUE"
//	seek BOOTSTRAP TOPIC TIME...
//		prints "VALUE at TIME" for the first record of partition 0 at or after each time, or "none"
//	near BOOTSTRAP TOPIC RACK COUNT
//		reads COUNT records of partition 0 with client.rack, and prints "node-ID BYTES" for each connection
//
// Copier.java and copier.py take BOOTSTRAP SOURCE TARGET COUNT. They copy each batch of records and its offsets in a
// transaction that they abort, and again in one that they commit. The group and the transactional id are TARGET.
//
// Consoles.java makes the calls of kafka-ui and Kafdrop, and WordCount.java is a Kafka Streams application.
package compat
