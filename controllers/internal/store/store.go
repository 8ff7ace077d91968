// Package store finds the etcd of a DataStore, and keeps the records of who owns its ranges. Those are Secrets in the
// operator's namespace, where no tenant can write.
package store

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"apistack.dev/apistack/api/v1alpha1"
	"apistack.dev/apistack/controllers/internal/child"
	"apistack.dev/apistack/controllers/internal/outcome"
	"apistack.dev/apistack/internal/pki"
	"apistack.dev/apistack/internal/programs/etcd"
	"apistack.dev/apistack/internal/render/workload"
)

// KeyringKey holds the keyring in the keys Secret of a stack or a DataStore.
const KeyringKey = "keyring.json"

// Stores are the DataStores of the cluster.
type Stores struct {
	// Client reads DataStores from the cache, and Live reads Secrets from the API server.
	Client client.Client
	Live   client.Reader
	// Namespace is the operator's.
	Namespace string
}

// Get returns a DataStore, or an obstacle if there is none.
func (s Stores) Get(ctx context.Context, name string) (*v1alpha1.DataStore, error) {
	found, err := child.Get[v1alpha1.DataStore](ctx, s.Client, "", name)
	if found == nil && err == nil {
		return nil, outcome.Waiting(v1alpha1.ReasonWaitingForDataStore, "DataStore %q does not exist", name)
	}
	return found, err
}

// Endpoints are where stacks find a DataStore's etcd.
func (s Stores) Endpoints(store *v1alpha1.DataStore) []string {
	if external := store.Spec.External; external != nil {
		return external.Endpoints
	}
	return []string{workload.ForDataStore(store, s.Namespace).EtcdURL()}
}

// Admits returns an obstacle unless stacks of a namespace may use a DataStore.
func (s Stores) Admits(ctx context.Context, store *v1alpha1.DataStore, namespace string) error {
	found, err := child.Get[corev1.Namespace](ctx, s.Live, "", namespace)
	if err != nil {
		return fmt.Errorf("reading namespace %s: %w", namespace, err)
	}
	allowed, err := metav1.LabelSelectorAsSelector(store.Spec.AllowedNamespaces)
	if err != nil || found == nil || !allowed.Matches(labels.Set(found.Labels)) {
		return outcome.Stalled(v1alpha1.ReasonNotAllowed, "spec.allowedNamespaces of DataStore %q does not admit namespace %s", store.Name, namespace)
	}
	return nil
}

// Access is what it takes to administer an etcd, and to let tenants in.
type Access struct {
	pki.EtcdAuthority
	// Dial connects as an administrator.
	Dial func() (*etcd.Client, error)
}

// Access reads the keys of a DataStore.
func (s Stores) Access(ctx context.Context, store *v1alpha1.DataStore, now time.Time) (*Access, error) {
	if store.Spec.External != nil {
		return s.externalAccess(ctx, store.Spec.External, now)
	}
	secret, err := s.secret(ctx, workload.ForDataStore(store, s.Namespace).KeysSecretName())
	if err != nil {
		return nil, err
	}
	ring, err := pki.ParseKeyring(secret.Data[KeyringKey])
	if err != nil {
		return nil, outcome.Stalled(v1alpha1.ReasonKeysLost, "Secret %s/%s is damaged: %v", s.Namespace, secret.Name, err)
	}
	admin, err := ring.EtcdAdminTLS(now)
	return &Access{EtcdAuthority: ring.EtcdAuthority(), Dial: func() (*etcd.Client, error) { return etcd.DialService(s.Endpoints(store), admin) }}, err
}

func (s Stores) externalAccess(ctx context.Context, spec *v1alpha1.ExternalEtcd, now time.Time) (*Access, error) {
	const adminField, caField = "spec.external.admin", "spec.external.clientCA"
	admin, secret, err := s.keyPair(ctx, spec.Admin.SecretName, now)
	if err != nil {
		return nil, outcome.InField(adminField, err)
	}
	serverCAs, roots := secret.Data[pki.CACert], x509.NewCertPool()
	if !roots.AppendCertsFromPEM(serverCAs) {
		return nil, outcome.Stalled(v1alpha1.ReasonInvalidSpec, "%s: Secret %s/%s has no certificate under %s", adminField, s.Namespace, secret.Name, pki.CACert)
	}
	// Tenants get the bundle, and must not get a key that was pasted in with it.
	if serverCAs, err = pki.CertificatesOnly(serverCAs); err != nil {
		return nil, outcome.Stalled(v1alpha1.ReasonInvalidSpec, "%s: %s of Secret %s/%s: %v", adminField, pki.CACert, s.Namespace, secret.Name, err)
	}
	issuer, secret, err := s.keyPair(ctx, spec.ClientCA.SecretName, now)
	if err != nil {
		return nil, outcome.InField(caField, err)
	}
	if !issuer.Cert.IsCA {
		return nil, outcome.Stalled(v1alpha1.ReasonInvalidSpec, "%s: the certificate in Secret %s/%s is not a CA's", caField, s.Namespace, secret.Name)
	}
	return &Access{
		EtcdAuthority: pki.EtcdAuthority{Issuer: issuer, ServerCAs: serverCAs},
		Dial: func() (*etcd.Client, error) {
			return etcd.Dial(spec.Endpoints, &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{admin.TLS()}})
		},
	}, nil
}

func (s Stores) keyPair(ctx context.Context, name string, now time.Time) (*pki.KeyPair, *corev1.Secret, error) {
	secret, err := s.secret(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	pair, err := pki.ParseKeyPair(secret.Data[pki.TLSCert], secret.Data[pki.TLSKey])
	switch {
	case err != nil:
		return nil, nil, outcome.Stalled(v1alpha1.ReasonInvalidSpec, "Secret %s/%s has no matching %s and %s", s.Namespace, name, pki.TLSCert, pki.TLSKey)
	case now.After(pair.Cert.NotAfter):
		return nil, nil, outcome.Stalled(v1alpha1.ReasonInvalidSpec, "the certificate in Secret %s/%s expired on %s", s.Namespace, name, pair.Cert.NotAfter.Format(time.RFC3339))
	}
	return pair, secret, nil
}

func (s Stores) secret(ctx context.Context, name string) (*corev1.Secret, error) {
	secret, err := child.Get[corev1.Secret](ctx, s.Live, s.Namespace, name)
	if secret == nil && err == nil {
		return nil, outcome.Waiting(v1alpha1.ReasonWaitingForSecret, "Secret %s/%s does not exist", s.Namespace, name)
	}
	return secret, err
}
