package authn

import (
	"crypto/tls"
	"encoding/asn1"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const userPrefix = "User:"

// principalRules is ssl.principal.mapping.rules. The first rule that matches a whole subject names its user.
type principalRules []principalRule

type principalRule struct {
	pattern     *regexp.Regexp
	replacement string // a template of regexp's
	toCase      string // "L", "U" or ""
}

var (
	ruleSyntax = regexp.MustCompile(`^(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,[\s,]*|$)`)
	// javaReplacement finds an escape, a group by name or number, or a dollar sign that is neither.
	javaReplacement = regexp.MustCompile(`\\.|\$\{\w+\}|\$\d*`)
)

func parsePrincipalRules(text string) (principalRules, error) {
	var rules principalRules
	for text = strings.TrimSpace(text); text != ""; {
		match := ruleSyntax.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf(
				"cannot read %q; write RULE:pattern/replacement/ with an optional L or U, or DEFAULT", text)
		}
		text = text[len(match[0]):]
		if strings.HasPrefix(match[0], "DEFAULT") {
			match[1], match[2] = `(?s).*`, "$0"
		}
		if _, err := regexp.Compile(match[1]); err != nil {
			return nil, fmt.Errorf("%w (Go's patterns have no look-around or back-references)", err)
		}
		pattern, err := regexp.Compile(`^(?:` + match[1] + `)$`)
		if err != nil {
			return nil, err
		}
		rules = append(rules, principalRule{pattern, template(match[2], pattern.NumSubexp()), match[3]})
	}
	return rules, nil
}

// template translates a replacement from Java, which reads as many digits as still name a group.
func template(replacement string, groups int) string {
	return javaReplacement.ReplaceAllStringFunc(replacement, func(part string) string {
		switch {
		case part[0] == '\\':
			return strings.ReplaceAll(part[1:], "$", "$$")
		case strings.HasPrefix(part, "${"):
			return part
		}
		for end := len(part); end > 1; end-- {
			if group, err := strconv.Atoi(part[1:end]); err == nil && group <= groups {
				return "${" + strconv.Itoa(group) + "}" + part[end:]
			}
		}
		return "$" + part
	})
}

// identify leaves a peer without a certificate anonymous.
func (rules principalRules) identify(state tls.ConnectionState) (string, error) {
	if len(state.PeerCertificates) == 0 {
		return userPrefix + "ANONYMOUS", nil
	}
	subject, err := distinguishedName(state.PeerCertificates[0].RawSubject)
	if err != nil {
		return "", fmt.Errorf("the subject of the peer's certificate: %w", err)
	}
	user := rules.apply(subject)
	if user == "" {
		return "", fmt.Errorf("ssl.principal.mapping.rules has no name for the subject %q", subject)
	}
	return userPrefix + user, nil
}

func (rules principalRules) apply(subject string) string {
	for _, r := range rules {
		match := r.pattern.FindStringSubmatchIndex(subject)
		if match == nil {
			continue
		}
		user := string(r.pattern.ExpandString(nil, r.replacement, subject, match))
		switch r.toCase {
		case "L":
			return strings.ToLower(user)
		case "U":
			return strings.ToUpper(user)
		}
		return user
	}
	return ""
}

// attributeNames are those of RFC 2253. Java writes any other attribute as its number and its DER in hex.
var attributeNames = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O",
	"2.5.4.11": "OU", "0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

// relativeNameSET is a SET to encoding/asn1, because of its name.
type relativeNameSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// distinguishedName spells a subject as Java's X500Principal does, so that ACLs written for Kafka match.
// Go's own spelling reorders the attributes and names others.
func distinguishedName(der []byte) (string, error) {
	var sequence []relativeNameSET
	if _, err := asn1.Unmarshal(der, &sequence); err != nil {
		return "", err
	}
	var names []string
	for _, set := range slices.Backward(sequence) {
		var attributes []string
		for _, a := range set {
			name, known := attributeNames[a.Type.String()]
			if !known {
				name = a.Type.String()
			}
			var text string
			if _, err := asn1.Unmarshal(a.Value.FullBytes, &text); err == nil && known {
				attributes = append(attributes, name+"="+escapeAttribute(text))
			} else {
				attributes = append(attributes, name+"=#"+hex.EncodeToString(a.Value.FullBytes))
			}
		}
		names = append(names, strings.Join(attributes, "+"))
	}
	return strings.Join(names, ","), nil
}

var (
	attributeSpecials = regexp.MustCompile(`[,=+<>#;"\\]`)
	outerBlanks       = regexp.MustCompile(`^[ \r]+|[ \r]+$`)
)

func escapeAttribute(text string) string {
	text = strings.ReplaceAll(attributeSpecials.ReplaceAllString(text, `\$0`), "\x00", `\00`)
	return outerBlanks.ReplaceAllStringFunc(text, strings.NewReplacer(" ", `\ `, "\r", "\\\r").Replace)
}
