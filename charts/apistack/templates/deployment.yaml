apiVersion: apps/v1
kind: Deployment
metadata:
  name: apistack-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "apistack.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "apistack.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "apistack.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: apistack-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: {{ include "apistack.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - operator
            - --image={{ include "apistack.image" . }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            {{- with .Values.image.stackPullSecrets }}
            - --image-pull-secrets={{ join "," . }}
            {{- end }}
            - --max-concurrent-upgrades={{ int .Values.upgrades.maxConcurrent }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
            {{- if not (include "apistack.offersHostMode" .) }}
            - --host-mode=false
            {{- end }}
            {{- with .Values.hostMode }}
            {{- if .allowPrivileged }}
            - --host-allow-privileged
            {{- end }}
            {{- with .runtimeClasses }}
            - --host-runtime-classes={{ join "," . }}
            {{- end }}
            {{- if ne (.drainGrace | default "10m") "10m" }}
            - --host-drain-grace={{ .drainGrace }}
            {{- end }}
            {{- end }}
            {{- if .Values.networkPolicies.enabled }}
            - --network-policies
            {{- with .Values.networkPolicies.clients }}
            - {{ print "--network-policy-clients=" . | quote }}
            {{- end }}
            {{- with .Values.networkPolicies.monitors }}
            - {{ print "--network-policy-monitors=" . | quote }}
            {{- end }}
            {{- end }}
            {{- with .Values.managementCIDRs }}
            - --management-cidrs={{ join "," . }}
            {{- end }}
            {{- if dig "stacks" "enabled" false .Values.monitoring }}
            - --stack-metrics
            {{- end }}
            - --leader-elect
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            {{- if .Values.gateway.enabled }}
            - --gateway-service=apistack-gateway
            - --gateway-port={{ .Values.gateway.port }}
            {{- with .Values.gateway.domain }}
            - --gateway-domain={{ . }}
            {{- end }}
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook-bind-address=:{{ .Values.webhook.port | default 9443 }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: metrics
              containerPort: 8080
            - name: probes
              containerPort: 8081
            {{- if .Values.webhook.enabled }}
            - name: webhook
              containerPort: {{ .Values.webhook.port | default 9443 }}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        # In memory, since the specs being validated come with their Secrets.
        - name: tmp
          emptyDir:
            medium: Memory
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- with index $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if and (gt (int .Values.replicas) 1) (not .Values.topologySpreadConstraints) }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "apistack.selectorLabels" . | nindent 14 }}
      {{- end }}
