package view

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/klamm-mq/klamm/client/internal/console/watch"
)

// Health is the state of a cluster in a word.
type Health string

// The kinds of health.
const (
	Connecting  Health = "connecting"
	Healthy     Health = "healthy"
	Degraded    Health = "degraded"
	Failing     Health = "failing"
	Unreachable Health = "unreachable"
)

// Cluster is an entry in the list of clusters.
type Cluster struct {
	Name     string `json:"name"`
	Health   Health `json:"health"`
	Location string `json:"location"`
}

// Page is what a template is given.
type Page struct {
	Data     any
	Template string
	Request  *http.Request
	Base     string // the prefix of the cluster's URLs

	Cluster  string
	Clusters []Cluster
	Snapshot *watch.Snapshot
	Health   Health
	Firing   int

	Refresh   time.Duration // 0 if the page stays as it is
	ReadOnly  bool
	JaegerURL string
}

// Link joins names into a path. A name that a browser or a router would take for something else gets a ~ before it.
func Link(base string, segments ...any) string {
	for _, segment := range segments {
		name := fmt.Sprint(segment)
		if slices.Contains([]string{"", ".", "..", "/"}, name) || name[0] == '~' {
			name = "~" + name
		}
		base += "/" + url.PathEscape(name)
	}
	return cmp.Or(base, "/")
}

// Unsegment returns the name that a segment of a Link stands for.
func Unsegment(segment string) string { return strings.TrimPrefix(segment, "~") }

// Link is the path of a page of this cluster.
func (p *Page) Link(segments ...any) string { return Link(p.Base, segments...) }

// API is the path of an action of this cluster. It always has the cluster's name, since the short URLs may be
// another's by the time that a form is sent.
func (p *Page) API(segments ...any) string { return Link("/api/v1/clusters/"+p.Cluster, segments...) }

// Twin is the address of this page as JSON.
func (p *Page) Twin() string { return "/api/v1" + p.Request.URL.RequestURI() }

// Trace is the address of a trace in Jaeger.
func (p *Page) Trace(id string) string { return strings.TrimSuffix(p.JaegerURL, "/") + "/trace/" + id }

// ProblemLink is the page that tells more about a problem.
func (p *Page) ProblemLink(problem watch.Problem) string {
	switch problem.Kind {
	case watch.Lagging:
		return p.Link("groups", problem.Subject)
	case watch.BrokerDown, watch.LogDirFailed, watch.DiskFull:
		return p.Link("brokers", problem.Subject)
	}
	if strings.HasPrefix(string(problem.Kind), "partitions-") {
		return p.Link("topics") + "?internal=true&sort=-health"
	}
	return ""
}

// Param returns a field of the query.
func (p *Page) Param(name string) string { return p.Request.URL.Query().Get(name) }

// With is this page's query with other values for some fields, given as name and value in turn. An empty value
// removes the field.
func (p *Page) With(pairs ...any) string {
	query := p.Request.URL.Query()
	for pair := range slices.Chunk(pairs, 2) {
		name, value := fmt.Sprint(pair[0]), fmt.Sprint(pair[1])
		if query.Set(name, value); value == "" {
			query.Del(name)
		}
	}
	return "?" + query.Encode()
}

// Theme is light or dark if the user has chosen one.
func (p *Page) Theme() string {
	if cookie, err := p.Request.Cookie("klamm-theme"); err == nil {
		return cookie.Value
	}
	return ""
}

// Section is an entry of the navigation.
type Section struct {
	Name, Location, Key string
	Current             bool
}

// Sections returns the navigation. Key follows g as the shortcut.
func (p *Page) Sections() []Section {
	path := p.Request.URL.Path
	if rest, ok := strings.CutPrefix(path, "/clusters/"+p.Cluster); ok {
		path = rest
	}
	sections := []Section{{"Overview", p.Link(), "o", strings.Trim(path, "/") == ""}}
	for i, name := range []string{"Brokers", "Topics", "Groups", "Transactions", "Alerts", "ACLs", "Users", "Quotas"} {
		segment := strings.ToLower(name)
		sections = append(sections,
			Section{name, p.Link(segment), "btgxacuq"[i : i+1], strings.HasPrefix(path+"/", "/"+segment+"/")})
	}
	return sections
}

// Column is the heading of a column that sorts.
type Column struct {
	Label, Location string
	Order           string // for aria-sort
	Numeric         bool
}

// Column sorts numbers downwards at the first click, and text upwards.
func (p *Page) Column(label, key string, numeric bool) Column {
	c, next := Column{Label: label, Numeric: numeric}, key
	switch current := p.Param("sort"); {
	case current == key:
		c.Order, next = "ascending", "-"+key
	case current == "-"+key:
		c.Order = "descending"
	case numeric || key == "health":
		next = "-" + key
	}
	c.Location = p.With("sort", next, "page", "")
	return c
}

// Pager says which rows of a table a page holds.
type Pager struct {
	All   int `json:"-"`     // rows before the search
	Total int `json:"total"` // rows that match it
	Page  int `json:"page"`
	Pages int `json:"pages"`
	Limit int `json:"-"`
}

// First is the number of the first row, counted from 1.
func (p Pager) First() int { return (p.Page-1)*p.Limit + 1 }

// Last is the number of the last row.
func (p Pager) Last() int { return min(p.Page*p.Limit, p.Total) }

// Paging is a Pager with its links, which are empty at either end.
type Paging struct {
	Pager
	Previous, Next string
}

// Paging links a table's pages.
func (p *Page) Paging(pager Pager) Paging {
	paging := Paging{Pager: pager}
	if pager.Page > 1 {
		paging.Previous = p.With("page", pager.Page-1)
	}
	if pager.Page < pager.Pages {
		paging.Next = p.With("page", pager.Page+1)
	}
	return paging
}

// Part is the page with a value for one of its parts, since a template takes only one argument.
type Part struct {
	*Page
	Value any
}

// Part pairs the page with a value.
func (p *Page) Part(value any) Part { return Part{p, value} }
