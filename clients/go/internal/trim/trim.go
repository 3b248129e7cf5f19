// Package trim leaves of an object only what retryd reads, so that a pod's environment and arguments stay with the
// caller.
//
// In fields.json, true keeps a value whole, an object keeps its own keys, and a word names one of the rules below.
package trim

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
)

//go:embed fields.json
var fieldsFile []byte

var allFields = sync.OnceValue(func() (fields map[string]any) {
	// The tests read the same file.
	_ = json.Unmarshal(fieldsFile, &fields)
	return fields
})

// Kind is what an object is, and what it is sent for.
type Kind struct {
	name      string
	forAPatch bool
}

// A patch to a PodToPatch applies to the whole pod too.
var (
	Pod        = Kind{name: "pod"}
	PodToPatch = Kind{name: "pod", forAPatch: true}
	Host       = Kind{name: "host"}
	Event      = Kind{name: "event"}
)

// Text is the trimmed object's JSON.
func (k Kind) Text(whole []byte) (string, error) {
	decoder := json.NewDecoder(bytes.NewReader(whole))
	decoder.UseNumber()
	var object any
	if err := decoder.Decode(&object); err != nil {
		return "", err
	}
	text, err := json.Marshal(k.keep(object, allFields()[k.name]))
	return string(text), err
}

func (k Kind) keep(value, fields any) any {
	if fields == true {
		return value
	}
	if fields == "environment" {
		return environment(value)
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			value[i] = k.keep(item, fields)
		}
	case map[string]any:
		wanted, _ := fields.(map[string]any)
		for key, inner := range value {
			if fields == "annotations" {
				value[key] = k.annotation(key, inner)
			} else if wanted[key] == nil {
				delete(value, key)
			} else {
				value[key] = k.keep(inner, wanted[key])
			}
		}
	}
	return value
}

// Every key stays, or a patch could remove them all. A patch must also fit within the limit on their size.
func (k Kind) annotation(key string, text any) any {
	prefixes, _ := allFields()["annotations"].([]any)
	if slices.ContainsFunc(prefixes, func(prefix any) bool { return strings.HasPrefix(key, fmt.Sprint(prefix)) }) {
		return text
	}
	if k.forAPatch {
		return strings.Repeat(" ", len(fmt.Sprint(text)))
	}
	return ""
}

// Only Argo's template says which containers are the step, and how it is retried.
func environment(value any) []any {
	variables, _ := value.([]any)
	for _, variable := range variables {
		if variable, _ := variable.(map[string]any); variable["name"] == "ARGO_TEMPLATE" {
			if text, err := (Kind{name: "argo_template"}).Text(fmt.Append(nil, variable["value"])); err == nil {
				return []any{map[string]any{"name": "ARGO_TEMPLATE", "value": text}}
			}
		}
	}
	return []any{}
}
