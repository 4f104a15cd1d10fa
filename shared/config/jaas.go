package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// loginModule is one entry of sasl.jaas.config.
type loginModule struct {
	class   string
	options map[string]Secret
}

var (
	// jaasToken matches blanks or a comment, or else captures a quoted string, a sign or a word.
	jaasToken = regexp.MustCompile(
		`^(?s:\s+|//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[=;]|[^\s"'=;]+))`)
	jaasEscape = regexp.MustCompile(`(?s)\\([0-3][0-7]{2}|[0-7]{1,2}|.)`)
	jaasFlags  = []string{"required", "requisite", "sufficient", "optional"}
)

// parseJAAS reads `CLASS FLAG name=value ...;` any number of times. Its errors quote nothing, since any word
// may be part of a password.
func parseJAAS(text string) ([]loginModule, error) {
	var modules []loginModule
	var entry []string
	for text != "" {
		match := jaasToken.FindStringSubmatch(text)
		if match == nil {
			return nil, errors.New("has a quote that is not closed")
		}
		switch text = text[len(match[0]):]; match[1] {
		case "":
		case ";":
			m, err := parseLoginModule(entry)
			if err != nil {
				return nil, err
			}
			modules, entry = append(modules, m), nil
		default:
			if entry == nil && match[1][0] == '#' {
				return nil, errors.New("is followed by a #, but a comment needs a line of its own")
			}
			if strings.IndexAny(match[1], "“”„‘’") == 0 {
				return nil, errors.New("has a typographic quote, which would become part of a name or password")
			}
			entry = append(entry, match[1])
		}
	}
	if entry != nil {
		return nil, errors.New(`does not end in a semicolon (a line that goes on must end in \)`)
	}
	return modules, nil
}

func parseLoginModule(tokens []string) (loginModule, error) {
	if len(tokens) < 2 || !slices.Contains(jaasFlags, strings.ToLower(tokens[1])) {
		return loginModule{}, errors.New("does not start with a login module and the word required")
	}
	m := loginModule{class: tokens[0], options: map[string]Secret{}}
	for i, option := range slices.Collect(slices.Chunk(tokens[2:], 3)) {
		if len(option) < 3 || option[0] == "=" || option[1] != "=" || option[2] == "=" {
			return m, fmt.Errorf("has a mistake in its option number %d", i+1)
		}
		m.options[unquoteJAAS(option[0])] = Secret(unquoteJAAS(option[2]))
	}
	return m, nil
}

// unquoteJAAS has the escapes of Java's StreamTokenizer.
func unquoteJAAS(token string) string {
	if token[0] != '"' && token[0] != '\'' {
		return token
	}
	return jaasEscape.ReplaceAllStringFunc(token[1:len(token)-1], func(escape string) string {
		if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
			return string(rune(code))
		}
		if at := strings.Index("abfnrtv", escape[1:]); at >= 0 {
			return "\a\b\f\n\r\t\v"[at : at+1]
		}
		return escape[1:]
	})
}
