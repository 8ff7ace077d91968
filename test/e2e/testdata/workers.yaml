# The chart's values on the cluster with workers.
replicas: 2
hostMode: {drainGrace: 20s}
networkPolicies: {enabled: true}
gateway:
  domain: stacks.test
  service:
    type: LoadBalancer
    annotations: {test.apistack.dev/proxy-protocol: "true"}
  proxyProtocol:
    enabled: true
    sources: [10.200.0.1/32, "3ffe:200::1/128"]
