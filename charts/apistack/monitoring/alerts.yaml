# A Prometheus rule file. Every operator replica serves the same series, hence max.
groups:
  - name: apistack-stacks
    rules:
      - alert: ApiStackUnavailable
        expr: max by (namespace, stack) (apistack_stack_condition{type="Available", status="False", reason!="Asleep"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.stack }} has no API server that answers, and is not asleep."
      - alert: ApiStackStalled
        expr: max by (namespace, stack, reason) (apistack_stack_condition{type="Stalled", status="True"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.stack }} is stalled with {{ $labels.reason }}."
      - alert: ApiStackNotSettling
        expr: max by (namespace, stack) (apistack_stack_condition{type="Reconciling", status="True"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.stack }} has been reconciling for half an hour."
      # A certificate may last an hour or ten years, so no one distance from expiry suits those that are renewed.
      - alert: ApiStackCertificateNotRenewed
        expr: time() - max by (namespace, stack, certificate) (apistack_certificate_renewal_timestamp_seconds) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.certificate }} of {{ $labels.namespace }}/{{ $labels.stack }} is overdue for renewal."
      - alert: ApiStackCertificateExpiring
        expr: |-
          max by (namespace, stack, certificate) (apistack_certificate_expiration_timestamp_seconds) - time() < 14 * 86400
          unless on (namespace, stack, certificate) apistack_certificate_renewal_timestamp_seconds
          unless on (namespace, stack) apistack_rotation_step{key=~".*-ca"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.certificate }} of {{ $labels.namespace }}/{{ $labels.stack }} expires within 14 days, and the operator will not renew it."
      - alert: ApiStackBackupNotFresh
        expr: max by (namespace, stack) (apistack_stack_condition{type="BackupFresh", status="False"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The scheduled backups of {{ $labels.namespace }}/{{ $labels.stack }} are not being taken."
      - alert: ApiStackStorageNearlyFull
        expr: |-
          max by (namespace, stack) (apistack_storage_size_bytes)
          / max by (namespace, stack) (apistack_storage_quota_bytes > 0) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.stack }} uses {{ $value | humanizePercentage }} of its storage quota."
  - name: apistack-datastores
    rules:
      - alert: ApiStackDataStoreUnavailable
        expr: max by (datastore) (apistack_datastore_condition{type="Available", status="False"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The DataStore {{ $labels.datastore }} does not answer."
      - alert: ApiStackDataStoreStalled
        expr: max by (datastore, reason) (apistack_datastore_condition{type="Stalled", status="True"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The DataStore {{ $labels.datastore }} is stalled with {{ $labels.reason }}."
      - alert: ApiStackDataStoreNearlyFull
        expr: |-
          max by (datastore) (apistack_datastore_size_bytes)
          / max by (datastore) (apistack_datastore_quota_bytes > 0) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The DataStore {{ $labels.datastore }} uses {{ $value | humanizePercentage }} of its quota."
  - name: apistack-operator
    rules:
      - alert: ApiStackOperatorDown
        expr: absent(up{job="apistack-operator-metrics"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No operator answers. Stacks are not woken, repaired or renewed, and their alerts cannot fire."
      - alert: ApiStackUpgradeHalted
        expr: max(apistack_upgrade_halted) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A stack rolled back from the operator's image, so no further stack is given it."
  - name: apistack-gateway
    rules:
      - alert: ApiStackGatewayDown
        expr: absent(up{job="apistack-gateway-metrics"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No gateway answers. Stacks that sleep, or are exposed through it, cannot be reached."
      - alert: ApiStackGatewayTimingOut
        # A Go client is told to retry instead, and gives up after the tenth time.
        expr: >-
          sum(increase(apistack_gateway_refused_total{cause="hold_timeout"}[10m])) > 0 or
          sum(increase(apistack_gateway_refused_total{cause="told_to_retry"}[10m])) > 10 * sum(increase(apistack_gateway_wake_seconds_count[10m]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The gateway has closed connections whose stack did not come up in time."
