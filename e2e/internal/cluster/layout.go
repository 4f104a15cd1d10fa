package cluster

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// ControllerListener is the name of every controller's listener.
const ControllerListener = "CONTROLLER"

func (c *Cluster) layOut() error {
	voters := c.options.Controllers + c.options.Combined
	for id := range voters + c.options.Brokers {
		if err := c.addNode(int32(id), id >= c.options.Controllers, id < voters); err != nil {
			return err
		}
	}
	for _, n := range c.Nodes {
		n.Settings = c.commonSettings(n)
		if n.IsBroker {
			maps.Copy(n.Settings, c.brokerSettings(n))
		}
		maps.Copy(n.Settings, c.server.settings(len(c.Brokers())))
	}
	if c.options.Security != nil {
		if err := c.secure(); err != nil {
			return err
		}
	}
	for _, n := range c.Nodes {
		maps.Copy(n.Settings, c.options.Settings)
	}
	return nil
}

func (c *Cluster) addNode(id int32, isBroker, isController bool) error {
	n := &Node{
		ID:           id,
		IsBroker:     isBroker,
		IsController: isController,
		Dir:          filepath.Join(c.Dir, fmt.Sprintf("node-%d", id)),
		server:       c.server,
		addrs:        map[string]string{},
	}
	dirCount := 1
	if isBroker {
		n.listeners = slices.Clone(c.options.Listeners)
		dirCount = c.options.LogDirs
	}
	if isController {
		n.listeners = append(n.listeners, ControllerListener)
	}
	for _, name := range n.listeners {
		port, err := c.ReservePort()
		if err != nil {
			return err
		}
		n.addrs[name] = port.Addr()
	}
	for i := range dirCount {
		n.DataDirs = append(n.DataDirs, filepath.Join(n.Dir, fmt.Sprintf("data-%d", i)))
	}
	c.Nodes = append(c.Nodes, n)
	return os.Mkdir(n.Dir, 0o755)
}

// ReservePort reserves a port that is released with the cluster, for a proxy or an extra listener.
// Call it from the goroutine that called New.
func (c *Cluster) ReservePort() (*Port, error) {
	port, err := ReservePorts(1)
	if err == nil {
		c.ports = append(c.ports, port)
	}
	return port, err
}

func (c *Cluster) commonSettings(n *Node) map[string]string {
	var voters, protocols []string
	for _, voter := range c.Controllers() {
		voters = append(voters, fmt.Sprintf("%d@%s", voter.ID, voter.ListenerAddr(ControllerListener)))
	}
	for _, name := range append([]string{ControllerListener}, c.options.Listeners...) {
		protocols = append(protocols, name+":"+c.Protocol(name))
	}
	return map[string]string{
		"node.id":                        strconv.Itoa(int(n.ID)),
		"process.roles":                  n.roles(),
		"log.dirs":                       strings.Join(n.DataDirs, ","),
		"listeners":                      n.listenerList(n.listeners),
		"listener.security.protocol.map": strings.Join(protocols, ","),
		"controller.listener.names":      ControllerListener,
		"controller.quorum.voters":       strings.Join(voters, ","),
	}
}

func (c *Cluster) brokerSettings(n *Node) map[string]string {
	listeners, racks := c.options.Listeners, c.options.Racks
	settings := map[string]string{
		"advertised.listeners":       n.listenerList(listeners),
		"inter.broker.listener.name": listeners[len(listeners)-1],
	}
	if len(racks) > 0 {
		settings["broker.rack"] = racks[(int(n.ID)-c.options.Controllers)%len(racks)]
	}
	return settings
}

func (n *Node) roles() string {
	switch {
	case n.IsBroker && n.IsController:
		return "broker,controller"
	case n.IsBroker:
		return "broker"
	default:
		return "controller"
	}
}

func (n *Node) listenerList(names []string) string {
	var entries []string
	for _, name := range names {
		entries = append(entries, name+"://"+n.addrs[name])
	}
	return strings.Join(entries, ",")
}

// Advertise makes the node announce addr for one of its listeners, from its next start.
func (n *Node) Advertise(listener, addr string) {
	n.replaceEntry("advertised.listeners", listener+"://", addr)
}

// RouteVoter makes the node reach one voter at addr, from its next start. Other nodes are unaffected.
func (n *Node) RouteVoter(voterID int32, addr string) {
	n.replaceEntry("controller.quorum.voters", fmt.Sprintf("%d@", voterID), addr)
}

func (n *Node) replaceEntry(key, prefix, addr string) {
	entries := strings.Split(n.Settings[key], ",")
	i := slices.IndexFunc(entries, func(entry string) bool { return strings.HasPrefix(entry, prefix) })
	if i < 0 {
		panic(fmt.Sprintf("%s has no entry %q in %s", n, prefix, key))
	}
	entries[i] = prefix + addr
	n.Settings[key] = strings.Join(entries, ",")
}

// WriteProperties writes Settings to the node's properties file and returns the file's path.
func (n *Node) WriteProperties() (string, error) {
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(n.Settings)) {
		fmt.Fprintf(&text, "%s=%s\n", key, escape.Replace(n.Settings[key]))
	}
	path := filepath.Join(n.Dir, "server.properties")
	return path, os.WriteFile(path, []byte(text.String()), 0o644)
}
