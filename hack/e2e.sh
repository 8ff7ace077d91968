#!/usr/bin/env bash
# Usage: e2e.sh [workers | soak | ecosystem | conformance MODE]
# Runs one suite of test/e2e inside a test cluster of its shape. A cluster that was already up is used and left; otherwise
# none remains.
set -euo pipefail
source "$(dirname "$0")/cluster/cluster.sh"
cd "$ROOT"

build() { make --no-print-directory "$@" IMG=; }

"$SCRIPTS/check.sh"
suite=${1-} skip=${E2E_SKIP:-^$}
# The cluster has no way out, so all that the tests need is built first.
build image tools tenant-programs
case $suite in
  '')
    export NODES=1 IP_FAMILY=IPv4
    skip+='|^Test(Workers|Soak|Ecosystem|Conformance)'
    build dist
    # A machine's network plugin.
    build bin/kube-router
    hack/seaweedfs.sh
    ;;
  workers | soak) export NODES=3 ;;
  ecosystem)
    export NODES=1 IP_FAMILY=IPv4
    build ecosystem-programs
    ;;
  conformance)
    case ${2-} in
      Nodes) export NODES=2 IP_FAMILY=IPv4 ;;
      Host) export NODES=3 IP_FAMILY=IPv4 ;;
      *) fail "MODE is \"${2-}\"; give Host or Nodes." ;;
    esac
    suite+=$2
    build conformance-programs
    "$SCRIPTS/packages.sh" dig:bind9-dnsutils nc:netcat-openbsd curl:curl
    "$SCRIPTS/conformance-images.sh" bin/conformance-images
    ;;
  *) fail "Usage: $0 [workers | soak | ecosystem | conformance MODE]" ;;
esac
go test -c -vet=off -o bin/e2e.test ./test/e2e

# xargs splits as a shell would, quotes included, but expands nothing.
flags=$(xargs -r printf '%s\n' <<<"${E2E_FLAGS-}")
# The tests mostly wait, so more of them run at once than there may be processors.
arguments=(-test.v -test.timeout=150m -test.parallel=4 "-test.run=^Test${suite^}" "-test.skip=$skip")
[[ -z $flags ]] || mapfile -t -O "${#arguments[@]}" arguments <<<"$flags"

# These need no cluster: the first makes a network of its own, and the second runs an S3 server on loopback.
[[ -n $flags$suite ]] || go test -vet=off -count=1 ./test/e2e/proxy ./test/e2e/s3

node_pid >/dev/null || trap '"$SCRIPTS/down.sh"' EXIT
build cluster
APISTACK_IMAGE=$("$SCRIPTS/load.sh" dist/apistack-image.tar)
"$SCRIPTS/images.sh" tenant
GATEWAY_API=$(go list -m -f '{{.Dir}}' sigs.k8s.io/gateway-api)
export APISTACK_IMAGE GATEWAY_API

cd test/e2e
if ! "$RUN/exec" "$ROOT/bin/e2e.test" "${arguments[@]}"; then
  "$SCRIPTS/diagnose.sh"
  fail 'The end-to-end tests failed. Their output is above the diagnostics.'
fi
