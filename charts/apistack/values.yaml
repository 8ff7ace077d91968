# The one image of apistack. The operator runs it, and so do the pods of every stack.
image:
  # No image is published: build one with `make image` and name it here.
  repository: apistack.dev/apistack
  # Empty means the chart's appVersion. May carry a digest, as in 0.1.0@sha256:...
  tag: ""
  pullPolicy: IfNotPresent
  # Names of pull Secrets that the pods of every stack and DataStore get besides their own. They are not copied: each
  # namespace with a stack needs them, and for DataStores so does the operator's.
  stackPullSecrets: []

# For the pods of the operator and the gateway, as [{name: ...}].
imagePullSecrets: []

# One replica is the leader and reconciles. All of them answer the webhook.
replicas: 1

# The namespaces whose stacks are run, besides the operator's own. They must exist. Empty means all.
watchNamespaces: []

# Public ranges that are the management cluster's, and that stacks must not reach. Those of its Nodes and ServiceCIDRs
# are found without this.
managementCIDRs: []

hostMode:
  # Mode Host needs the rights to exec into any pod, and to write namespaces and Roles. Without it, the operator has
  # none of those.
  enabled: true
  # Permits podSecurity: privileged. Whoever may write a stack, and that stack's administrator, is then root on the nodes.
  allowPrivileged: false
  # The RuntimeClasses that tenants' pods may use.
  runtimeClasses: []
  # How long after a node is cordoned tenants' disruption budgets stop holding its pods.
  drainGrace: 10m

upgrades:
  # How many stacks may be taking a new image at once. 0 holds them all back.
  maxConcurrent: 3

networkPolicies:
  # Gives each stack and DataStore NetworkPolicies.
  enabled: false
  # A label selector of namespaces, such as "team in (a,b)". Their pods may reach API servers, as may those of the
  # stack's namespace and the operator's.
  clients: ""
  # The same for those that may read the metrics of API servers and etcd.
  monitors: ""

monitoring:
  # Has API servers serve /metrics on port 8081, to anyone who can reach their pods. With serviceMonitors, there is also
  # a PodMonitor for them and for etcd.
  stacks:
    enabled: false
  # These two need the CRDs of the Prometheus operator. Give them the labels that your Prometheus selects.
  serviceMonitors:
    enabled: false
    labels: {}
    interval: 30s
  alerts:
    enabled: false
    labels: {}
    # Names of alerts to leave out.
    disabled: []
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

webhook:
  # Refuses a faulty ApiServerStack when it is applied. Without the webhook, faults show in the stack's conditions.
  enabled: true
  # On the operator's pods. The cluster's API server must be able to reach it.
  port: 9443

# The limit covers the operator and the short-lived processes in which it validates specs.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 1Gi

# For the operator's pods. A stack has the like under spec.pod.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# Empty spreads the pods over nodes where it can.
topologySpreadConstraints: []
priorityClassName: ""

# The front door of all stacks. It routes by TLS server name, and wakes stacks that sleep.
gateway:
  # Without it, no stack can sleep or be exposed via Gateway.
  enabled: true
  replicas: 2
  # With a domain, every stack is reached as <name>.<namespace>.<domain>. Point wildcard DNS at the Service.
  domain: ""
  # The port that clients dial, which goes into kubeconfigs. With a NodePort that they dial, give the node port.
  port: 443
  service:
    # ClusterIP, NodePort or LoadBalancer.
    type: ClusterIP
    annotations: {}
    # 0 leaves the choice to the cluster.
    nodePort: 0
    # Local keeps the addresses of clients, by which the gateway tells a flood from the rest.
    externalTrafficPolicy: ""
    loadBalancerClass: ""
    loadBalancerSourceRanges: []
  proxyProtocol:
    # Tells API servers the address of each client, for their audit logs.
    enabled: false
    # The CIDRs of load balancers that name their clients with the PROXY protocol.
    sources: []
  # After SIGTERM, a pod accepts for the first time, and then lets connections finish for the second.
  shutdownDelaySeconds: 10
  drainTimeoutSeconds: 30
  # Further flags of `apistack gateway`, such as --max-held-per-stack=512.
  extraArgs: []
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
    limits:
      memory: 512Mi
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Empty spreads the pods over nodes where it can, and over zones unless affinity is set.
  topologySpreadConstraints: []
  priorityClassName: ""
