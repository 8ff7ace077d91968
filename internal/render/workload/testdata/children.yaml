---
apiVersion: v1
data:
  explanation.txt: aG93IGl0IHdvcmtz
  file.revision.json: YSBmaWxlIGxpa2UgYW55IG90aGVy
  file.tokens.csv: c2VjcmV0
  revision.json: eyJpbWFnZSI6eyJuYW1lIjoiYXBpc3RhY2s6MSJ9LCJwb2QiOnsibm9kZVNlbGVjdG9yIjp7InBvb2wiOiJjb250cm9sIn0sInRvbGVyYXRpb25zIjpbeyJrZXkiOiJjb250cm9sIiwib3BlcmF0b3IiOiJFeGlzdHMifV19LCJjb25maWciOnsidmVyc2lvbiI6IjEuMzciLCJzZXJ2aWNlQ0lEUiI6IiIsImNsdXN0ZXJEb21haW4iOiIiLCJzdG9yYWdlIjoicGVyc2lzdGVudCIsImFwaVNlcnZlckFyZ3MiOlsiLS1jb3JzLWFsbG93ZWQtb3JpZ2lucz1eJChIT01FKSQiXSwiY29udHJvbGxlck1hbmFnZXJBcmdzIjpbIi0tdj0wIl0sImZpbGVzIjpudWxsLCJzYW5zIjpudWxsfX0=
immutable: true
kind: Secret
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: apiserver
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-config-b4b232b554
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
type: apistack.dev/revision
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: etcd
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: data-demo-etcd-0
  namespace: tenants
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 4Gi
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: etcd
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-etcd
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
spec:
  ports:
  - name: client
    port: 2379
    protocol: TCP
    targetPort: client
  selector:
    app.kubernetes.io/component: etcd
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  type: ClusterIP
---
apiVersion: v1
data:
  members: "3"
kind: ConfigMap
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: etcd
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-etcd
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: etcd
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-etcd-0
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
spec:
  ports:
  - name: client
    port: 2379
    protocol: TCP
    targetPort: client
  - name: peer
    port: 2380
    protocol: TCP
    targetPort: peer
  publishNotReadyAddresses: true
  selector:
    apistack.dev/member: "0"
    app.kubernetes.io/component: etcd
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  type: ClusterIP
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: etcd
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-etcd-0
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
spec:
  podManagementPolicy: Parallel
  replicas: 1
  selector:
    matchLabels:
      apistack.dev/member: "0"
      app.kubernetes.io/component: etcd
      app.kubernetes.io/instance: demo
      app.kubernetes.io/managed-by: apistack
      app.kubernetes.io/name: apiserverstack
  serviceName: demo-etcd-0
  template:
    metadata:
      annotations:
        apistack.dev/stack: demo
      labels:
        apistack.dev/member: "0"
        app.kubernetes.io/component: etcd
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: apistack
        app.kubernetes.io/name: apiserverstack
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: etcd
                  app.kubernetes.io/instance: demo
                  app.kubernetes.io/managed-by: apistack
                  app.kubernetes.io/name: apiserverstack
              topologyKey: topology.kubernetes.io/zone
            weight: 100
      automountServiceAccountToken: false
      containers:
      - args:
        - --data-dir=/var/lib/etcd/data
        - --pki-dir=/etc/apistack/pki
        - --address=:2379
        - --probe-address=0.0.0.0:2381
        - --durable=true
        - --quota-bytes=2147483648
        - --shutdown-delay=5s
        - --peer-address=:2380
        - --peers=demo-etcd-0.tenants.svc:2380,demo-etcd-1.tenants.svc:2380,demo-etcd-2.tenants.svc:2380,demo-etcd-3.tenants.svc:2380,demo-etcd-4.tenants.svc:2380
        - --clients=demo-etcd-0.tenants.svc:2379,demo-etcd-1.tenants.svc:2379,demo-etcd-2.tenants.svc:2379,demo-etcd-3.tenants.svc:2379,demo-etcd-4.tenants.svc:2379
        - --size-file=/etc/apistack/cluster/members
        - --run-dir=/run/etcd
        command:
        - /apistack
        - etcd-member
        image: apistack:1
        livenessProbe:
          failureThreshold: 8
          httpGet:
            path: /livez
            port: probe
            scheme: HTTP
          periodSeconds: 15
          timeoutSeconds: 10
        name: etcd
        ports:
        - containerPort: 2379
          name: client
          protocol: TCP
        - containerPort: 2380
          name: peer
          protocol: TCP
        - containerPort: 2381
          name: probe
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: probe
            scheme: HTTP
          periodSeconds: 1
          timeoutSeconds: 3
        resources:
          requests:
            cpu: 20m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /etc/apistack/pki
          name: pki
          readOnly: true
        - mountPath: /var/lib/etcd
          name: data
        - mountPath: /run/etcd
          name: run
        - mountPath: /etc/apistack/cluster
          name: cluster
          readOnly: true
      enableServiceLinks: false
      nodeSelector:
        pool: control
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - key: control
        operator: Exists
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: etcd
            app.kubernetes.io/instance: demo
            app.kubernetes.io/managed-by: apistack
            app.kubernetes.io/name: apiserverstack
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - name: pki
        secret:
          secretName: demo-etcd-pki
      - name: data
        persistentVolumeClaim:
          claimName: data-demo-etcd-0
      - emptyDir:
          medium: Memory
        name: run
      - configMap:
          name: demo-etcd
        name: cluster
  updateStrategy:
    type: OnDelete
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: apiserver
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-apiserver
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
spec:
  ports:
  - name: https
    port: 443
    protocol: TCP
    targetPort: https
  selector:
    apistack.dev/backend: own
    app.kubernetes.io/component: apiserver
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  type: ClusterIP
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: apiserver
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-apiserver
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
spec:
  minReadySeconds: 5
  replicas: 1
  revisionHistoryLimit: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: apiserver
      app.kubernetes.io/instance: demo
      app.kubernetes.io/managed-by: apistack
      app.kubernetes.io/name: apiserverstack
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        apistack.dev/backend: da6a2f05c0
        apistack.dev/keys-stamp: stamp
        apistack.dev/revision: demo-config-b4b232b554
        apistack.dev/stack: demo
        apistack.dev/storage-identity: "5678"
      labels:
        apistack.dev/backend: own
        app.kubernetes.io/component: apiserver
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: apistack
        app.kubernetes.io/name: apiserverstack
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: apiserver
                  app.kubernetes.io/instance: demo
                  app.kubernetes.io/managed-by: apistack
                  app.kubernetes.io/name: apiserverstack
              matchLabelKeys:
              - pod-template-hash
              topologyKey: topology.kubernetes.io/zone
            weight: 100
      automountServiceAccountToken: false
      containers:
      - args:
        - --cors-allowed-origins=^$$(HOME)$$
        - --etcd-servers=https://demo-etcd.tenants.svc:2379
        - --etcd-cafile=/etc/apistack/etcd/etcd-ca.crt
        - --etcd-certfile=/etc/apistack/etcd/etcd-client.crt
        - --etcd-keyfile=/etc/apistack/etcd/etcd-client.key
        - --etcd-fence-key=/apistack/fence
        - --service-account-issuer=https://kubernetes.default.svc.cluster.local
        - --api-audiences=https://kubernetes.default.svc.cluster.local
        command:
        - /apistack
        - apiserver
        env:
        - name: APISTACK_KEYS_SERIAL
          value: "3"
        - name: APISTACK_KEYS_SERIAL_FILE
          value: /etc/apistack/pki/serial
        - name: APISTACK_DATA_ID_KEY
          value: /apistack/data-id
        - name: APISTACK_DATA_ID_FILE
          value: /etc/apistack/pki/data-id.json
        - name: APISTACK_INSTALLATION_FILE
          value: /etc/apistack/pki/installation.json
        - name: APISTACK_PROXY_PROTOCOL_ADDRESS
          value: :6444
        image: apistack:1
        livenessProbe:
          failureThreshold: 8
          httpGet:
            path: /livez
            port: probe
            scheme: HTTP
          periodSeconds: 15
          timeoutSeconds: 10
        name: apiserver
        ports:
        - containerPort: 6443
          name: https
          protocol: TCP
        - containerPort: 8081
          name: probe
          protocol: TCP
        readinessProbe:
          failureThreshold: 5
          httpGet:
            path: /readyz
            port: probe
            scheme: HTTP
          periodSeconds: 1
          timeoutSeconds: 10
        resources:
          requests:
            cpu: 50m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /etc/apistack/pki
          name: pki
          readOnly: true
        - mountPath: /etc/apistack/etcd
          name: etcd
          readOnly: true
        - mountPath: /etc/apistack/config
          name: config
          readOnly: true
      enableServiceLinks: false
      nodeSelector:
        pool: control
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 90
      tolerations:
      - key: control
        operator: Exists
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: apiserver
            app.kubernetes.io/instance: demo
            app.kubernetes.io/managed-by: apistack
            app.kubernetes.io/name: apiserverstack
        matchLabelKeys:
        - pod-template-hash
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - name: pki
        secret:
          secretName: demo-apiserver-pki
      - name: etcd
        secret:
          items:
          - key: etcd-ca.crt
            path: etcd-ca.crt
          - key: etcd-client.crt
            path: etcd-client.crt
          - key: etcd-client.key
            path: etcd-client.key
          secretName: demo-apiserver-pki
      - name: config
        secret:
          items:
          - key: file.revision.json
            path: revision.json
          - key: file.tokens.csv
            path: tokens.csv
          secretName: demo-config-b4b232b554
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: apiserver
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-apiserver
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: apiserver
      app.kubernetes.io/instance: demo
      app.kubernetes.io/managed-by: apistack
      app.kubernetes.io/name: apiserverstack
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: controllers
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-controllers
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
spec:
  minReadySeconds: 5
  replicas: 1
  revisionHistoryLimit: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: controllers
      app.kubernetes.io/instance: demo
      app.kubernetes.io/managed-by: apistack
      app.kubernetes.io/name: apiserverstack
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        apistack.dev/keys-stamp: stamp
        apistack.dev/revision: demo-config-b4b232b554
        apistack.dev/stack: demo
        apistack.dev/storage-identity: "5678"
      labels:
        app.kubernetes.io/component: controllers
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: apistack
        app.kubernetes.io/name: apiserverstack
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - --v=0
        command:
        - /apistack
        - controller-manager
        env:
        - name: APISTACK_KEYS_SERIAL
          value: "3"
        - name: APISTACK_KEYS_SERIAL_FILE
          value: /etc/apistack/pki/serial
        image: apistack:1
        livenessProbe:
          failureThreshold: 8
          httpGet:
            path: /healthz
            port: probe
            scheme: HTTPS
          periodSeconds: 15
          timeoutSeconds: 10
        name: controllers
        ports:
        - containerPort: 10257
          name: probe
          protocol: TCP
        readinessProbe:
          failureThreshold: 5
          httpGet:
            path: /healthz
            port: probe
            scheme: HTTPS
          periodSeconds: 1
          timeoutSeconds: 10
        resources:
          requests:
            cpu: 10m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /etc/apistack/pki
          name: pki
          readOnly: true
      enableServiceLinks: false
      nodeSelector:
        pool: control
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - key: control
        operator: Exists
      volumes:
      - name: pki
        secret:
          secretName: demo-controllers-pki
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: transfer
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-job-7692c3ad35
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
spec:
  backoffLimit: 0
  podFailurePolicy:
    rules:
    - action: Ignore
      onPodConditions:
      - status: "True"
        type: DisruptionTarget
  template:
    metadata:
      annotations:
        apistack.dev/stack: demo
      labels:
        app.kubernetes.io/component: transfer
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: apistack
        app.kubernetes.io/name: apiserverstack
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - --task={"backup":{"from":{"endpoints":["https://shared:2379"],"caFile":"/etc/apistack/source/etcd-ca.crt","certFile":"/etc/apistack/source/etcd-client.crt","keyFile":"/etc/apistack/source/etcd-client.key","root":"/stacks/abcd"},"to":{"url":"volume://backups/one.backup","volumeDir":"/backups","keyFile":"/etc/apistack/backup-key/key"},"namespace":"tenants","stack":"demo","keysDir":"/etc/apistack/keys","keep":7,"data":{"id":"data","revision":5}}}
        command:
        - /apistack
        - transfer
        image: apistack:1
        name: transfer
        ports:
        - containerPort: 8082
          name: progress
          protocol: TCP
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /etc/apistack/keys
          name: keys
          readOnly: true
        - mountPath: /tmp
          name: spool
        - mountPath: /etc/apistack/source
          name: source
          readOnly: true
        - mountPath: /etc/apistack/backup-key
          name: backup-key
          readOnly: true
        - mountPath: /backups
          name: backups
      enableServiceLinks: false
      nodeSelector:
        pool: control
      restartPolicy: Never
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - key: control
        operator: Exists
      volumes:
      - name: keys
        secret:
          secretName: demo-keys
      - emptyDir: {}
        name: spool
      - name: source
        secret:
          items:
          - key: etcd-ca.crt
            path: etcd-ca.crt
          - key: etcd-client.crt
            path: etcd-client.crt
          - key: etcd-client.key
            path: etcd-client.key
          secretName: demo-range-abcd
      - name: backup-key
        secret:
          items:
          - key: passphrase
            path: key
          secretName: backup
      - name: backups
        persistentVolumeClaim:
          claimName: backups
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: controllers
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-controllers
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
spec:
  minReadySeconds: 5
  replicas: 1
  revisionHistoryLimit: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: controllers
      app.kubernetes.io/instance: demo
      app.kubernetes.io/managed-by: apistack
      app.kubernetes.io/name: apiserverstack
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        apistack.dev/keys-stamp: stamp
        apistack.dev/revision: demo-config-75331dbf39
        apistack.dev/stack: demo
        apistack.dev/storage-identity: "5678"
      labels:
        app.kubernetes.io/component: controllers
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: apistack
        app.kubernetes.io/name: apiserverstack
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: controllers
                  app.kubernetes.io/instance: demo
                  app.kubernetes.io/managed-by: apistack
                  app.kubernetes.io/name: apiserverstack
              matchLabelKeys:
              - pod-template-hash
              topologyKey: topology.kubernetes.io/zone
            weight: 100
      automountServiceAccountToken: false
      containers:
      - args:
        - --v=0
        command:
        - /apistack
        - controller-manager
        env:
        - name: APISTACK_KEYS_SERIAL
          value: "3"
        - name: APISTACK_KEYS_SERIAL_FILE
          value: /etc/apistack/pki/serial
        image: apistack:1
        livenessProbe:
          failureThreshold: 8
          httpGet:
            path: /healthz
            port: probe
            scheme: HTTPS
          periodSeconds: 15
          timeoutSeconds: 10
        name: controllers
        ports:
        - containerPort: 10257
          name: probe
          protocol: TCP
        readinessProbe:
          failureThreshold: 5
          httpGet:
            path: /healthz
            port: probe
            scheme: HTTPS
          periodSeconds: 1
          timeoutSeconds: 10
        resources:
          requests:
            cpu: 10m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /etc/apistack/pki
          name: pki
          readOnly: true
      - args:
        - --v=1
        command:
        - /apistack
        - scheduler
        env:
        - name: APISTACK_KEYS_SERIAL
          value: "3"
        - name: APISTACK_KEYS_SERIAL_FILE
          value: /etc/apistack/pki/serial
        image: apistack:1
        livenessProbe:
          failureThreshold: 8
          httpGet:
            path: /healthz
            port: scheduler-probe
            scheme: HTTPS
          periodSeconds: 15
          timeoutSeconds: 10
        name: scheduler
        ports:
        - containerPort: 10259
          name: scheduler-probe
          protocol: TCP
        readinessProbe:
          failureThreshold: 5
          httpGet:
            path: /healthz
            port: scheduler-probe
            scheme: HTTPS
          periodSeconds: 1
          timeoutSeconds: 10
        resources:
          requests:
            cpu: 10m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /etc/apistack/pki
          name: pki
          readOnly: true
      enableServiceLinks: false
      nodeSelector:
        pool: control
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - key: control
        operator: Exists
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: controllers
            app.kubernetes.io/instance: demo
            app.kubernetes.io/managed-by: apistack
            app.kubernetes.io/name: apiserverstack
        matchLabelKeys:
        - pod-template-hash
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - name: pki
        secret:
          secretName: demo-controllers-pki
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: syncer
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-syncer
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
spec:
  minReadySeconds: 5
  replicas: 1
  revisionHistoryLimit: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: syncer
      app.kubernetes.io/instance: demo
      app.kubernetes.io/managed-by: apistack
      app.kubernetes.io/name: apiserverstack
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        apistack.dev/keys-stamp: stamp
        apistack.dev/revision: demo-config-47f9c6b294
        apistack.dev/stack: demo
        apistack.dev/storage-identity: "5678"
      labels:
        app.kubernetes.io/component: syncer
        app.kubernetes.io/instance: demo
        app.kubernetes.io/managed-by: apistack
        app.kubernetes.io/name: apiserverstack
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: syncer
                  app.kubernetes.io/instance: demo
                  app.kubernetes.io/managed-by: apistack
                  app.kubernetes.io/name: apiserverstack
              matchLabelKeys:
              - pod-template-hash
              topologyKey: topology.kubernetes.io/zone
            weight: 100
      automountServiceAccountToken: true
      containers:
      - args:
        - '{"namespace":"demo-tenants-e398895b393d2c41dcf1","domain":"","image":"apistack:1","pkiDir":"/etc/apistack/pki","ownHost":"demo-syncer.tenants.svc","apiHost":"demo-apiserver.tenants.svc"}'
        command:
        - /apistack
        - syncer
        env:
        - name: APISTACK_KEYS_SERIAL
          value: "3"
        - name: APISTACK_KEYS_SERIAL_FILE
          value: /etc/apistack/pki/serial
        image: apistack:1
        livenessProbe:
          failureThreshold: 8
          httpGet:
            path: /healthz
            port: probe
            scheme: HTTP
          periodSeconds: 15
          timeoutSeconds: 10
        name: syncer
        ports:
        - containerPort: 10250
          name: gate
          protocol: TCP
        - containerPort: 8081
          name: probe
          protocol: TCP
        - containerPort: 5353
          name: dns-tcp
          protocol: TCP
        - containerPort: 5353
          name: dns
          protocol: UDP
        readinessProbe:
          failureThreshold: 5
          httpGet:
            path: /readyz
            port: probe
            scheme: HTTP
          periodSeconds: 1
          timeoutSeconds: 10
        resources:
          requests:
            cpu: 10m
            memory: 48Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /etc/apistack/pki
          name: pki
          readOnly: true
      enableServiceLinks: false
      nodeSelector:
        pool: control
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: demo-syncer
      tolerations:
      - key: control
        operator: Exists
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: syncer
            app.kubernetes.io/instance: demo
            app.kubernetes.io/managed-by: apistack
            app.kubernetes.io/name: apiserverstack
        matchLabelKeys:
        - pod-template-hash
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - name: pki
        secret:
          secretName: demo-syncer-pki
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: syncer
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-syncer
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
spec:
  ports:
  - name: gate
    port: 10250
    protocol: TCP
    targetPort: gate
  - name: dns-tcp
    port: 53
    protocol: TCP
    targetPort: dns-tcp
  - name: dns
    port: 53
    protocol: UDP
    targetPort: dns
  selector:
    app.kubernetes.io/component: syncer
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  type: ClusterIP
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    apistack.dev/stack-namespace: tenants
    app.kubernetes.io/component: syncer
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
    pod-security.kubernetes.io/enforce: baseline
  name: demo-tenants-e398895b393d2c41dcf1
---
apiVersion: v1
kind: ResourceQuota
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: syncer
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: apistack
  namespace: demo-tenants-e398895b393d2c41dcf1
spec:
  hard:
    configmaps: "201"
    count/endpointslices.discovery.k8s.io: "200"
    count/ingresses.networking.k8s.io: "50"
    count/poddisruptionbudgets.policy: "100"
    count/pods: "300"
    persistentvolumeclaims: "20"
    pods: "100"
    secrets: "400"
    services: "50"
    services.loadbalancers: "0"
    services.nodeports: "0"
---
apiVersion: v1
kind: LimitRange
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: syncer
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: apistack
  namespace: demo-tenants-e398895b393d2c41dcf1
spec:
  limits:
  - default:
      cpu: "1"
    defaultRequest:
      cpu: "1"
    type: Container
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: apiserver
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-apiserver
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
spec:
  egress:
  - to:
    - podSelector:
        matchLabels:
          app.kubernetes.io/instance: demo
          app.kubernetes.io/managed-by: apistack
          app.kubernetes.io/name: apiserverstack
  - ports:
    - port: 2379
      protocol: TCP
    - endPort: 32767
      port: 10000
      protocol: TCP
    to:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: apistack-system
  - ports:
    - port: 53
      protocol: TCP
    - port: 53
      protocol: UDP
  - ports:
    - port: 53
      protocol: TCP
    - port: 53
      protocol: UDP
    - port: 5353
      protocol: TCP
    - port: 5353
      protocol: UDP
    to:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: openshift-dns
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: kube-system
      podSelector:
        matchExpressions:
        - key: k8s-app
          operator: In
          values:
          - kube-dns
          - node-local-dns
  - to:
    - ipBlock:
        cidr: 1.0.0.0/8
    - ipBlock:
        cidr: 64:ff9b::/96
  ingress:
  - from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/instance: demo
          app.kubernetes.io/managed-by: apistack
          app.kubernetes.io/name: apiserverstack
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: apistack-system
  - from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/component: transfer
          app.kubernetes.io/managed-by: apistack
    ports:
    - port: 2379
      protocol: TCP
  - from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: tenants
    ports:
    - port: 6443
      protocol: TCP
  podSelector:
    matchExpressions:
    - key: app.kubernetes.io/component
      operator: NotIn
      values:
      - transfer
      - syncer
    matchLabels:
      app.kubernetes.io/instance: demo
      app.kubernetes.io/managed-by: apistack
      app.kubernetes.io/name: apiserverstack
  policyTypes:
  - Ingress
  - Egress
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  annotations:
    apistack.dev/stack: demo
    haproxy-ingress.github.io/ssl-passthrough: "true"
    haproxy.org/ssl-passthrough: "true"
    nginx.ingress.kubernetes.io/backend-protocol: HTTPS
    nginx.ingress.kubernetes.io/ssl-passthrough: "true"
    route.openshift.io/termination: passthrough
  labels:
    app.kubernetes.io/component: apiserver
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: demo-apiserver
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
spec:
  rules:
  - host: demo.example.com
    http:
      paths:
      - backend:
          service:
            name: demo-apiserver
            port:
              number: 443
        path: /
        pathType: Prefix
  tls:
  - hosts:
    - demo.example.com
---
addressType: IPv4
apiVersion: discovery.k8s.io/v1
endpoints:
- addresses:
  - 10.0.0.1
  conditions:
    ready: true
  targetRef:
    kind: Pod
    name: gateway
    namespace: apistack-system
    uid: "1"
kind: EndpointSlice
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: apiserver
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
    endpointslice.kubernetes.io/managed-by: apistack.dev
    kubernetes.io/service-name: demo-apiserver
  name: demo-apiserver-gateway
  namespace: tenants
  ownerReferences:
  - apiVersion: apistack.dev/v1alpha1
    controller: true
    kind: ApiServerStack
    name: demo
    uid: "1234"
ports:
- name: https
  port: 10000
  protocol: TCP
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: syncer
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: apistack
  namespace: demo-tenants-e398895b393d2c41dcf1
rules:
- apiGroups:
  - ""
  resources:
  - pods
  - services
  - configmaps
  - secrets
  - persistentvolumeclaims
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices/restricted
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - pods/log
  - pods/exec
  - pods/attach
  - pods/portforward
  verbs:
  - get
  - create
- apiGroups:
  - ""
  resources:
  - pods/status
  - pods/resize
  - pods/ephemeralcontainers
  verbs:
  - patch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - list
  - watch
- apiGroups:
  - metrics.k8s.io
  resources:
  - pods
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
  - watch
  - create
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: syncer
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: apistack
  namespace: demo-tenants-e398895b393d2c41dcf1
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: apistack
subjects:
- kind: ServiceAccount
  name: demo-syncer
  namespace: tenants
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: syncer
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: apistack-ingress
  namespace: demo-tenants-e398895b393d2c41dcf1
spec:
  ingress:
  - from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: demo-tenants-e398895b393d2c41dcf1
  podSelector:
    matchExpressions:
    - key: tenant.apistack.dev/ingress-isolated
      operator: DoesNotExist
  policyTypes:
  - Ingress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: syncer
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: apistack-egress
  namespace: demo-tenants-e398895b393d2c41dcf1
spec:
  egress:
  - to:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: demo-tenants-e398895b393d2c41dcf1
  - ports:
    - port: 6443
      protocol: TCP
    to:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: tenants
      podSelector:
        matchLabels:
          app.kubernetes.io/component: apiserver
          app.kubernetes.io/instance: demo
          app.kubernetes.io/managed-by: apistack
          app.kubernetes.io/name: apiserverstack
  - to:
    - ipBlock:
        cidr: 1.0.0.0/8
    - ipBlock:
        cidr: 64:ff9b::/96
    - ipBlock:
        cidr: 10.1.0.0/16
  podSelector:
    matchExpressions:
    - key: tenant.apistack.dev/egress-isolated
      operator: DoesNotExist
  policyTypes:
  - Egress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  annotations:
    apistack.dev/stack: demo
  labels:
    app.kubernetes.io/component: syncer
    app.kubernetes.io/instance: demo
    app.kubernetes.io/managed-by: apistack
    app.kubernetes.io/name: apiserverstack
  name: apistack
  namespace: demo-tenants-e398895b393d2c41dcf1
spec:
  egress:
  - ports:
    - port: 5353
      protocol: TCP
    - port: 5353
      protocol: UDP
    to:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: tenants
      podSelector:
        matchLabels:
          app.kubernetes.io/component: syncer
          app.kubernetes.io/instance: demo
          app.kubernetes.io/managed-by: apistack
          app.kubernetes.io/name: apiserverstack
  ingress:
  - from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: tenants
      podSelector:
        matchLabels:
          app.kubernetes.io/component: syncer
          app.kubernetes.io/instance: demo
          app.kubernetes.io/managed-by: apistack
          app.kubernetes.io/name: apiserverstack
  podSelector: {}
  policyTypes:
  - Ingress
  - Egress
