# For `promtool test rules`. Each alert is quiet a minute before it is due, and then fires for just what it should.
rule_files: [../../../charts/apistack/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'apistack_stack_condition{namespace="team", stack="demo", instance="a", type="Available", status="False", reason="NoServer"}', values: 1x60}
      - {series: 'apistack_stack_condition{namespace="team", stack="demo", instance="b", type="Available", status="False", reason="NoServer"}', values: 1x60}
      - {series: 'apistack_stack_condition{namespace="team", stack="other", type="Available", status="False", reason="Asleep"}', values: 1x60}
    alert_rule_test:
      - {alertname: ApiStackUnavailable, eval_time: 4m}
      - alertname: ApiStackUnavailable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: team, stack: demo}
            exp_annotations: {summary: "team/demo has no API server that answers, and is not asleep."}
  - interval: 1m
    input_series:
      - {series: 'apistack_stack_condition{namespace="team", stack="demo", type="Stalled", status="True", reason="RolledBack"}', values: 1x60}
      - {series: 'apistack_stack_condition{namespace="team", stack="other", type="Stalled", status="False", reason="Ready"}', values: 1x60}
    alert_rule_test:
      - {alertname: ApiStackStalled, eval_time: 4m}
      - alertname: ApiStackStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team, stack: demo, reason: RolledBack}
            exp_annotations: {summary: "team/demo is stalled with RolledBack."}
  - interval: 1m
    input_series:
      - {series: 'apistack_stack_condition{namespace="team", stack="demo", type="Reconciling", status="True", reason="Progressing"}', values: 1x15 stale}
      - {series: 'apistack_stack_condition{namespace="team", stack="demo", type="Reconciling", status="True", reason="Moving"}', values: _x16 1x40}
      - {series: 'apistack_stack_condition{namespace="team", stack="other", type="Reconciling", status="False", reason="Ready"}', values: 1x60}
    alert_rule_test:
      - {alertname: ApiStackNotSettling, eval_time: 29m}
      - alertname: ApiStackNotSettling
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team, stack: demo}
            exp_annotations: {summary: "team/demo has been reconciling for half an hour."}
  - interval: 1m
    input_series:
      - {series: 'apistack_certificate_renewal_timestamp_seconds{namespace="team", stack="demo", certificate="serving"}', values: 30x60}
      - {series: 'apistack_certificate_renewal_timestamp_seconds{namespace="team", stack="other", certificate="serving"}', values: 86400x60}
    alert_rule_test:
      - {alertname: ApiStackCertificateNotRenewed, eval_time: 10m}
      - alertname: ApiStackCertificateNotRenewed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team, stack: demo, certificate: serving}
            exp_annotations: {summary: "serving of team/demo is overdue for renewal."}
  - interval: 1m
    input_series:
      - {series: 'apistack_certificate_expiration_timestamp_seconds{namespace="team", stack="demo", certificate="own"}', values: 86400x60}
      - {series: 'apistack_certificate_expiration_timestamp_seconds{namespace="team", stack="demo", certificate="distant"}', values: 8640000x60}
      - {series: 'apistack_certificate_expiration_timestamp_seconds{namespace="team", stack="demo", certificate="serving"}', values: 86400x60}
      - {series: 'apistack_certificate_renewal_timestamp_seconds{namespace="team", stack="demo", certificate="serving"}', values: 43200x60}
      - {series: 'apistack_certificate_expiration_timestamp_seconds{namespace="team", stack="other", certificate="ca"}', values: 86400x60}
      - {series: 'apistack_rotation_step{namespace="team", stack="other", key="cluster-ca", step="Overlapping"}', values: 1x60}
    alert_rule_test:
      - {alertname: ApiStackCertificateExpiring, eval_time: 9m}
      - alertname: ApiStackCertificateExpiring
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team, stack: demo, certificate: own}
            exp_annotations: {summary: "own of team/demo expires within 14 days, and the operator will not renew it."}
  - interval: 1m
    input_series:
      - {series: 'apistack_stack_condition{namespace="team", stack="demo", type="BackupFresh", status="False", reason="BackupFailed"}', values: 1x60}
      - {series: 'apistack_stack_condition{namespace="team", stack="other", type="BackupFresh", status="True", reason="Fresh"}', values: 1x60}
    alert_rule_test:
      - {alertname: ApiStackBackupNotFresh, eval_time: 29m}
      - alertname: ApiStackBackupNotFresh
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team, stack: demo}
            exp_annotations: {summary: "The scheduled backups of team/demo are not being taken."}
  - interval: 1m
    input_series:
      - {series: 'apistack_storage_size_bytes{namespace="team", stack="demo"}', values: 90x60}
      - {series: 'apistack_storage_quota_bytes{namespace="team", stack="demo"}', values: 100x60}
      - {series: 'apistack_storage_size_bytes{namespace="team", stack="other"}', values: 90x60}
      - {series: 'apistack_storage_quota_bytes{namespace="team", stack="other"}', values: 0x60}
    alert_rule_test:
      - {alertname: ApiStackStorageNearlyFull, eval_time: 14m}
      - alertname: ApiStackStorageNearlyFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team, stack: demo}
            exp_annotations: {summary: "team/demo uses 90% of its storage quota."}
  - interval: 1m
    input_series:
      - {series: 'apistack_datastore_condition{datastore="main", type="Available", status="False", reason="Unreachable"}', values: 1x60}
      - {series: 'apistack_datastore_condition{datastore="other", type="Available", status="True", reason="Ready"}', values: 1x60}
    alert_rule_test:
      - {alertname: ApiStackDataStoreUnavailable, eval_time: 4m}
      - alertname: ApiStackDataStoreUnavailable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, datastore: main}
            exp_annotations: {summary: "The DataStore main does not answer."}
  - interval: 1m
    input_series:
      - {series: 'apistack_datastore_condition{datastore="main", type="Stalled", status="True", reason="StorageFull"}', values: 1x60}
      - {series: 'apistack_datastore_condition{datastore="other", type="Stalled", status="False", reason="Ready"}', values: 1x60}
    alert_rule_test:
      - {alertname: ApiStackDataStoreStalled, eval_time: 4m}
      - alertname: ApiStackDataStoreStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, datastore: main, reason: StorageFull}
            exp_annotations: {summary: "The DataStore main is stalled with StorageFull."}
  - interval: 1m
    input_series:
      - {series: 'apistack_datastore_size_bytes{datastore="main"}', values: 81x60}
      - {series: 'apistack_datastore_quota_bytes{datastore="main"}', values: 100x60}
      - {series: 'apistack_datastore_size_bytes{datastore="other"}', values: 79x60}
      - {series: 'apistack_datastore_quota_bytes{datastore="other"}', values: 100x60}
    alert_rule_test:
      - {alertname: ApiStackDataStoreNearlyFull, eval_time: 14m}
      - alertname: ApiStackDataStoreNearlyFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, datastore: main}
            exp_annotations: {summary: "The DataStore main uses 81% of its quota."}
  - interval: 1m
    input_series:
      - {series: 'up{job="apistack-operator-metrics", instance="a"}', values: 0x60}
      - {series: 'up{job="apistack-operator-metrics", instance="b"}', values: 1x10 0x49}
    alert_rule_test:
      - {alertname: ApiStackOperatorDown, eval_time: 15m}
      - alertname: ApiStackOperatorDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No operator answers. Stacks are not woken, repaired or renewed, and their alerts cannot fire."}
  - interval: 1m
    input_series:
      - {series: 'apistack_upgrade_halted{instance="a"}', values: 1x60}
      - {series: 'apistack_upgrade_halted{instance="b"}', values: 0x60}
    alert_rule_test:
      - {alertname: ApiStackUpgradeHalted, eval_time: 4m}
      - alertname: ApiStackUpgradeHalted
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A stack rolled back from the operator's image, so no further stack is given it."}
  - interval: 1m
    input_series:
      - {series: 'up{job="apistack-gateway-metrics", instance="a"}', values: 0x60}
      - {series: 'up{job="apistack-gateway-metrics", instance="b"}', values: 1x10 0x49}
    alert_rule_test:
      - {alertname: ApiStackGatewayDown, eval_time: 15m}
      - alertname: ApiStackGatewayDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No gateway answers. Stacks that sleep, or are exposed through it, cannot be reached."}
  - interval: 1m
    input_series:
      - {series: 'apistack_gateway_refused_total{cause="hold_timeout"}', values: 0x10 1x49}
      - {series: 'apistack_gateway_refused_total{cause="not_tls"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: ApiStackGatewayTimingOut, eval_time: 12m}
      - alertname: ApiStackGatewayTimingOut
        eval_time: 13m
        exp_alerts: &timingOut
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The gateway has closed connections whose stack did not come up in time."}
  # One Go client gets through after four tries, and a later one never.
  - interval: 1m
    input_series:
      - {series: 'apistack_gateway_refused_total{cause="told_to_retry"}', values: 0x10 4x19 15x29}
      - {series: apistack_gateway_wake_seconds_count, values: 0x11 1x48}
    alert_rule_test:
      - {alertname: ApiStackGatewayTimingOut, eval_time: 15m}
      - {alertname: ApiStackGatewayTimingOut, eval_time: 33m, exp_alerts: *timingOut}
