//go:build linux

package reconcile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// random matches what differs from one run to the next, or with any change of a flag: UIDs, times, slots, digests and IDs.
var random = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\dT[\d:.]+Z|\d{8}-\d{6}|\b[0-9a-f]{8,}\b|\b[A-Z2-7]{26}\b|\b[a-z2-7]{16}\b`)

var revisionName = regexp.MustCompile(`config-[0-9a-f]{10}`)

// mask makes text the same in every run. Revisions are numbered as they appear.
func (w *world) mask(text string) string {
	text = revisionName.ReplaceAllStringFunc(text, func(name string) string {
		if !slices.Contains(w.revisions, name) {
			w.revisions = append(w.revisions, name)
		}
		return fmt.Sprint("config-", slices.Index(w.revisions, name)+1)
	})
	return random.ReplaceAllString(strings.ReplaceAll(text, w.namespace, "ns"), "#")
}

// fields has the values of an object by their paths.
type fields map[string]string

// volatile matches the paths that the API server, etcd or chance decide.
var volatile = regexp.MustCompile(`^metadata\.(managedFields|resourceVersion|generation|uid|creationTimestamp)|clusterIP|nodePort|wakePort|^ports\.|` +
	`lastTransitionTime|\.size$|^binaryData\.view`)

func fieldsOf(object client.Object) fields {
	found := fields{}
	if object == nil {
		return found
	}
	encoded, _ := json.Marshal(object) // It was decoded from JSON.
	found.add("", encoded)
	maps.DeleteFunc(found, func(path, _ string) bool { return volatile.MatchString(path) })
	return found
}

func (f fields) add(path string, value json.RawMessage) {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	switch {
	case value[0] == '{' && json.Unmarshal(value, &object) == nil:
		for key, inner := range object {
			f.add(strings.TrimPrefix(path+"."+key, "."), inner)
		}
	case value[0] == '[' && json.Unmarshal(value, &list) == nil:
		for i, inner := range list {
			var condition struct{ Type, Status string }
			if json.Unmarshal(inner, &condition) != nil || condition.Status == "" {
				condition.Type = strconv.Itoa(i)
			}
			f.add(path+"."+condition.Type, inner)
		}
	default:
		f[path] = strings.Trim(string(value), `"`)
	}
}

// wording matches the paths that the record leaves out, since they are prose or repeat others.
var wording = regexp.MustCompile(`message$|observedGeneration$|conditions\.(Reconciling|Stalled)|conditions\.\w+\.type$|status\.selector`)

// summarized matches the start of paths that the record names without their values.
var summarized = regexp.MustCompile(`^(spec\.template\.spec|spec\.(in|e)gress|status\.(certificates|chain|warnings|stacks|retained)|data\..*|rules)`)

// record notes one of the operator's writes. The contents of the keys Secret are the operator's own business, so
// only their place among the other writes is noted.
func (w *world) record(done write) {
	object := cmp.Or(done.after, done.before)
	line := object.GetObjectKind().GroupVersionKind().Kind + " " + object.GetName()
	before, after := fieldsOf(done.before), fieldsOf(done.after)
	reached.Store(after["status.conditions.Ready.reason"], true)
	changes := sets.New[string]()
	for path := range sets.KeySet(before).Union(sets.KeySet(after)) {
		switch {
		case before[path] == after[path] || wording.MatchString(path):
		case summarized.MatchString(path):
			changes.Insert(summarized.FindString(path))
		default:
			changes.Insert(path + "=" + after[path])
		}
	}
	switch {
	case holdsKeys(object) && done.after != nil:
		line = "save " + line
	case done.before == nil:
		line = "create " + line
	case done.verb == "delete":
		line = "delete " + line
	case len(changes) == 0:
		return
	default:
		line = cmp.Or(done.subresource, done.verb) + " " + line + ": " + strings.Join(sets.List(changes), " ")
		line = strings.NewReplacer(" status.", " ", "conditions.", "", "metadata.", "", "apistack.dev/", "").Replace(line)
	}
	w.note(line)
}

func holdsKeys(object client.Object) bool {
	secret, ok := object.(*corev1.Secret)
	return ok && (secret.Data["keyring.json"] != nil || strings.HasPrefix(secret.Name, "apistack-range-"))
}

func (w *world) note(line string) {
	line = w.mask(line)
	// The copy of the keys in a DataStore follows each change of them.
	for i := len(w.log) - 1; i >= 0 && strings.HasPrefix(line, "save ") && strings.HasPrefix(w.log[i], "save "); i-- {
		if w.log[i] == line {
			return
		}
	}
	w.log = append(w.log, line)
}

// Eventf makes a world the operator's recorder of Events.
func (w *world) Eventf(regarding, _ runtime.Object, kind, reason, _, _ string, _ ...any) {
	if object, ok := regarding.(client.Object); ok {
		w.note(fmt.Sprintf("event %s: %s %s", object.GetName(), kind, reason))
	}
}

// end describes every object but pods, without what differs from one run to the next.
func (w *world) end() map[string]fields {
	objects := map[string]fields{}
	for _, object := range all[client.Object](w) {
		kind, masked := object.GetObjectKind().GroupVersionKind().Kind, fields{}
		found := fieldsOf(object)
		if secret, ok := object.(*corev1.Secret); ok {
			for key := range secret.Data {
				found["data."+key] = ""
			}
			if record := secret.Data["stack.json"]; record != nil && secret.Namespace == w.namespace {
				found.add("data.stack.json", record)
			}
		}
		for path, value := range found {
			if !etcdDecides.MatchString(path) {
				masked[w.mask(path)] = w.mask(value)
			}
		}
		if kind != "Pod" {
			objects[w.mask(kind+" "+object.GetNamespace()+"/"+object.GetName())] = masked
		}
	}
	return objects
}

var etcdDecides = regexp.MustCompile(`^data\.stack\.json\.(data\.|restore\.|etcd\.initialRevision)`)
