package envoyconf

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/weir/weir/internal/config/yamldoc"
)

// ownField finds the start of a rate limit configuration in text that is not valid YAML.
var ownField = regexp.MustCompile(`(?m)^(domain|descriptors) *:`)

// unwrap replaces each Kubernetes manifest with the rate limit configurations in its ConfigMaps.
func unwrap(files []File) ([]File, error) {
	u := unwrapper{room: maxBytes}
	for _, f := range files {
		objects := kubernetesObjects(f.Text)
		if objects == nil {
			u.files = append(u.files, f)
			continue
		}
		before := len(u.files)
		for _, object := range objects {
			if err := u.addConfigMap(f.Path, object); err != nil {
				return nil, err
			}
		}
		if len(u.files) == before {
			return nil, &yamldoc.Error{File: f.Path, Line: objects[0].Line, Err: errors.New(
				`this is a Kubernetes manifest, and no ConfigMap in it has a file with a "domain" and its "descriptors": name the one that does`)}
		}
	}
	return u.files, nil
}

type unwrapper struct {
	files []File
	room  int // in bytes, for the files that come from ConfigMaps
}

// addConfigMap leaves out other kinds of object, and the data of other programs.
func (u *unwrapper) addConfigMap(path string, object *yaml.Node) error {
	if field(object, "kind").Value != "ConfigMap" {
		return nil
	}
	data := field(object, "data").Content
	for i := 0; i+1 < len(data); i += 2 {
		name, value := data[i].Value, data[i+1]
		if !isConfiguration(value.Value) {
			continue
		}
		f := File{Path: fmt.Sprintf("%s (%.100s)", path, name), Text: value.Value}
		if value.Style&yaml.LiteralStyle != 0 {
			// A block after a | keeps its lines, so they can be numbered as the manifest's.
			f = File{Path: path, Text: strings.Repeat("\n", value.Line) + value.Value}
		}
		u.files = append(u.files, f)
		u.room -= len(f.Text)
		if u.room < 0 || len(u.files) > maxFiles {
			return fmt.Errorf("%s: its ConfigMaps are over 16 MiB or 1,000 files: check that it is the right path", path)
		}
	}
	return nil
}

func isConfiguration(text string) bool {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil || len(document.Content) == 0 {
		return ownField.MatchString(text)
	}
	return field(document.Content[0], "domain").Kind != 0 || field(document.Content[0], "descriptors").Kind != 0
}

// kubernetesObjects returns those of a manifest, which may have several documents, or be the
// List that kubectl prints. For any other text it returns nil, and leaves its faults to Parse.
func kubernetesObjects(text string) (objects []*yaml.Node) {
	if !strings.Contains(text, "kind") {
		return nil
	}
	documents, _ := yamldoc.Documents([]byte(text)) // none if it is not valid
	for _, document := range documents {
		top := document.Content[0]
		if field(top, "kind").Value == "" || field(top, "domain").Kind != 0 {
			return nil
		}
		objects = append(objects, top)
		objects = append(objects, field(top, "items").Content...)
	}
	return objects
}

// field returns a mapping's value of that name, or the zero Node.
func field(mapping *yaml.Node, name string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i+1]
		}
	}
	return new(yaml.Node)
}
