package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/klamm-mq/klamm/e2e/internal/cluster"
)

func TestCLIManagesUsersACLsAndQuotas(t *testing.T) {
	s := startSecuredNode(t, true)
	admin := s.klamm(s.login("SASL_SSL", "SCRAM-SHA-256", cluster.Admin))
	carol := s.klamm(s.login("SASL_SSL", "SCRAM-SHA-512", "carol"))
	do := func(line string) string {
		t.Helper()
		return squeezed(admin.run("", strings.Fields(line)...))
	}
	wantRows := func(line string, rows ...string) {
		t.Helper()
		if _, got, _ := strings.Cut(do(line), "\n"); got != strings.Join(append(rows, ""), "\n") {
			t.Errorf("klamm %s printed\n%swant %q", line, got, rows)
		}
	}
	do("topics create shop.orders")

	admin.start("", "users", "set", "carol").wantExit(1, "password is empty")
	admin.run("first\n", "users", "set", "carol")
	carol.start("", "topics", "list").wantExit(1, "refuses the credentials")
	do("users set carol --iterations 8192 --mechanism SCRAM-SHA-512 --password-file " +
		s.file(cluster.Password("carol")+"\r\n"))
	wantTexts(t, do("users list"), "carol SCRAM-SHA-256 4096\ncarol SCRAM-SHA-512 8192\n")
	wantTexts(t, do("__complete acls add --principal User:c"), "User:carol\n:4\n")

	carol.start("hello\n", "produce", "shop.orders").wantExit(1, "TOPIC_AUTHORIZATION_FAILED")
	for _, noun := range []string{"acls", "users", "quotas"} {
		carol.start("", noun, "list").wantExit(1, "CLUSTER_AUTHORIZATION_FAILED")
	}
	do("acls add --principal User:carol --producer --consumer " +
		"--topic shop. --group shop. --transactional-id shop. --prefix")
	carol.run("hello\n", "produce", "shop.orders", "--transactional-id", "shop.1")
	carol.want("hello\n", "consume", "shop.orders", "--group", "shop.g", "--from-beginning", "--max-messages", "1")
	do("acls add --principal User:* --deny --operation write --topic * --host 127.0.0.0/8")
	do("acls add --principal User:CN=x,O=y --operation describe-configs --cluster")
	carol.start("hello\n", "produce", "shop.orders").wantExit(1, "may write to no topic")
	const denial, onCluster = "User:* deny write topic literal * 127.0.0.0/8",
		"User:CN=x,O=y allow describe-configs cluster literal kafka-cluster *"
	wantRows("acls list --principal User:carol --topic shop.orders --operation write --host 127.0.0.1",
		denial, "User:carol allow write topic prefixed shop. *")
	for _, miss := range []string{"--topic shop.", "--topic shop.orders --prefix", "--topic *", "--principal User:*"} {
		wantTexts(t, do("acls remove --yes "+miss), "No rule matches")
	}
	admin.start("", "acls", "remove", "--principal", "User:carol").wantExit(1, "--yes")
	wantTexts(t, do("acls remove --principal User:carol --yes"), "Removed 7 rules.")
	wantRows("acls list", denial, onCluster)
	do("acls remove --topic * --deny --yes")
	var rules []map[string]string
	if admin.decode(&rules, "acls", "list"); fmt.Sprint(rules) != "[map[host:* name:kafka-cluster "+
		"operation:DESCRIBE_CONFIGS pattern:LITERAL permission:ALLOW principal:User:CN=x,O=y resource:CLUSTER]]" {
		t.Errorf("got %v", rules)
	}

	do("quotas set --user carol --default-client-id producer_byte_rate=1MiB consumer_byte_rate=2048")
	do("quotas set --client-id (default) consumer_byte_rate=1GB")
	do("quotas unset --user carol --default-client-id consumer_byte_rate")
	wantRows("quotas list", `- "(default)" - consumer_byte_rate 1000000000 (953.7 MiB/s)`,
		"carol (default) - producer_byte_rate 1048576 (1 MiB/s)")
	admin.start("", "quotas", "set", "--user", "carol", "producer_rate=5").wantExit(1, "producer_rate")

	do("users delete carol")
	carol.start("", "topics", "list").wantExit(1, "refuses the credentials")
	admin.start("", "users", "delete", "carol").wantExit(1, "no such password")
	do("users delete carol --if-exists")
}
