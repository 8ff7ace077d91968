version: "2"

run:
  tests: true
  build-tags: [handover]

formatters:
  enable: [gofmt]

linters:
  # errcheck, govet, ineffassign, staticcheck and unused
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - nilerr
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  # `make vet` runs the same checks.
  disable: [govet]

  settings:
    # Imports point down the table in docs/development.md. Each rule denies the whole module and allows what is beside
    # or below, so a new package must be given a place.
    depguard:
      rules:
        controllers:
          list-mode: lax
          files: ["**/controllers/**", "!$test"]
          deny: &upwards
            - pkg: apistack.dev/apistack
              desc: imports point down the table in docs/development.md
          allow:
            - apistack.dev/apistack/controllers/
            - apistack.dev/apistack/internal/programs/etcd
            - apistack.dev/apistack/internal/programs/transfer
            - apistack.dev/apistack/internal/programs/syncer/translate
            - apistack.dev/apistack/internal/programs/installation
            - apistack.dev/apistack/internal/internet
            - apistack.dev/apistack/internal/render/
            - apistack.dev/apistack/internal/tenantapi
            - apistack.dev/apistack/internal/pki
            - apistack.dev/apistack/internal/backup
            - apistack.dev/apistack/internal/input/
            - apistack.dev/apistack/internal/message/
            - apistack.dev/apistack/apiserver
            - apistack.dev/apistack/api/
        subjects:
          list-mode: lax
          files: ["**/controllers/internal/**", "!$test"]
          deny:
            - {pkg: apistack.dev/apistack/controllers/internal/rollout, desc: &apart subjects know of each other only through the scope}
            - {pkg: apistack.dev/apistack/controllers/internal/storage, desc: *apart}
            - {pkg: apistack.dev/apistack/controllers/internal/credentials, desc: *apart}
            - {pkg: apistack.dev/apistack/controllers/internal/expose, desc: *apart}
            - {pkg: apistack.dev/apistack/controllers/internal/sleep, desc: *apart}
            - {pkg: apistack.dev/apistack/controllers/internal/workloads, desc: *apart}
            - {pkg: apistack.dev/apistack/controllers/internal/content, desc: *apart}
            - {pkg: apistack.dev/apistack/controllers/internal/backups, desc: *apart}
        commands:
          list-mode: lax
          files: ["**/internal/cli/**", "!$test"]
          deny: *upwards
          allow:
            - apistack.dev/apistack/internal/cli/
            - apistack.dev/apistack/internal/programs/noderenewal
            - apistack.dev/apistack/internal/programs/etcd
            - apistack.dev/apistack/internal/programs/transfer
            - apistack.dev/apistack/internal/render/
            - apistack.dev/apistack/internal/tenantapi
            - apistack.dev/apistack/internal/pki
            - apistack.dev/apistack/internal/backup
            - apistack.dev/apistack/internal/input/
            - apistack.dev/apistack/internal/message/
            - apistack.dev/apistack/apiserver
            - apistack.dev/apistack/api/
            - apistack.dev/apistack/config/crd
        # It takes each program's flags and ports from the program itself.
        render:
          list-mode: lax
          files: ["**/internal/render/**", "!$test"]
          deny: *upwards
          allow:
            - apistack.dev/apistack/internal/render/
            - apistack.dev/apistack/internal/programs/
            - apistack.dev/apistack/internal/internet
            - apistack.dev/apistack/internal/pki
            - apistack.dev/apistack/internal/backup
            - apistack.dev/apistack/internal/input/
            - apistack.dev/apistack/internal/message/
            - apistack.dev/apistack/apiserver
            - apistack.dev/apistack/api/
        # It finds stacks' pods by the names that they were given.
        gateway:
          list-mode: lax
          files: ["**/internal/programs/gateway/**", "!$test"]
          deny: *upwards
          allow:
            - apistack.dev/apistack/internal/render/workload
            - apistack.dev/apistack/internal/programs/installation
            - apistack.dev/apistack/internal/internet
            - apistack.dev/apistack/internal/programs/memory
            - apistack.dev/apistack/api/
        programs:
          list-mode: lax
          files: ["**/internal/programs/**", "!**/internal/programs/gateway/**", "!$test"]
          deny: *upwards
          allow:
            - apistack.dev/apistack/internal/message/
            - apistack.dev/apistack/internal/internet
            - apistack.dev/apistack/internal/programs/
            - apistack.dev/apistack/internal/tenantapi/nodereport
            - apistack.dev/apistack/internal/pki
            - apistack.dev/apistack/internal/backup
            - apistack.dev/apistack/apiserver
            - apistack.dev/apistack/api/
        libraries:
          list-mode: lax
          files: ["**/internal/tenantapi/**", "**/internal/pki/**", "**/internal/backup/**", "**/internal/{input,internet,message}/**", "!$test"]
          deny: *upwards
          allow:
            - apistack.dev/apistack/internal/input/
            - apistack.dev/apistack/internal/message/
            - apistack.dev/apistack/internal/tenantapi
            - apistack.dev/apistack/internal/pki
            - apistack.dev/apistack/api/
        servers:
          list-mode: lax
          files:
            - "**/apiserver/**"
            - "**/internal/programs/{role,memory,installation,nodetunnel,duplex,workloadproxy,etcd/dataid,etcd/redial}/**"
            - "**/internal/tenantapi/nodereport/**"
            - "!$test"
          deny:
            - pkg: apistack.dev/apistack
              desc: the servers know nothing of the operator or its resources
            - pkg: sigs.k8s.io/controller-runtime
              desc: the servers know nothing of the operator or its resources
          allow:
            - apistack.dev/apistack/apiserver
            - apistack.dev/apistack/internal/internet
            - apistack.dev/apistack/internal/programs/memory
            - apistack.dev/apistack/internal/programs/installation
            - apistack.dev/apistack/internal/programs/nodetunnel
            - apistack.dev/apistack/internal/programs/duplex
            - apistack.dev/apistack/internal/programs/workloadproxy
            - apistack.dev/apistack/internal/programs/etcd/dataid
            - apistack.dev/apistack/internal/programs/etcd/redial
            - apistack.dev/apistack/internal/tenantapi/nodereport
        api:
          list-mode: lax
          files: ["**/api/v1alpha1/**"]
          deny:
            - pkg: k8s.io/kubernetes
              desc: others import the types, and must not need the whole of Kubernetes for it
    errcheck:
      check-type-assertions: true
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        # The kind is spelt ApiServerStack.
        - name: var-naming
          arguments: [[API]]
    staticcheck:
      # revive checks names and comments.
      checks: [all, -ST1000, -ST1003, -ST1020, -ST1021, -ST1022]

  exclusions:
    rules:
      # Tests of "did you mean" misspell on purpose.
      - path: _test\.go$
        linters: [misspell]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
