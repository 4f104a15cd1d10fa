package rpc

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/wire"
)

func TestApiVersionsAnswersAsKafkaDoes(t *testing.T) {
	type keys = []kmsg.ApiVersionsResponseApiKey
	all := keys{
		{ApiKey: 0, MaxVersion: 13}, {ApiKey: 3, MinVersion: 1, MaxVersion: 12}, {ApiKey: 17, MaxVersion: 1},
		{ApiKey: 18, MaxVersion: 4}, {ApiKey: 36, MaxVersion: 2},
	}
	for _, c := range []struct {
		version, replyVersion int16
		name, release         string
		code                  int16
		keys                  keys
	}{
		{0, 0, "", "", 0, all},
		{2, 2, "", "", 0, all},
		{4, 4, "apache-kafka-java", "4.4.0", 0, all},
		{3, 3, "a b", "1", 42, nil},
		{3, 3, "a", "1-", 42, nil},
		{4, 4, "", "1", 42, nil},
		{5, 0, "a", "1", 35, all[3:4]},
		{999, 0, "a", "1", 35, all[3:4]},
	} {
		req := &kmsg.ApiVersionsRequest{
			Version: c.version, ClientSoftwareName: c.name, ClientSoftwareVersion: c.release,
		}
		// The second request shows that the connection stays open.
		written := converse(t, append(frame(req), frame(req)...), 100)
		req.Version = c.replyVersion
		r, err := wire.DecodeResponse(req, 1, written[len(written)/2+4:])
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		resp := r.(*kmsg.ApiVersionsResponse)
		if resp.ErrorCode != c.code || !reflect.DeepEqual(resp.ApiKeys, c.keys) {
			t.Errorf("%+v: got %+v", c, resp)
		}
	}
}

func TestEmbeddedRequestIsJudgedByTheTable(t *testing.T) {
	table := testTable(answer)
	header, req, err := table.Decode(metadata()[4:])
	if err != nil || req.Key() != 3 || req.GetVersion() != 4 || string(header.ClientID) != "test" {
		t.Errorf("got %+v, %+v, %v", header, req, err)
	}
	for _, refused := range []kmsg.Request{&kmsg.MetadataRequest{Version: 0}, &kmsg.FetchRequest{Version: 4}} {
		if _, _, err := table.Decode(frame(refused)[4:]); err == nil {
			t.Errorf("accepted %+v", refused)
		}
	}
}
