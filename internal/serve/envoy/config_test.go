package envoy

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	bootstrap "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

func TestShippedConfigurationIsValid(t *testing.T) {
	text, err := os.ReadFile("../../../deploy/envoy/envoy.yaml")
	if err != nil {
		t.Fatal(err)
	}
	// The cost that is given as a comment has to be valid too.
	text = regexp.MustCompile(`# (- actions:|  hits_addend:)`).ReplaceAll(text, []byte("$1"))
	var tree any
	if err := yaml.Unmarshal(text, &tree); err != nil {
		t.Fatal(err)
	}
	if text, err = json.Marshal(tree); err != nil {
		t.Fatal(err)
	}
	var config bootstrap.Bootstrap
	if err := protojson.Unmarshal(text, &config); err != nil {
		t.Fatal(err)
	}

	// The walk opens each typed_config, which validation alone does not.
	keys, costs := 0, 0
	err = protorange.Range(config.ProtoReflect(), func(path protopath.Values) error {
		m, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok {
			return nil
		}
		if action, ok := m.Interface().(*route.RateLimit_Action_RequestHeaders); ok {
			if keys++; !slices.Contains(entryKeys, action.DescriptorKey) {
				t.Errorf("weir does not know the entry %q", action.DescriptorKey)
			}
		}
		if descriptor, ok := m.Interface().(*route.RateLimit); ok {
			if !strings.Contains(path.Path.String(), "typed_per_filter_config") {
				t.Errorf("Envoy would ignore a hits_addend at %s", path.Path)
			}
			if descriptor.HitsAddend != nil {
				costs++
			}
		}
		if v, ok := m.Interface().(interface{ ValidateAll() error }); ok {
			return v.ValidateAll()
		}
		return nil
	})
	if err != nil || keys == 0 || costs != 1 {
		t.Errorf("found %d entries, %d costs, and the error %v", keys, costs, err)
	}
}
