package settings

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// SetBrokers takes a list of brokers, host:port,... Like Java it allows a protocol, as in SSL://, before each.
func (s *Settings) SetBrokers(list string) error {
	var addrs []string
	s.scheme = securityProtocol{}
	for addr := range strings.SplitSeq(list, ",") {
		if addr = strings.TrimSpace(addr); addr == "" {
			continue
		}
		if scheme, rest, found := strings.Cut(addr, "://"); found {
			if protocol, known := protocols[strings.ToUpper(scheme)]; known {
				addr, s.scheme = rest, securityProtocol{s.scheme.tls || protocol.tls, s.scheme.sasl || protocol.sasl}
			}
		}
		host, port, err := net.SplitHostPort(addr)
		if err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
		if err != nil || host == "" || strings.ContainsAny(host, " \t\"'/") {
			return fmt.Errorf("expected host:port, not %q", addr)
		}
		addrs = append(addrs, addr)
	}
	if len(addrs) == 0 {
		return errors.New("expected at least one host:port")
	}
	s.Brokers = addrs
	return nil
}
