package settings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/klamm-mq/klamm/client/internal/refusal"
)

const endpointKey = "sasl.oauthbearer.token.endpoint.url"

// Bearer returns a mechanism that asks for a token at each login.
func Bearer(token func(context.Context) (string, error), extensions map[string]string) sasl.Mechanism {
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		text, err := token(ctx)
		if err != nil {
			return oauth.Auth{}, fmt.Errorf("getting a token: %w", err)
		}
		return oauth.Auth{Token: strings.TrimSpace(text), Extensions: extensions}, nil
	})
}

func (v securityValues) bearer(options securityValues) (sasl.Mechanism, error) {
	extensions := map[string]string{}
	for name, value := range options {
		if name, ok := strings.CutPrefix(name, "extension_"); ok {
			extensions[name] = value
		}
	}
	endpoint, err := url.Parse(v[endpointKey])
	switch {
	case err == nil && endpoint.Scheme == "file":
		// The file is read again at each login, since whatever wrote it renews it.
		fromFile := func(context.Context) (string, error) {
			token, err := readSmallFile(cmp.Or(endpoint.Path, endpoint.Opaque))
			return string(token), err
		}
		if _, err := fromFile(context.Background()); err != nil {
			return nil, fmt.Errorf("%s: %w", endpointKey, err)
		}
		return Bearer(fromFile, extensions), nil
	case err != nil, endpoint.Scheme != "https" && endpoint.Scheme != "http":
		return nil, fmt.Errorf("OAUTHBEARER needs %s: https://... for an issuer, or file:/... for a token", endpointKey)
	}
	const prefix = "sasl.oauthbearer.client.credentials.client."
	i := &issuer{host: endpoint.Host, grant: clientcredentials.Config{
		TokenURL:     endpoint.String(),
		ClientID:     cmp.Or(v[prefix+"id"], options["clientId"]),
		ClientSecret: cmp.Or(v[prefix+"secret"], options["clientSecret"]),
		Scopes:       strings.Fields(cmp.Or(v["sasl.oauthbearer.scope"], options["scope"])),
	}}
	if i.grant.ClientID == "" || i.grant.ClientSecret == "" {
		return nil, fmt.Errorf("the issuer needs %sid and %[1]ssecret, "+
			"or clientId and clientSecret in sasl.jaas.config",
			prefix)
	}
	// As in Java, the issuer's trust store is among the module's options.
	config, err := options.tlsConfig()
	if err != nil {
		return nil, fmt.Errorf("sasl.jaas.config: %w", err)
	}
	i.client = &http.Client{Timeout: 10 * time.Second,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}}
	return Bearer(i.token, extensions), nil
}

// issuer gets tokens by OAuth's client credentials grant, and shares each among the client's connections.
type issuer struct {
	host   string
	grant  clientcredentials.Config
	client *http.Client

	mu      sync.Mutex
	current string
	renewAt time.Time
}

func (i *issuer) token(ctx context.Context) (string, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if time.Now().Before(i.renewAt) {
		return i.current, nil
	}
	token, err := i.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, i.client))
	// The library's error quotes the answer, which may quote the request.
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := answer.Response.StatusCode
		reason := strings.TrimSpace(
			fmt.Sprintf("the issuer %s answers with status %d %s", i.host, status, answer.ErrorCode))
		if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
			return "", errors.New(reason)
		}
		return "", &refusal.Error{Kind: refusal.AuthenticationFailed, Reason: reason,
			Advice: "check the client's id, secret and scope, and " + endpointKey}
	} else if err != nil {
		// Wrapped, trouble with the issuer's certificate would be taken for the broker's.
		return "", errors.New(err.Error())
	}
	i.current = token.AccessToken
	if !token.Expiry.IsZero() {
		i.renewAt = time.Now().Add(time.Until(token.Expiry) / 5 * 4)
	}
	return i.current, nil
}
