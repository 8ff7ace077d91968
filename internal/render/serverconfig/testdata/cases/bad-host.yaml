spec:
  runtimeConfig: {events.k8s.io/v1: false}
  workloads:
    mode: Host
    nodes: {}
    host:
      quota: {pods: "1.5", limits.cpu: 4, requests.memory: 1Gi, memroy: 1Gi, requests.storage: "1e999999", services: -1, services.loadbalancers: 1}
      defaultResources: {requests: {memory: 1Gi, cpu: 2}, limits: {memory: 1Mi}}
      nodeSelector: {"not a key": x}
      ingresses: {className: "", controllerNamespace: a.b, domains: ["*.example.com"], allowedAnnotations: [example.com/fine, "not a key", tenant.apistack.dev/original]}
      services:
        fromHost: [{name: other/postgres, as: postgres}, {name: a, as: default/kubernetes}, {name: b, as: db/b}, {name: c, as: db/b}, {name: "", as: db/x/y}]
        toHost: [{name: web, as: shop/web}]
