package program

import (
	"crypto/tls"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"

	"github.com/klamm-mq/klamm/shared/config"
)

// summarize is the output of --check-config: what the node would be, then the known keys that are set.
func summarize(cfg *config.Config) string {
	roles := "broker and controller"
	if !cfg.IsController {
		roles = "broker"
	} else if !cfg.IsBroker {
		roles = "controller"
	}
	out := fmt.Appendf(nil, "The configuration is valid.\n\nnode      %d, %s\n", cfg.NodeID, roles)
	for _, v := range cfg.Voters {
		out = fmt.Appendf(out, "voter     %d at %s\n", v.ID, v.Addr)
	}
	for _, l := range slices.Concat(cfg.BrokerListeners, cfg.ControllerListeners) {
		advertised := net.JoinHostPort(l.AdvertisedHost, strconv.Itoa(int(l.AdvertisedPort)))
		out = fmt.Appendf(out, "listener  %s on %s, advertised as %s%s\n", l.Name, l.Addr, advertised,
			describeSecurity(l))
	}
	if cfg.AdminAddr != "" {
		out = fmt.Appendf(out, "admin     HTTP on %s\n", cfg.AdminAddr)
	}
	if cfg.IsBroker {
		for _, dir := range cfg.LogDirs {
			out = fmt.Appendf(out, "data      %s\n", dir)
		}
	}
	if cfg.IsController {
		out = fmt.Appendf(out, "metadata  %s\n", cfg.MetadataDir)
	}
	if cfg.MemoryLimitBytes != math.MaxInt64 {
		out = fmt.Appendf(out, "memory    soft limit of %d MiB, with %d MiB for requests\n",
			cfg.MemoryLimitBytes>>20, cfg.QueuedMaxRequestBytes>>20)
	}
	for _, e := range cfg.DescribeBroker() {
		if cfg.IsSet(e.Name) && e.Value != nil {
			out = fmt.Appendf(out, "set       %s=%s\n", e.Name, *e.Value)
		}
	}
	return string(out)
}

func describeSecurity(l config.Listener) (text string) {
	if l.TLS != nil || l.SASL != nil {
		text = ", with " + l.Protocol()
	}
	if l.SASL != nil {
		for _, m := range l.SASL.Mechanisms {
			text += " " + m.Name
		}
	}
	if l.TLS != nil && l.TLS.ClientAuth == tls.RequireAndVerifyClientCert {
		text += ", requiring a certificate"
	}
	return text
}
