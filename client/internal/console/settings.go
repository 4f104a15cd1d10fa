package console

import (
	"fmt"
	"slices"
	"strings"

	"github.com/klamm-mq/klamm/client/internal/console/manage"
)

type settingsTable struct {
	Settings        []manage.Setting `json:"settings"`
	SettingsFailure string           `json:"settingsFailure,omitempty"`
}

// settings puts those that someone has set first. A failure costs the page only this table.
func (r *request) settings(resource manage.Resource) settingsTable {
	settings, err := resource.Settings(r.ctx)
	if err != nil {
		return settingsTable{[]manage.Setting{}, explain(err)}
	}
	settings = table[manage.Setting]{text: func(s manage.Setting) string { return s.Key }}.search(r.form, settings)
	slices.SortStableFunc(settings, by(func(s manage.Setting) int {
		return slices.Index([]bool{s.Own, s.Source != "default", true}, true)
	}))
	return settingsTable{Settings: settings}
}

func (r *request) changeSetting(resource manage.Resource, name, location string) (outcome, error) {
	key, value, verb := strings.TrimSpace(r.form.required("key")), new(r.form.text("value")), "Changed"
	if r.form.flag("unset") {
		value, verb = nil, "Unset"
	} else if !r.form.values.Has("value") {
		r.form.mistake(`give the field "value", or unset=true`)
	}
	// The value is left out because it may be a secret.
	done := outcome{fmt.Sprintf("%s %s of %s.", verb, key, name), location}
	return r.change(done, func() error { return resource.Set(r.ctx, key, value) })
}
