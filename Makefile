SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
# The Go command already uses every core, and two of them would compile the same packages twice.
.NOTPARALLEL:

# One set of build settings for every program, test and linter: a second set would compile Kubernetes again.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false -gcflags=all=-dwarf=false

required = $(shell awk '$$1 == "$(1)" && $$2 ~ /^v/ { print $$2 }' $(2))
VERSION := $(shell awk '$$1 == "appVersion:" { gsub(/"/, ""); print $$2 }' charts/apistack/Chart.yaml)
KUBE_VERSION := $(call required,k8s.io/kubernetes,go.mod)
KUBE_NUMBERS := $(subst ., ,$(KUBE_VERSION:v%=%))
HELM_VERSION := $(call required,helm.sh/helm/v4,hack/tools/go.mod)

# Unstamped, /version says v0.0.0-master, which Helm and other clients misread.
STAMPS := gitVersion=$(KUBE_VERSION) gitMajor=$(word 1,$(KUBE_NUMBERS)) gitMinor=$(word 2,$(KUBE_NUMBERS)) gitCommit=
export GO_LDFLAGS := -s -w $(foreach package,k8s.io/component-base/version k8s.io/client-go/pkg/version,$(STAMPS:%=-X $(package).%))

# The commit that `make compat` compares with, and that `make handover` upgrades from.
export LAST_RELEASE := b99146f

MODULES := . api
KUBE_PROGRAMS := $(addprefix bin/,kubectl kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy kubeadm)
TEST_PROGRAMS := bin/apistack bin/etcd bin/kubectl bin/helm bin/kube-apiserver bin/sample-apiserver

PREFIX ?= /usr/local
HOST := $(shell go env GOHOSTOS GOHOSTARCH 2>/dev/null)
# Not `?=`: shells and CI systems often export an ARCH such as x86_64.
ARCH := $(word 2,$(HOST))
HOST_PLATFORM := $(word 1,$(HOST))-$(word 2,$(HOST))
binary = $(if $(filter $(HOST_PLATFORM),$(1)),bin,bin/$(1))/apistack
IMAGE_BINARY := $(call binary,linux-$(ARCH))
ALL_PLATFORMS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
# The image is for Linux, whatever this machine is.
PLATFORMS := $(HOST_PLATFORM) linux-$(ARCH)
DIST_PLATFORMS := $(sort $(patsubst all,$(ALL_PLATFORMS),$(PLATFORMS)))
ifneq ($(origin PLATFORMS),file)
ifneq ($(or $(filter-out $(ALL_PLATFORMS),$(DIST_PLATFORMS)),$(if $(DIST_PLATFORMS),,empty)),)
$(error PLATFORMS is "$(PLATFORMS)"; give "all", or some of: $(ALL_PLATFORMS))
endif
endif
REPOSITORY := apistack.dev/apistack
SEED ?= $$((RANDOM * 32768 + RANDOM + 1))
SPECS ?= 200
RESTARTS ?= 200
DURATION ?= 20m
ROUNDS ?= 5
MEASURES ?= start,memory,load,pair,backup,gateway,cluster,host,pods,sleep,fleet

##@ Build

.PHONY: help
help: ## Show this list.
	@awk -F ':.*## ' '/^##@/ { printf "\n%s\n", substr($$0, 5) } /^[a-z0-9-]+:.*## / { printf "  %-18s %s\n", $$1, $$2 }' Makefile

.PHONY: build
build: bin/apistack ## Build bin/apistack.

.PHONY: install
install: bin/apistack ## Copy apistack to PREFIX/bin (/usr/local/bin), also as a kubectl plugin.
	hack/install.sh bin/apistack "$(DESTDIR)$(PREFIX)/bin"

.PHONY: tools
tools: bin/kubectl bin/helm bin/kube-apiserver ## Build bin/kubectl, bin/helm and a stock bin/kube-apiserver.

.PHONY: image
image: bin/image $(IMAGE_BINARY) ## Write the image to dist/apistack-image.tar, or push it to IMG. ARCH picks the processor.
	@bin/image -binary $(IMAGE_BINARY) -version $(VERSION) $(if $(IMG),-push "$$IMG",-output dist/apistack-image.tar)

.PHONY: dist
dist: bin/image bin/helm bin/kubectl $(foreach platform,$(DIST_PLATFORMS),$(call binary,$(platform))) ## Write a release to dist/release. PLATFORMS=all is Linux and macOS; REPOSITORY names the image.
	@hack/dist.sh $(VERSION) "$(REPOSITORY)" $(foreach platform,$(DIST_PLATFORMS),$(platform)=$(call binary,$(platform)))

.PHONY: generate
generate: bin/controller-gen bin/reference ## Regenerate deep copies, docs/api.md, and the CRDs, RBAC and webhook of config/ and the chart.
	hack/generate.sh

##@ Try

.PHONY: run
run: ## Start a throwaway cluster with the operator and a sample stack (or `apistack up`, where it cannot run).
	@hack/run.sh

.PHONY: down
down: ## Remove whatever `make run` or `make cluster` started.
	@hack/down.sh

.PHONY: cluster
cluster: cluster-programs ## Start the throwaway cluster, empty, with NODES (1) and IP_FAMILY (IPv4). Use it through .run/exec.
	@hack/cluster/up.sh

##@ Check

.PHONY: test
test: $(TEST_PROGRAMS) ## Run the unit and integration tests. TEST_FLAGS go to `go test`.
	go -C api test -vet=off $(TEST_FLAGS) ./...
	go test -vet=off -count=1 -timeout=30m $(TEST_FLAGS) $$(go list ./... | grep -Ev '/test/(e2e|conformance)(/|$$)')

.PHONY: cover
cover: $(TEST_PROGRAMS) ## Measure how much of controllers/ the tests reach without root, into bin/cover.out.
	go test -vet=off -count=1 -timeout=30m -coverpkg=./controllers/... -coverprofile=bin/cover.out ./controllers/... ./test/reconcile
	go tool cover -func=bin/cover.out | awk '/^total:/ { print "controllers/: " $$3 " of statements"; exit $$3 + 0 < 75 }'

.PHONY: e2e
e2e: ## Run the end-to-end tests on the throwaway cluster (root, Linux). E2E_FLAGS go to the test binary.
	@hack/e2e.sh

.PHONY: e2e-workers
e2e-workers: ## Run the end-to-end tests that need three nodes and enforced NetworkPolicies. IP_FAMILY may be IPv6.
	@hack/e2e.sh workers

.PHONY: e2e-ci
e2e-ci: export E2E_SKIP = ^($(shell grep '^Test' test/e2e/long.txt | paste -sd '|'))$$
e2e-ci: e2e e2e-workers ## Run e2e and e2e-workers without the tests in test/e2e/long.txt, as CI does.

.PHONY: soak
soak: ## Keep clients busy through faults for DURATION (20m), on three nodes, and check their history. SEED repeats a run.
	@E2E_FLAGS="-seed=$(SEED) -duration=$(DURATION) $${E2E_FLAGS-}" hack/e2e.sh soak

.PHONY: ecosystem
ecosystem: ## Use the operator with the real Flux, Argo CD, Traefik, Prometheus and metrics-server.
	@hack/e2e.sh ecosystem

.PHONY: handover
handover: ## Upgrade from the last release with stacks of every kind, on the throwaway cluster (root, Linux).
	@hack/handover.sh

.PHONY: property
property: $(TEST_PROGRAMS) ## Check SPECS (200) generated specs against real servers. SEED repeats a run.
	seed=$(SEED); echo "SEED=$$seed"; \
	go test -vet=off -count=1 -timeout=0 ./test/integration -run TestProperty -specs=$(SPECS) -seed=$$seed; \
	go test -vet=off -count=1 -timeout=0 ./test/reconcile -run TestProperty -specs=$(SPECS) -seed=$$seed

.PHONY: restarts
restarts: ## Restart a lone etcd member RESTARTS (200) times while every core is busy.
	go test -vet=off -count=1 -timeout=0 ./internal/programs/etcd -run TestLoneMemberRestarts -restarts=$(RESTARTS)

.PHONY: conformance
conformance: bin/apistack bin/kubectl bin/conformance.test ## Run upstream's API machinery conformance specs against a stack. With MODE=Host or Nodes, run them all.
	$(if $(MODE),@hack/e2e.sh conformance "$(MODE)",hack/conformance.sh)

.PHONY: conformance-nodes
conformance-nodes: ## Run upstream's whole conformance suite against a stack with two machines.
	@hack/e2e.sh conformance Nodes

.PHONY: bench
bench: $(addprefix bin/,bench apistack etcd kubectl kube-apiserver kube-controller-manager tuned-apiserver) ## Measure apistack beside the stock programs (Linux). ROUNDS and MEASURES narrow it.
	@hack/bench.sh "$(ROUNDS)" "$(MEASURES)"

.PHONY: lint
lint: bin/golangci-lint ## Run golangci-lint, tests included.
	status=0; for module in $(MODULES); do (cd $$module && "$(CURDIR)/bin/golangci-lint" run ./...) || status=1; done; exit $$status

.PHONY: vet
vet: ## Run go vet.
	for module in $(MODULES); do go -C $$module vet -tags handover ./...; done

.PHONY: verify
verify: bin/controller-gen bin/reference bin/compat bin/links bin/helm bin/kubectl ## Fail on stale generated files, bad formatting, untidy modules, or broken manifests, links or APIs.
	hack/verify.sh

.PHONY: compat
compat: bin/compat ## Compare Go names, CRDs, chart values and flags with the last release. Part of verify.
	hack/compat.sh

.PHONY: compat-record
compat-record: bin/compat ## Record the commands and flags of the last release, after LAST_RELEASE has changed.
	hack/compat.sh -record

# Programs. Only the Go command knows whether one is stale, so it is always asked; it relinks only if so.

.PHONY: FORCE cluster-programs tenant-programs conformance-programs ecosystem-programs

cluster-programs: $(KUBE_PROGRAMS) bin/etcd bin/coredns $(if $(filter-out 1,$(NODES)),bin/cloud bin/kube-router)
tenant-programs: bin/tenant bin/sample-apiserver
conformance-programs: $(addprefix bin/,conformance.test ginkgo agnhost nnp etcd)
ecosystem-programs: bin/source-controller bin/kustomize-controller bin/argocd bin/metrics-server
	@hack/ecosystem.sh

bin/apistack bin/%/apistack: GO_LDFLAGS += -X main.version=v$(VERSION)

bin/apistack: FORCE
	@hack/go-build.sh . ./cmd/apistack $@

bin/%/apistack: FORCE
	@GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) hack/go-build.sh . ./cmd/apistack $@

$(KUBE_PROGRAMS): FORCE
	@hack/go-build.sh . k8s.io/kubernetes/cmd/$(@F) $@

bin/sample-apiserver: FORCE
	@hack/go-build.sh . k8s.io/sample-apiserver $@

bin/tenant: FORCE
	@hack/go-build.sh . ./test/e2e/tenant $@

bin/etcd: FORCE
	@hack/go-build.sh . go.etcd.io/etcd/server/v3 $@

bin/image: FORCE
	@hack/go-build.sh . ./hack/image $@

bin/reference: FORCE
	@hack/go-build.sh . ./hack/reference $@

bin/compat: FORCE
	@hack/go-build.sh . ./hack/compat $@

bin/links: FORCE
	@hack/go-build.sh . ./hack/links $@

bin/bench: FORCE
	@hack/go-build.sh . ./test/bench $@

bin/tuned-apiserver: FORCE
	@hack/go-build.sh . ./test/bench/tuned $@

bin/coredns: FORCE
	@hack/go-build.sh hack/tools ./coredns $@

bin/kube-router: FORCE
	@hack/go-build.sh hack/tools github.com/cloudnativelabs/kube-router/v2/cmd/kube-router $@

bin/cloud: FORCE
	@hack/go-build.sh . ./hack/cluster/cloud $@

bin/source-controller bin/kustomize-controller: FORCE
	@hack/go-build.sh hack/flux github.com/fluxcd/$(@F) $@

bin/metrics-server: FORCE
	@hack/go-build.sh hack/metrics-server sigs.k8s.io/metrics-server/cmd/metrics-server $@

bin/kwok: FORCE
	@hack/go-build.sh hack/kwok sigs.k8s.io/kwok/cmd/kwok $@

bin/argocd: FORCE
	@hack/go-build.sh hack/argocd . $@

# Upstream's suite is built against a copy of go.mod, so it has the versions that apistack has and adds nothing to the module.
UPSTREAM := -mod=mod -modfile=bin/upstream.mod
bin/upstream.mod: go.mod go.sum
	@mkdir -p bin; cp go.mod $@; cp go.sum bin/upstream.sum

bin/conformance.test: bin/upstream.mod FORCE
	go test -c -vet=off $(UPSTREAM) -ldflags "$$GO_LDFLAGS" -o $@ k8s.io/kubernetes/test/e2e

bin/ginkgo: PACKAGE := github.com/onsi/ginkgo/v2/ginkgo
bin/agnhost: PACKAGE := k8s.io/kubernetes/test/images/agnhost
bin/nnp: PACKAGE := k8s.io/kubernetes/test/images/nonewprivs
bin/ginkgo bin/agnhost bin/nnp: bin/upstream.mod FORCE
	go build $(UPSTREAM) -ldflags '-s -w' -o $@ $(PACKAGE)

bin/controller-gen: FORCE
	@hack/go-build.sh hack/tools sigs.k8s.io/controller-tools/cmd/controller-gen $@

bin/helm: GO_LDFLAGS += -X helm.sh/helm/v4/internal/version.version=$(HELM_VERSION)
bin/helm: FORCE
	@hack/go-build.sh hack/tools helm.sh/helm/v4/cmd/helm $@

bin/golangci-lint: FORCE
	@hack/go-build.sh hack/lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint $@
