{{/*
Is empty if mode Host is turned off. Values that an upgrade reuses from an older release do not have the key.
*/}}
{{- define "apistack.offersHostMode" -}}
{{- if dig "hostMode" "enabled" true .Values.AsMap }}true{{ end }}
{{- end }}

{{/*
Splits RBAC rules into "cluster" and "namespaced". The list is of the operator's resources that have no namespace;
test/gitops holds it against a real server's discovery.
*/}}
{{- define "apistack.rulesByScope" -}}
{{- $clusterScoped := list "datastores" "namespaces" "nodes" "servicecidrs" "storageclasses" "validatingwebhookconfigurations" }}
{{- /* These rules are for an operator without mode Host, which alone needs these, and writes namespaces. */}}
{{- $hostOnly := list "pods/attach" "pods/exec" "pods/log" "pods/portforward" "pods/status" "pods/resize" "pods/ephemeralcontainers" "runtimeclasses" "limitranges" "resourcequotas" "serviceaccounts" "roles" "rolebindings" }}
{{- $rules := dict "cluster" list "namespaced" list }}
{{- range $rule := . }}
{{- if has "metrics.k8s.io" $rule.apiGroups }}{{ continue }}{{ end }}
{{- $resources := dict }}
{{- range $rule.resources }}
{{- if has . $hostOnly }}{{ continue }}{{ end }}
{{- $scope := has (splitList "/" . | first) $clusterScoped | ternary "cluster" "namespaced" }}
{{- $_ := set $resources $scope (append (get $resources $scope | default list) .) }}
{{- end }}
{{- range $scope, $names := $resources }}
{{- $scoped := set (deepCopy $rule) "resources" $names }}
{{- if has "namespaces" $names }}{{ $_ := set $scoped "verbs" (list "get") }}{{ end }}
{{- $_ := set $rules $scope (append (get $rules $scope) $scoped) }}
{{- end }}
{{- end }}
{{- toYaml $rules }}
{{- end }}

{{/*
Grants .rules to the ServiceAccount .account in the watched namespaces and the release's own.
*/}}
{{- define "apistack.namespacedAccess" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .account }}-namespaced
  labels: {{- toYaml .labels | nindent 4 }}
rules: {{- toYaml .rules | nindent 2 }}
{{- range append .root.Values.watchNamespaces .root.Release.Namespace | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.account }}-namespaced
  namespace: {{ quote . }}
  labels: {{- toYaml $.labels | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $.account }}-namespaced
subjects:
  - kind: ServiceAccount
    name: {{ $.account }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- end }}
{{- end }}
