package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// These readers know only the forms that deploy/ uses. `make lint-deploy` checks the files' syntax.

func readCheckout(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("..", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func readYAML[Document any](t *testing.T, name string) (documents []Document) {
	t.Helper()
	for decoder := yaml.NewDecoder(strings.NewReader(readCheckout(t, name))); ; {
		var document Document
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents
		} else if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		documents = append(documents, document)
	}
}

// restOfLine returns what follows a pattern on the last line that starts with it.
func restOfLine(t *testing.T, text, start string) string {
	t.Helper()
	matches := regexp.MustCompile(`(?m)^`+start+`(.*)`).FindAllStringSubmatch(text, -1)
	if matches == nil {
		t.Fatalf("no line starts with %q in:\n%s", start, text)
	}
	return matches[len(matches)-1][1]
}

const dockerfile = "deploy/docker/Dockerfile"

// readImage returns a container that changes nothing about the image.
func readImage(t *testing.T) workload {
	text := readCheckout(t, dockerfile)
	w := workload{
		names: []string{"container"}, env: map[string]string{}, files: map[string]string{},
		volume: restOfLine(t, text, "VOLUME "), workdir: restOfLine(t, text, "WORKDIR "),
	}
	if err := errors.Join(
		json.Unmarshal([]byte(restOfLine(t, text, "CMD ")), &w.command),
		json.Unmarshal([]byte(restOfLine(t, text, "HEALTHCHECK .* CMD ")), &w.check),
	); err != nil {
		t.Fatalf("the image has no shell, so its commands must be lists: %v", err)
	}
	for _, variable := range strings.Fields(restOfLine(t, text, "ENV ")) {
		if name, value, _ := strings.Cut(variable, "="); name != "PATH" {
			w.env[name] = value
		}
	}
	source, folder, _ := strings.Cut("deploy/"+restOfLine(t, text, "COPY deploy/"), " ")
	w.files[folder+path.Base(source)] = readCheckout(t, source)
	return w
}

type composeService struct {
	Build       struct{ Context, Dockerfile string }
	Command     []string
	Environment map[string]string
	Ports       []string
	Volumes     []string
}

// readCompose returns the services that run a server, controllers first, and all services by name.
func readCompose(t *testing.T, file string) (workloads []workload, services map[string]composeService) {
	project := readYAML[struct {
		Services map[string]composeService
		Volumes  map[string]any
	}](t, "deploy/compose/"+file)[0]
	services = project.Services
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(services))) {
		service, published := services[name], map[string]string{}
		for _, mapping := range service.Ports {
			parts := strings.Split(mapping, ":")
			if len(parts) != 3 || parts[0] != "127.0.0.1" {
				t.Fatalf("%s publishes %s, want 127.0.0.1 only", name, mapping)
			}
			published[parts[0]+":"+parts[1]] = parts[2]
		}
		// The validator checks the schema, but not what a name refers to.
		for _, mount := range service.Volumes {
			volume, _, _ := strings.Cut(mount, ":")
			if _, free := project.Volumes[volume]; !free && !strings.HasPrefix(volume, ".") {
				t.Fatalf("%s mounts %s, which is not declared or is another service's", name, volume)
			}
			delete(project.Volumes, volume)
		}
		if path.Join("deploy/compose", service.Build.Context, service.Build.Dockerfile) != dockerfile ||
			service.Command[0] == "klamm" {
			continue
		}
		w := readImage(t)
		w.names, w.command, w.published, w.files = []string{name}, service.Command, published, nil
		maps.Copy(w.env, service.Environment)
		_, w.volume, _ = strings.Cut(service.Volumes[0], ":")
		workloads = append(workloads, w)
	}
	return workloads, services
}

func readScrapeTargets(t *testing.T) (targets []string) {
	type config struct {
		Jobs []struct {
			Static []struct{ Targets []string } `yaml:"static_configs"`
		} `yaml:"scrape_configs"`
	}
	for _, job := range readYAML[config](t, "deploy/prometheus/prometheus.yml")[0].Jobs {
		for _, static := range job.Static {
			targets = append(targets, static.Targets...)
		}
	}
	return targets
}

// manifest holds what matters here of a ConfigMap, a Service or a StatefulSet.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		ClusterIP       string `yaml:"clusterIP"`
		PublishNotReady bool   `yaml:"publishNotReadyAddresses"`
		Selector        map[string]any
		ServiceName     string `yaml:"serviceName"`
		Replicas        int
		Template        struct {
			Metadata struct{ Labels map[string]any }
			Spec     struct{ Containers []podContainer }
		}
	}
}

type podContainer struct {
	Command []string
	EnvFrom []struct {
		ConfigMap struct{ Name string } `yaml:"configMapRef"`
	} `yaml:"envFrom"`
	Env []struct {
		Name, Value string
		From        struct {
			Field struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name string
		Port int `yaml:"containerPort"`
	}
	Liveness  podProbe `yaml:"livenessProbe"`
	Readiness podProbe `yaml:"readinessProbe"`
	Mounts    []struct {
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

type podProbe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

// readStatefulSets returns the pods in a namespace, controllers first.
func readStatefulSets(t *testing.T, namespace string) (workloads []workload) {
	var all []manifest
	for _, file := range []string{"settings", "controller", "broker"} {
		all = append(all, readYAML[manifest](t, "deploy/kubernetes/"+file+".yaml")...)
	}
	for _, set := range all {
		for index := 0; set.Kind == "StatefulSet" && index < set.Spec.Replicas; index++ {
			workloads = append(workloads, newPod(t, all, set, namespace, index))
		}
	}
	return workloads
}

func newPod(t *testing.T, all []manifest, set manifest, namespace string, index int) workload {
	name, container := fmt.Sprint(set.Metadata.Name, "-", index), set.Spec.Template.Spec.Containers[0]
	w := readImage(t)
	w.names, w.command, w.volume, w.files = []string{"pod-" + name}, container.Command, container.Mounts[0].Path, nil
	for _, m := range all {
		switch selects := m.Kind == "Service" && maps.Equal(m.Spec.Selector, set.Spec.Template.Metadata.Labels); {
		case m.Kind == "ConfigMap" && m.Metadata.Name == container.EnvFrom[0].ConfigMap.Name:
			maps.Copy(w.env, m.Data)
		case selects && m.Spec.ClusterIP != "None":
			w.names = append(w.names, m.Metadata.Name+"."+namespace)
		case selects && m.Metadata.Name == set.Spec.ServiceName && m.Spec.PublishNotReady:
			w.names = append(w.names, name+"."+m.Metadata.Name, name+"."+m.Metadata.Name+"."+namespace+".svc")
		}
	}
	fields := map[string]string{
		"metadata.name": name, "metadata.namespace": namespace,
		"metadata.labels['apps.kubernetes.io/pod-index']": strconv.Itoa(index),
	}
	for _, variable := range container.Env {
		value := variable.Value + fields[variable.From.Field.Path]
		for earlier, text := range w.env {
			value = strings.ReplaceAll(value, "$("+earlier+")", text)
		}
		w.env[variable.Name] = value
	}
	ports := map[string]int{}
	for _, p := range container.Ports {
		ports[p.Name] = p.Port
	}
	for _, probe := range []podProbe{container.Liveness, container.Readiness} {
		w.probes = append(w.probes, fmt.Sprintf("http://%s:%d%s", w.names[0], ports[probe.Get.Port], probe.Get.Path))
	}
	return w
}

// readUnit returns a role's service, with the role's template as its properties file.
func readUnit(t *testing.T, role string) workload {
	text := readCheckout(t, "deploy/systemd/klamm-"+role+".service")
	words := strings.Fields(restOfLine(t, text, "ExecStart="))
	return workload{
		names: []string{role}, command: words, check: append(slices.Clone(words), "--check-ready"),
		files:  map[string]string{words[1]: readCheckout(t, "configs/"+path.Base(words[1]))},
		volume: "/var/lib/" + restOfLine(t, text, "StateDirectory="), workdir: restOfLine(t, text, "WorkingDirectory="),
	}
}
