#!/usr/bin/env bash
# Usage: bench.sh ROUNDS MEASURES
# Runs test/bench. The test cluster starts only after the other measures, which it would disturb. A cluster that was
# already up is used and left; otherwise none remains.
set -euo pipefail
source "$(dirname "$0")/cluster/cluster.sh"
cd "$ROOT"
rounds=$1 measures=$2

chosen() { tr , '\n' <<<"$measures" | sed -En "$1" | paste -sd , -; }

others=$(chosen '/^(gateway|cluster|host|pods|sleep|fleet)$/!p')
[[ -z $others ]] || bin/bench -rounds="$rounds" -measures="$others"

if [[ -n $(chosen '/^gateway$/p') ]]; then
  # The address is podIP of test/bench/gateway.go.
  network='ip link set lo up && ip address add 192.0.2.1/32 dev lo'
  isolated=(env PATH="$PATH:/usr/sbin:/sbin" unshare --net)
  ((EUID == 0)) || isolated+=(--map-root-user)
  if "${isolated[@]}" sh -c "$network"; then
    "${isolated[@]}" sh -c "$network"' && exec "$@"' sh bin/bench -rounds="$rounds" -measures=gateway
  else
    echo 'bench: leaving out the measure of the gateway, which needs ip, and root or user namespaces' >&2
  fi
fi

on_cluster=$(chosen '/^(cluster|host|pods|sleep|fleet)$/p')
[[ -n $on_cluster ]] || exit 0
if ((EUID != 0)); then
  echo 'bench: leaving out the measures on the test cluster, which need root' >&2
  exit 0
fi

"$SCRIPTS/check.sh"
make --no-print-directory image bin/helm IMG= >&2
if [[ -n $(chosen '/^pods$/p') ]]; then
  make --no-print-directory bin/kwok >&2
  stages=$(go -C hack/kwok list -m -f '{{.Dir}}' sigs.k8s.io/kwok)/kustomize/stage
  for stage in node/fast/node-initialize node/heartbeat-with-lease/node-heartbeat-with-lease pod/fast/pod-{ready,delete}; do
    cat "$stages/$stage.yaml" - <<<---
  done >bin/kwok.yaml
fi
node_pid >/dev/null || trap '"$SCRIPTS/down.sh" >&2' EXIT
make --no-print-directory cluster >&2
APISTACK_IMAGE=$("$SCRIPTS/load.sh" dist/apistack-image.tar)
export APISTACK_IMAGE

"$RUN/exec" helm upgrade --install apistack charts/apistack --namespace apistack-system --create-namespace --wait \
  --force-conflicts --set "image.repository=${APISTACK_IMAGE%:*}" --set-string "image.tag=${APISTACK_IMAGE##*:}" >/dev/null
"$RUN/exec" bin/bench -rounds="$rounds" -measures="$on_cluster"
