package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/magiconair/properties"
	"github.com/spf13/viper"
)

// Sources says where a server's settings come from, besides the process's environment.
type Sources struct {
	Overrides []string          // Each is key=value. A later one wins.
	File      string            // A properties file, or "".
	Defaults  map[string]string // The program's own, which every other source beats.

	// Mistakes are those that the program found elsewhere, to be listed with the rest.
	Mistakes []string
	// CheckRoles, unless it is nil, says why the program cannot run a node that is or is not a broker.
	CheckRoles func(isBroker bool) error
}

// Load reads, from strongest to weakest, the overrides, KAFKA_CFG_*, KAFKA_* and OTEL_* variables, the file and
// the defaults. Its error lists every mistake with the file or variable that it is in.
func Load(s Sources) (*Config, error) {
	b, err := gather(s)
	if err != nil {
		return nil, err
	}
	return b.build()
}

// LoadAdminAddr returns admin.http.listen, or "", and judges no other setting. A container's health check sees
// only the part of a configuration that is in the environment.
func LoadAdminAddr(s Sources) (string, error) {
	b, err := gather(s)
	if err != nil {
		return "", err
	}
	if !b.sound(keyAdminListen) {
		_, err = b.build()
		return "", err
	}
	return string(b.get(keyAdminListen)), nil
}

func gather(s Sources) (*builder, error) {
	// With viper's usual delimiter, max.connections and max.connections.per.ip would overwrite each other.
	v := viper.NewWithOptions(viper.KeyDelimiter("::"), viper.WithDecoderRegistry(propertiesDecoder{}))
	for name, text := range s.Defaults {
		v.SetDefault(name, text)
	}
	origins := map[string]string{}
	if s.File != "" {
		if err := readFile(v, s.File); err != nil {
			return nil, err
		}
		for _, name := range v.AllKeys() {
			if v.InConfig(name) {
				origins[name] = s.File
			}
		}
	}
	for name, variable := range settingVariables(os.Environ()) {
		v.MustBindEnv(name, variable)
		origins[name] = variable
	}
	for _, override := range s.Overrides {
		name, text, ok := strings.Cut(override, "=")
		if name = strings.ToLower(strings.TrimSpace(name)); !ok || name == "" {
			mistake := "--override takes key=value"
			if brokerKeys[name] != nil { // Anything else may be a piece of a password.
				mistake += fmt.Sprintf(", not %q", override)
			}
			s.Mistakes = append(s.Mistakes, mistake)
			continue
		}
		v.Set(name, text)
		origins[name] = "--override"
	}
	if s.File != "" && len(origins) == 0 {
		// More likely a failed copy than a wish to found a new cluster in the working directory.
		return nil, fmt.Errorf("%s: the file sets nothing; restore it, or omit it for the defaults", s.File)
	}
	settings := map[string]string{}
	for _, name := range v.AllKeys() {
		settings[name] = v.GetString(name) // viper's typed getters turn a mistake into 0.
	}
	b := newBuilder(settings, origins)
	b.mistakes, b.checkRoles = append(b.mistakes, s.Mistakes...), s.CheckRoles
	return b, nil
}

func readFile(v *viper.Viper, path string) error {
	const maxFileBytes = 1 << 20
	f, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot read the configuration: %w", err)
	}
	defer func() { _ = f.Close() }() // It was only read.
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return fmt.Errorf("cannot read the configuration: %w", err)
	}
	if len(data) > maxFileBytes {
		return fmt.Errorf("%s: over 1 MiB is too large for a properties file; check the path", path)
	}
	v.SetConfigType("properties")
	if err := v.ReadConfig(bytes.NewReader(data)); err != nil {
		return fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	}
	return nil
}

// propertiesDecoder teaches viper Java's properties format, as one flat map.
type propertiesDecoder struct{}

func (d propertiesDecoder) Decoder(string) (viper.Decoder, error) { return d, nil }

func (propertiesDecoder) Decode(data []byte, into map[string]any) error {
	if bytes.IndexByte(data, 0) >= 0 {
		return errors.New("the file holds zero bytes, so it is binary or UTF-16; save it as UTF-8 text")
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The library misreads a continued line that ends in CRLF, and refuses a last line that is a bare key.
	parsed, err := loader.LoadBytes(append(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), '\n'))
	if err != nil {
		return err
	}
	for _, name := range parsed.Keys() {
		folded := strings.ToLower(name)
		if _, taken := into[folded]; taken { // viper folds case too, and would keep either at random.
			return fmt.Errorf("%q is set twice, in different case; remove one", folded)
		}
		into[folded], _ = parsed.Get(name)
	}
	return nil
}

var (
	// foreignVariable matches what Kafka's scripts and images read themselves, and what Docker and Kubernetes
	// inject for a service whose name starts with "kafka".
	foreignVariable = regexp.MustCompile(`^KAFKA_(HOME|VERSION|DEBUG|(LOG4J|TOOLS|JMX)_.*|` +
		`(.*_)?(OPTS|PORT|PORT_\d+_.*|SERVICE_HOST|SERVICE_PORT_.*))$`)
	variableSeparators = strings.NewReplacer("___", "-", "__", "_", "_", ".")
)

// settingVariables maps each key that the environment sets to its variable. An empty variable sets nothing.
func settingVariables(environ []string) map[string]string {
	variables := map[string]string{}
	for _, entry := range slices.Sorted(slices.Values(environ)) {
		variable, text, _ := strings.Cut(entry, "=")
		if name := otelKey(variable); name != "" && text != "" && variables[name] == "" { // KAFKA_ sorts first
			variables[name] = variable
		}
		rest, ok := strings.CutPrefix(variable, "KAFKA_")
		if !ok || text == "" || foreignVariable.MatchString(variable) {
			continue
		}
		rest, strong := strings.CutPrefix(rest, "CFG_")
		name := variableSeparators.Replace(strings.ToLower(rest))
		if _, taken := variables[name]; name != "" && (strong || !taken) {
			variables[name] = variable
		}
	}
	return variables
}
