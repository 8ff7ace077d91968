package syncer

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"

	"k8s.io/client-go/util/keyutil"
)

var (
	curves  = map[string]elliptic.Curve{"ECDSAP256": elliptic.P256(), "ECDSAP384": elliptic.P384(), "ECDSAP521": elliptic.P521()}
	rsaBits = map[string]int{"RSA3072": 3072, "RSA4096": 4096}
)

// newKey returns one of a pod certificate's keyType, as PKCS #8 in PEM.
func newKey(keyType string) (_ []byte, err error) {
	var key crypto.Signer
	switch {
	case curves[keyType] != nil:
		key, err = ecdsa.GenerateKey(curves[keyType], rand.Reader)
	case rsaBits[keyType] != 0:
		key, err = rsa.GenerateKey(rand.Reader, rsaBits[keyType])
	case keyType == "ED25519":
		_, key, err = ed25519.GenerateKey(rand.Reader)
	default:
		err = unavailable{fmt.Errorf("keyType %q is not known", keyType)}
	}
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: keyutil.PrivateKeyBlockType, Bytes: der}), err
}

// proofOf returns an empty certificate request, which shows that its sender has a key.
func proofOf(encoded []byte) ([]byte, error) {
	key, err := keyutil.ParsePrivateKeyPEM(encoded)
	if err != nil {
		return nil, err
	}
	return x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
}
