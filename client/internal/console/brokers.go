package console

import (
	"fmt"
	"strconv"

	"github.com/klamm-mq/klamm/client/internal/console/manage"
	"github.com/klamm-mq/klamm/client/internal/console/watch"
)

type brokersPage struct {
	Brokers []*watch.Broker  `json:"brokers"`
	Job     *manage.Job      `json:"job"`
	Moves   list[watch.Move] `json:"moves"`
}

func showBrokers(r *request) (any, error) {
	job := r.manager.Job()
	r.s = r.watcher.Latest() // A job that has ended shows in any snapshot taken from here on.
	return brokersPage{r.s.Brokers, job, table[watch.Move]{}.page(r.form, r.s.Moves)}, nil
}

func (r *request) broker() (*watch.Broker, error) {
	absence := "the cluster has no broker " + r.name("broker")
	id, err := strconv.ParseUint(r.name("broker"), 10, 31)
	if err != nil {
		return nil, missing(absence)
	}
	return find(r, func(s *watch.Snapshot) *watch.Broker { return s.Broker(int32(id)) }, absence)
}

type brokerPage struct {
	Broker *watch.Broker `json:"broker"`
	Charts []chart       `json:"charts"`
	settingsTable
}

func showBroker(r *request) (any, error) {
	b, err := r.broker()
	if err != nil {
		return nil, err
	}
	p := brokerPage{Broker: b, Charts: []chart{r.chart("Disk use", "bytes", diskLine(b))}}
	if b.Down || r.s.Unreachable != "" {
		p.Settings, p.SettingsFailure = []manage.Setting{}, "Only a running broker tells its settings."
	} else {
		p.settingsTable = r.settings(r.manager.Broker(b.ID))
	}
	return p, nil
}

func changeBrokerSetting(r *request) (outcome, error) {
	b, err := r.broker()
	if err != nil {
		return outcome{}, err
	}
	return r.changeSetting(r.manager.Broker(b.ID), fmt.Sprint("broker ", b.ID), r.link("brokers", b.ID))
}
