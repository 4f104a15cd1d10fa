package console

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/klamm-mq/klamm/client/internal/access"
	"github.com/klamm-mq/klamm/client/internal/console/manage"
)

type aclsPage struct {
	Enabled bool             `json:"enabled"` // the cluster has an authorizer
	ACLs    list[access.ACL] `json:"acls"`
}

func showACLs(r *request) (any, error) {
	acls, err := r.manager.ACLs(r.ctx)
	p := aclsPage{true, table[access.ACL]{text: describeACL}.page(r.form, acls)}
	if errors.Is(err, access.ErrNoAuthorizer) {
		p.Enabled, err = false, nil
	}
	return p, err
}

func describeACL(a access.ACL) string {
	return fmt.Sprintf("%s %s %s on %s %s %s from %s",
		a.Permission, a.Principal, a.Operation, a.Pattern, a.Resource, a.Name, a.Host)
}

func (f *form) acl() access.ACL {
	acl := access.ACL{Principal: f.required("principal"), Name: f.required("name"), Host: cmp.Or(f.text("host"), "*")}
	f.parse("permission", &acl.Permission)
	f.parse("operation", &acl.Operation)
	f.parse("resource", &acl.Resource)
	f.parse("pattern", &acl.Pattern)
	return acl
}

func createACL(r *request) (outcome, error) {
	acl := r.form.acl()
	return r.change(outcome{"Added the ACL " + describeACL(acl) + ".", r.link("acls")}, func() error {
		return r.manager.CreateACL(r.ctx, acl)
	})
}

func deleteACL(r *request) (outcome, error) {
	acl := r.form.acl()
	r.form.confirm(acl.Principal)
	return r.change(outcome{"Deleted the ACL " + describeACL(acl) + ".", r.link("acls")}, func() error {
		return r.manager.DeleteACL(r.ctx, acl)
	})
}

type usersPage struct {
	Users list[access.Credential] `json:"users"`
}

func showUsers(r *request) (any, error) {
	credentials, err := r.manager.Credentials(r.ctx)
	searched := table[access.Credential]{text: func(c access.Credential) string { return c.User }}
	return usersPage{searched.page(r.form, credentials)}, err
}

func (f *form) mechanism() kadm.ScramMechanism {
	f.required("mechanism")
	if f.choice("mechanism", "SCRAM-SHA-512", "SCRAM-SHA-256") == "SCRAM-SHA-256" {
		return kadm.ScramSha256
	}
	return kadm.ScramSha512
}

func setPassword(r *request) (outcome, error) {
	user, mechanism, password := r.form.required("user"), r.form.mechanism(), r.form.required("password")
	return r.change(outcome{fmt.Sprintf("Set the %s password of %s.", mechanism, user), r.link("users")}, func() error {
		return r.manager.SetPassword(r.ctx, user, mechanism, password)
	})
}

func deleteUser(r *request) (outcome, error) {
	user, mechanism := r.form.required("user"), r.form.mechanism()
	r.form.confirm(user)
	done := outcome{fmt.Sprintf("Deleted the %s password of %s.", mechanism, user), r.link("users")}
	return r.change(done, func() error { return r.manager.SetPassword(r.ctx, user, mechanism, "") })
}

type quotasPage struct {
	Quotas list[manage.Quota] `json:"quotas"`
}

func showQuotas(r *request) (any, error) {
	quotas, err := r.manager.Quotas(r.ctx)
	return quotasPage{table[manage.Quota]{text: describeQuota}.page(r.form, quotas)}, err
}

func describeQuota(q manage.Quota) string {
	return q.Key + " of " + strings.Join(strings.Fields(q.User+" "+q.ClientID+" "+q.IP), ", ")
}

func (f *form) quota() manage.Quota {
	entity := manage.Entity{User: f.exact("user"), ClientID: f.exact("clientId"), IP: f.text("ip")}
	return manage.Quota{Entity: entity, Key: f.required("key")}
}

func setQuota(r *request) (outcome, error) {
	q := r.form.quota()
	value, err := strconv.ParseFloat(r.form.text("value"), 64)
	if q.Value = value; err != nil || value <= 0 || math.IsNaN(value) || math.IsInf(value, 0) {
		r.form.mistake("a quota is a number above 0")
	}
	done := outcome{fmt.Sprintf("Set %s to %s.", describeQuota(q), r.form.text("value")), r.link("quotas")}
	return r.change(done, func() error { return r.manager.SetQuota(r.ctx, q) })
}

func deleteQuota(r *request) (outcome, error) {
	q := r.form.quota()
	r.form.confirm(q.Name())
	return r.change(outcome{"Removed " + describeQuota(q) + ".", r.link("quotas")}, func() error {
		return r.manager.SetQuota(r.ctx, q)
	})
}
