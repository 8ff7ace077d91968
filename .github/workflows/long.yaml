name: Long runs

on:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  long:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        target:
          - e2e
          - e2e-workers
          - e2e-workers IP_FAMILY=IPv6
          - soak
          - ecosystem
          - conformance-nodes
          - conformance MODE=Host
          - conformance MODE=Host E2E_FLAGS=-privileged=false
          - handover
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # `make handover` builds the commit of the last release.
          fetch-depth: 0
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: sudo env PATH="$PATH" make ${{ matrix.target }}
