package e2e

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"
)

// ledgerStopTime is how long a node may take to save its ledger, once it has drained.
const ledgerStopTime = 8 * time.Second

// A manifest has the fields of a Kubernetes object that concern weir.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Service  string                                     `yaml:"serviceName"`
		Claims   []struct{ Metadata struct{ Name string } } `yaml:"volumeClaimTemplates"`
		Template struct {
			Spec struct {
				Grace      int `yaml:"terminationGracePeriodSeconds"`
				Containers []struct {
					Env []struct {
						Name, Value string
						From        struct {
							Secret struct{ Key string } `yaml:"secretKeyRef"`
						} `yaml:"valueFrom"`
					}
					Mounts []struct {
						Name string
						Path string `yaml:"mountPath"`
					} `yaml:"volumeMounts"`
					Startup   probe `yaml:"startupProbe"`
					Liveness  probe `yaml:"livenessProbe"`
					Readiness probe `yaml:"readinessProbe"`
				}
			}
		}
	}
}

type probe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

// manifests returns the objects by kind and name, and the text of all files.
func manifests(t *testing.T) (all map[string]manifest, text string) {
	t.Helper()
	all = map[string]manifest{}
	files, _ := filepath.Glob("../deploy/kubernetes/*.yaml")
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		text += string(data)
		for documents := yaml.NewDecoder(strings.NewReader(string(data))); ; {
			var m manifest
			if err := documents.Decode(&m); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatalf("%s: %v", file, err)
			}
			all[m.Kind+"/"+m.Metadata.Name] = m
		}
	}
	return all, text
}

func TestKubernetesManifestsFitTheBinary(t *testing.T) {
	t.Parallel()
	all, text := manifests(t)
	set := all["StatefulSet/weir"].Spec
	pod := set.Template.Spec
	if len(pod.Containers) != 1 {
		t.Fatal("there is no StatefulSet named weir with one container")
	}
	c, help := pod.Containers[0], runWeir(t, nil, "", "serve", "--help").stdout

	values, env := map[string]string{}, []string{}
	for _, v := range c.Env {
		if key := v.From.Secret.Key; key != "" {
			wantText(t, text, "--from-literal="+key+"=")
			v.Value = jwtSecret
		}
		if strings.HasPrefix(v.Name, "WEIR_") && !strings.Contains(help, "($"+v.Name+")") && !strings.Contains(help, " "+v.Name+".") {
			t.Errorf("weir serve has no variable %s", v.Name)
		}
		// These name hosts that only the cluster has.
		if values[v.Name] = v.Value; !strings.Contains(v.Value, "://") {
			env = append(env, v.Name+"="+v.Value)
		}
	}
	delay, _ := time.ParseDuration(values["WEIR_DRAIN_DELAY"])
	timeout, _ := time.ParseDuration(values["WEIR_DRAIN_TIMEOUT"])
	if grace := time.Duration(pod.Grace) * time.Second; delay == 0 || timeout == 0 || delay+timeout+ledgerStopTime >= grace {
		t.Errorf("a drain of %v and %v, and saving the ledger, do not fit a grace period of %v", delay, timeout, grace)
	}
	for variable, service := range map[string]string{"WEIR_REDIS": "weir-redis", "WEIR_DATABASE": "weir-postgres"} {
		if _, ok := all["Service/"+service]; !ok || !strings.Contains(values[variable], "@"+service+":") {
			t.Errorf("%s does not lead to a Service named %s", variable, service)
		}
	}
	if _, ok := all["Service/"+set.Service]; !ok {
		t.Errorf("there is no Service named %q", set.Service)
	}
	mounted := map[string]string{}
	for _, m := range c.Mounts {
		mounted[m.Path] = m.Name
	}
	if len(set.Claims) != 1 || mounted[path.Dir(values["WEIR_LEDGER_DIR"])] != set.Claims[0].Metadata.Name {
		t.Errorf("the ledger's folder %q is not on a claimed volume", values["WEIR_LEDGER_DIR"])
	}
	policy, ok := all["ConfigMap/weir-policy"].Data[path.Base(values["WEIR_POLICY"])]
	if !ok || mounted[path.Dir(values["WEIR_POLICY"])] != "policy" {
		t.Fatalf("the ConfigMap is not mounted as %s", values["WEIR_POLICY"])
	}

	// The harness's flags win over the variables for the listeners and the policy.
	g := start(t, setup{policy: policy, env: env, args: []string{"--drain-delay", "0s", "--ledger-dir", t.TempDir()}})
	for _, p := range []probe{c.Startup, c.Liveness, c.Readiness} {
		if p.Get.Port != "admin" {
			t.Errorf("the probe %+v is not on the admin port", p)
		}
		wantStatus(t, g.do(http.MethodGet, g.admin, p.Get.Path), http.StatusOK, "ok")
	}
	wantStatus(t, g.do(http.MethodGet, g.admin, "/v1/status", bearer(values["WEIR_ADMIN_TOKEN"])...), http.StatusOK)
	if warnings := g.Lines(`"level":"WARN"`); len(warnings) > 0 {
		t.Errorf("weir warns: %q", warnings)
	}
}

// Both leave the ledger's folder at its default, which is in the working folder.
func TestUnitAndImageKeepTheLedger(t *testing.T) {
	t.Parallel()
	const defaultDrain = 20 * time.Second
	wantText(t, runWeir(t, nil, "", "serve", "--help").stdout, "--drain-delay=0s", "--drain-timeout="+defaultDrain.String())
	for file, patterns := range map[string]struct{ lasting, working, stopSeconds string }{
		"weir.service": {`\nStateDirectory=(\S+)`, `\nWorkingDirectory=/var/lib/(\S+)`, `\nTimeoutStopSec=(\d+)`},
		"Dockerfile":   {`\nVOLUME (\S+)`, `(?s).*\nWORKDIR (\S+)`, `--stop-timeout (\d+)`},
	} {
		text, err := os.ReadFile(filepath.Join("..", "deploy", file))
		if err != nil {
			t.Fatal(err)
		}
		setting := func(pattern string) string {
			m := regexp.MustCompile(pattern).FindSubmatch(text)
			if m == nil {
				t.Fatalf("%s has nothing like %s", file, pattern)
			}
			return string(m[1])
		}
		if lasting, working := setting(patterns.lasting), setting(patterns.working); lasting != working {
			t.Errorf("%s works in %s, and keeps %s", file, working, lasting)
		}
		if stop, _ := time.ParseDuration(setting(patterns.stopSeconds) + "s"); stop <= defaultDrain+ledgerStopTime {
			t.Errorf("%s gives a stop %v, which is too little to drain and save the ledger", file, stop)
		}
	}
}
