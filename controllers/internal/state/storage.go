package state

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/internal/programs/etcd/dataid"
	"apistack.dev/apistack/internal/render/serverconfig"
	"apistack.dev/apistack/internal/render/workload"
)

// A Location is where a stack's data is, or is to be. The zero value is a dedicated etcd.
type Location struct {
	Ephemeral bool   `json:"ephemeral,omitempty"`
	Store     string `json:"store,omitempty"`
	// Range is empty until one has been claimed in the Store.
	Range string `json:"range,omitempty"`
	Quota int64  `json:"quota,omitempty"`
}

// WantedLocation is the one that the settings ask for.
func (s *State) WantedLocation() Location { return LocationOf(s.Settings.Storage) }

// LocationOf has no Range.
func LocationOf(storage v1alpha1.Storage) Location {
	if shared := storage.DataStore; shared != nil {
		return Location{Store: shared.Name, Quota: workload.RangeQuota(shared)}
	}
	return Location{Ephemeral: storage.Ephemeral != nil}
}

// Is says whether two locations are in the same etcd.
func (l Location) Is(other Location) bool {
	return l.Store == other.Store && l.Ephemeral == other.Ephemeral
}

// Serves says whether an API server's pod keeps its data here.
func (l Location) Serves(pod *corev1.Pod) bool {
	return pod.Labels[workload.BackendLabel] == workload.Backend{Range: l.Range}.Label() && (l.Store == "" || l.Range != "")
}

// String has the form of status.storage.movingTo.
func (l Location) String() string {
	if l.Store != "" {
		return "dataStore/" + l.Store
	}
	return "dedicated"
}

// UsesOwnEtcd says whether the data is in an etcd of the stack's own, or on its way there.
func (s *State) UsesOwnEtcd() bool {
	return s.Location.Store == "" || s.Move != nil && s.Move.Step != MoveAbandoning && s.Move.To.Store == ""
}

// Data is what is known of the objects in etcd.
type Data struct {
	// Mark is empty until a server has answered.
	dataid.Mark
	// Since is when they began, if that was not with the keys.
	Since time.Time `json:"since,omitzero"`
	// MarkedAt is when the Mark was renewed, and Resting says that no server ran then.
	MarkedAt time.Time `json:"markedAt,omitzero"`
	Resting  bool      `json:"resting,omitempty"`
	// Slot is that of the last scheduled backup that it was renewed for.
	Slot string `json:"slot,omitempty"`
	// Lost is set for as long as etcd is known not to have them.
	Lost dataid.Loss `json:"lost,omitempty"`
}

// NewData is data that begins now.
func NewData(now time.Time) Data { return Data{Since: now.UTC().Truncate(time.Second)} }

// DataSince starts a series of backups, so that those of some data never take the place of those of other data.
func (s *State) DataSince() time.Time { return cmp.Or(s.Data.Since, s.Keyring.Created) }

// DataLost says whether etcd is known not to have the data.
func (s *State) DataLost() bool { return s != nil && s.Data.Lost != "" }

// A Move takes a stack's data to another location. Until its step is MoveFinishing, the source is the truth.
type Move struct {
	ID   string   `json:"id"`
	To   Location `json:"to"`
	Step MoveStep `json:"step"`
	// Attempt counts the copies that went out of date.
	Attempt int `json:"attempt,omitempty"`
	// Size is at least that of the data when the move began.
	Size int64 `json:"size,omitempty"`
	// DownSince is set while the destination does not answer.
	DownSince time.Time `json:"downSince,omitzero"`
	// StandbySince is when the copy was found complete.
	StandbySince time.Time `json:"standbySince,omitzero"`
	// From is set by the switch.
	From Location `json:"from,omitzero"`
	// SourceClosed is set before From is made to refuse its servers.
	SourceClosed bool `json:"sourceClosed,omitempty"`
}

// A MoveStep is how far a move has come.
type MoveStep string

// The steps of a move.
const (
	MovePreparing  MoveStep = "Preparing"
	MoveCopying    MoveStep = "Copying"
	MoveFinishing  MoveStep = "Finishing"
	MoveAbandoning MoveStep = "Abandoning"
)

// CuttingOver says whether a move may have paused writes.
func (s *State) CuttingOver() bool { return s != nil && s.Move != nil && s.Move.Step != MovePreparing }

// Switched says whether a move has made its copy the truth, and has yet to end.
func (s *State) Switched() bool { return s.Move != nil && s.Move.Step == MoveFinishing }

// A FailedMove keeps a move from being tried again, and writes from being paused again, until RetryAt or a new spec.
type FailedMove struct {
	Generation int64  `json:"generation"`
	Cause      string `json:"cause"`
	Tries      int    `json:"tries,omitempty"`
	// RetryAt is zero after the last try.
	RetryAt time.Time `json:"retryAt,omitzero"`
}

// A Restore is the backup that a stack's data came from, or is coming from.
type Restore struct {
	ID     string `json:"id"`
	Source string `json:"source"`
	Done   bool   `json:"done,omitempty"`

	File   workload.File `json:"file"`
	SHA256 string        `json:"sha256"`
	// Past is what the backup's data commits a stack to.
	Past serverconfig.Established `json:"past"`
	// InitialRevision is where an etcd of the stack's own starts. A shared one must reach MinRevision, unless it is
	// the one with ClusterID, which the backup was taken from.
	InitialRevision int64  `json:"initialRevision"`
	MinRevision     int64  `json:"minRevision,omitempty"`
	ClusterID       uint64 `json:"clusterID,string"`
}

// RestoreSource is the Source of the restore that a spec asks for.
func RestoreSource(from *v1alpha1.RestoreFrom) string {
	return fmt.Sprintf("%s%s, identity %s", from.BackupName, from.URL, cmp.Or(from.Identity, v1alpha1.IdentityKeep))
}

// Restoring says whether the data has yet to be filled in from a backup.
func (s *State) Restoring() bool { return s != nil && s.Restore != nil && !s.Restore.Done }
