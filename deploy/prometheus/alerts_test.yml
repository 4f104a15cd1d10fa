# promtool test rules alerts_test.yml
#
# Each alert is checked once where it must be quiet and once where it must fire.
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: KlammNodeDown
    interval: 1m
    input_series:
      - series: up{cluster="c", instance="n1", job="klamm"}
        values: 1 1 0x9
    alert_rule_test:
      - {eval_time: 2m, alertname: KlammNodeDown}
      - eval_time: 3m
        alertname: KlammNodeDown
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c, instance: n1, job: klamm}
            exp_annotations:
              summary: n1 does not answer scrapes
              description: Look at its process and its log.

  - name: KlammNoActiveController
    interval: 1m
    input_series:
      - series: klamm_controller_active{cluster="c", instance="n1"}
        values: 1 1 0x9
      - series: klamm_controller_active{cluster="c", instance="n2"}
        values: 0x11
    alert_rule_test:
      - {eval_time: 2m, alertname: KlammNoActiveController}
      - eval_time: 3m
        alertname: KlammNoActiveController
        exp_alerts:
          - exp_labels: {severity: critical, cluster: c}
            exp_annotations:
              summary: The quorum has no leader
              description: Brokers go on serving, but no failure is handled. Bring back a majority of the controllers.

  - name: KlammNoActiveController with every controller gone
    interval: 1m
    input_series:
      - series: klamm_controller_active{cluster="c", instance="n1"}
        values: 1 1 stale
      - series: klamm_node_info{cluster="c", instance="n2"}
        values: 1x9
    alert_rule_test:
      - {eval_time: 2m, alertname: KlammNoActiveController}
      - eval_time: 3m
        alertname: KlammNoActiveController
        exp_alerts:
          - exp_labels: {severity: critical, cluster: c}
            exp_annotations:
              summary: The quorum has no leader
              description: Brokers go on serving, but no failure is handled. Bring back a majority of the controllers.

  - name: KlammSeveralActiveControllers
    interval: 1m
    input_series:
      - series: klamm_controller_active{cluster="c", instance="n1"}
        values: 1x9
      - series: klamm_controller_active{cluster="c", instance="n2"}
        values: 0 1 0 1x6
    alert_rule_test:
      - {eval_time: 4m, alertname: KlammSeveralActiveControllers}
      - eval_time: 5m
        alertname: KlammSeveralActiveControllers
        exp_alerts:
          - exp_labels: {severity: critical, cluster: c}
            exp_annotations:
              summary: 2 controllers lead a quorum
              description: These nodes are not one cluster. Compare their controller.quorum.voters.

  - name: KlammControllerCutOff
    interval: 1m
    input_series:
      - series: klamm_controller_has_leader{cluster="c", instance="n1"}
        values: 1 0 1 0x6
    alert_rule_test:
      - {eval_time: 4m, alertname: KlammControllerCutOff}
      - eval_time: 5m
        alertname: KlammControllerCutOff
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c, instance: n1}
            exp_annotations:
              summary: n1 knows no leader of the quorum
              description: It does not count towards a majority. Its log says which voters it waits for.

  - name: KlammOfflinePartitions
    interval: 1m
    input_series:
      - series: klamm_cluster_offline_partitions{cluster="c", instance="n1"}
        values: 0 0 4 stale
      - series: klamm_cluster_offline_partitions{cluster="c", instance="n2"}
        values: _ _ _ 4x6
    alert_rule_test:
      - {eval_time: 2m, alertname: KlammOfflinePartitions}
      - eval_time: 3m
        alertname: KlammOfflinePartitions
        exp_alerts:
          - exp_labels: {severity: critical, cluster: c}
            exp_annotations:
              summary: 4 partitions have no leader
              description: They can be neither read nor written. The active controller's log says what each waits for.

  - name: KlammBrokersFenced
    interval: 1m
    input_series:
      - series: klamm_cluster_fenced_brokers{cluster="c", instance="n1"}
        values: 0 1x9
    alert_rule_test:
      - {eval_time: 5m, alertname: KlammBrokersFenced}
      - eval_time: 6m
        alertname: KlammBrokersFenced
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c}
            exp_annotations:
              summary: 1 brokers are fenced
              description: Start them, or unregister those that are gone for good.

  - name: KlammUnderMinISR
    interval: 1m
    input_series:
      - series: klamm_broker_under_min_isr_partitions{cluster="c", instance="n1"}
        values: 0 0 2x5
      - series: klamm_broker_under_min_isr_partitions{cluster="c", instance="n2"}
        values: 0 0 1x5
    alert_rule_test:
      - {eval_time: 2m, alertname: KlammUnderMinISR}
      - eval_time: 3m
        alertname: KlammUnderMinISR
        exp_alerts:
          - exp_labels: {severity: critical, cluster: c}
            exp_annotations:
              summary: 3 partitions have fewer than min.insync.replicas in sync
              description: They refuse writes with acks=all, and show no new record. Bring their replicas back.

  - name: KlammUnderReplicated
    interval: 1m
    input_series:
      - series: klamm_broker_under_replicated_partitions{cluster="c", instance="n1"}
        values: 0 7x4 stale
      - series: klamm_broker_under_replicated_partitions{cluster="c", instance="n2"}
        values: 0x5 7x9
    alert_rule_test:
      - {eval_time: 10m, alertname: KlammUnderReplicated}
      - eval_time: 11m
        alertname: KlammUnderReplicated
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c}
            exp_annotations:
              summary: 7 partitions have a replica out of sync
              description: Look for a broker that is down, or whose disk or network is slow.

  - name: KlammISRFlapping
    interval: 1m
    input_series:
      - series: klamm_broker_isr_shrinks_total{cluster="c", instance="n1"}
        values: 0 500x39 501+1x40
    alert_rule_test:
      - {eval_time: 39m, alertname: KlammISRFlapping}
      - eval_time: 75m
        alertname: KlammISRFlapping
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c}
            exp_annotations:
              summary: Replicas keep falling out of sync
              description: A follower pauses or cannot keep up. The leaders' logs name it.

  - name: KlammUncleanElection
    interval: 1m
    input_series:
      - series: klamm_controller_unclean_elections_total{cluster="c", instance="n1"}
        values: 0 0 0 1x5
    alert_rule_test:
      - {eval_time: 2m, alertname: KlammUncleanElection}
      - eval_time: 3m
        alertname: KlammUncleanElection
        exp_alerts:
          - exp_labels: {severity: critical, cluster: c}
            exp_annotations:
              summary: A partition got a leader that may lack acknowledged records
              description: The controller's log names the partition. Check what its consumers have missed.

  - name: KlammLogDirOffline
    interval: 1m
    input_series:
      - series: klamm_log_dir_offline{cluster="c", instance="n1", dir="/d"}
        values: 0 0 1x5
    alert_rule_test:
      - {eval_time: 1m, alertname: KlammLogDirOffline}
      - eval_time: 2m
        alertname: KlammLogDirOffline
        exp_alerts:
          - exp_labels: {severity: critical, cluster: c, instance: n1, dir: /d}
            exp_annotations:
              summary: /d on n1 has failed
              description: Free or replace the disk, then restart the broker.

  - name: KlammDiskAlmostFull
    interval: 1m
    input_series:
      - series: klamm_disk_available_bytes{cluster="c", instance="n1", dir="/d"}
        values: 11 9x9
      - series: klamm_disk_size_bytes{cluster="c", instance="n1", dir="/d"}
        values: 100x10
    alert_rule_test:
      - {eval_time: 5m, alertname: KlammDiskAlmostFull}
      - eval_time: 6m
        alertname: KlammDiskAlmostFull
        exp_alerts:
          - exp_labels: {severity: critical, cluster: c, instance: n1, dir: /d}
            exp_annotations:
              summary: /d on n1 has under 10% left
              description: Shorten retention, move partitions away or add room.

  - name: KlammDiskFillingUp
    interval: 1m
    input_series:
      - series: klamm_disk_available_bytes{cluster="c", instance="n1", dir="/d"}
        values: 300x60 298-2x90
      - series: klamm_disk_size_bytes{cluster="c", instance="n1", dir="/d"}
        values: 1000x151
    alert_rule_test:
      - {eval_time: 60m, alertname: KlammDiskFillingUp}
      - eval_time: 140m
        alertname: KlammDiskFillingUp
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c, instance: n1, dir: /d}
            exp_annotations:
              summary: /d on n1 will be full within six hours
              description: klamm_topic_size_bytes shows which topic grows.

  - name: KlammDamagedRecords
    interval: 1m
    input_series:
      - series: klamm_log_damaged_ranges{cluster="c", instance="n1"}
        values: 1 0 1x9
    alert_rule_test:
      - {eval_time: 6m, alertname: KlammDamagedRecords}
      - eval_time: 7m
        alertname: KlammDamagedRecords
        exp_alerts:
          - exp_labels: {severity: critical, cluster: c, instance: n1}
            exp_annotations:
              summary: n1 has damaged records that it cannot repair
              description: Its log names the partition and the cause. Repair needs another replica that is online.

  - name: KlammCleanerFailing
    interval: 1m
    input_series:
      - series: klamm_cleaner_failing_partitions{cluster="c", instance="n1"}
        values: 0 2x20
    alert_rule_test:
      - {eval_time: 15m, alertname: KlammCleanerFailing}
      - eval_time: 16m
        alertname: KlammCleanerFailing
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c, instance: n1}
            exp_annotations:
              summary: n1 cannot compact 2 partitions
              description: They grow meanwhile. The broker's log gives the cause.

  - name: KlammCleanerStuck
    interval: 1m
    input_series:
      - series: klamm_cleaner_pending_partitions{cluster="c", instance="n1"}
        values: 1x60
      - series: klamm_cleaner_io_bytes_total{cluster="c", instance="n1"}
        values: 0+5x30 150x30
    alert_rule_test:
      - {eval_time: 30m, alertname: KlammCleanerStuck}
      - eval_time: 55m
        alertname: KlammCleanerStuck
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c, instance: n1}
            exp_annotations:
              summary: The cleaner of n1 has work and makes no progress
              description: Check the disk and log.cleaner.io.max.bytes.per.second.

  - name: KlammSlowProduces
    interval: 1m
    input_series:
      - series: klamm_request_duration_seconds_bucket{cluster="c", instance="n1", api="Produce", le="1"}
        values: 0+100x20 2090+90x20
      - series: klamm_request_duration_seconds_bucket{cluster="c", instance="n1", api="Produce", le="2.5"}
        values: 0+100x41
      - series: klamm_request_duration_seconds_bucket{cluster="c", instance="n1", api="Produce", le="+Inf"}
        values: 0+100x41
    alert_rule_test:
      - {eval_time: 20m, alertname: KlammSlowProduces}
      - eval_time: 40m
        alertname: KlammSlowProduces
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c, instance: n1, api: Produce}
            exp_annotations:
              summary: n1 takes over a second for 1% of produces
              description: Look at its disk, and with acks=all at its followers.

  - name: KlammServerErrors
    interval: 1m
    input_series:
      - series: klamm_request_errors_total{cluster="c", instance="n1", api="Fetch", error="KAFKA_STORAGE_ERROR"}
        values: 0x20 1+1x20
      - series: klamm_request_errors_total{cluster="c", instance="n1", api="Fetch", error="OFFSET_OUT_OF_RANGE"}
        values: 0+9x41
    alert_rule_test:
      - {eval_time: 20m, alertname: KlammServerErrors}
      - eval_time: 40m
        alertname: KlammServerErrors
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c, instance: n1, api: Fetch, error: KAFKA_STORAGE_ERROR}
            exp_annotations:
              summary: n1 keeps answering Fetch with KAFKA_STORAGE_ERROR
              description: The cause lies with the cluster and not with the client. Look at its log.

  - name: KlammGroupFallingBehind
    interval: 1m
    input_series:
      - series: klamm_group_lag_records{cluster="c", instance="n1", group="g", topic="t"}
        values: 90000-1000x30 61000+1000x19 stale
      - series: klamm_group_lag_records{cluster="c", instance="n2", group="g", topic="t"}
        values: _x51 81000+1000x20
    alert_rule_test:
      - {eval_time: 30m, alertname: KlammGroupFallingBehind}
      - eval_time: 55m
        alertname: KlammGroupFallingBehind
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c, group: g, topic: t}
            exp_annotations:
              summary: Group g is falling behind in t
              description: Its consumers are slower than the producers. Add some, or make them faster.

  - name: KlammGroupStalled
    interval: 1m
    input_series:
      - series: klamm_group_lag_records{cluster="c", instance="n1", group="g", topic="t"}
        values: 5x50
      - series: klamm_group_committed_offsets{cluster="c", instance="n1", group="g", topic="t"}
        values: 0+10x20 200x30
    alert_rule_test:
      - {eval_time: 25m, alertname: KlammGroupStalled}
      - eval_time: 40m
        alertname: KlammGroupStalled
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c, group: g, topic: t}
            exp_annotations:
              summary: Group g has records to read in t and commits nothing
              description: Its consumers are dead or stuck. If the group is no longer used, delete it.

  - name: KlammTransactionsHanging
    interval: 1m
    input_series:
      - series: klamm_broker_late_transactions{cluster="c", instance="n1"}
        values: 0 2x10
    alert_rule_test:
      - {eval_time: 5m, alertname: KlammTransactionsHanging}
      - eval_time: 6m
        alertname: KlammTransactionsHanging
        exp_alerts:
          - exp_labels: {severity: critical, cluster: c, instance: n1}
            exp_annotations:
              summary: 2 transactions on n1 have outlived the longest time-out
              description: Their read_committed consumers stand still. Run klamm transactions list, also with --hanging.

  - name: KlammCollectorStuck
    interval: 1m
    input_series:
      - series: klamm_collector_up{cluster="c", instance="n1", collector="broker_disk"}
        values: 1 0x9
    alert_rule_test:
      - {eval_time: 2m, alertname: KlammCollectorStuck}
      - eval_time: 3m
        alertname: KlammCollectorStuck
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c, instance: n1, collector: broker_disk}
            exp_annotations:
              summary: n1 cannot read its broker_disk metrics in time
              description: The alerts that need them are blind. The usual cause is a disk that hangs.

  - name: KlammOutOfDescriptors
    interval: 1m
    input_series:
      - series: process_open_fds{cluster="c", instance="n1", job="klamm"}
        values: 80 95x9
      - series: process_max_fds{cluster="c", instance="n1", job="klamm"}
        values: 100x10
    alert_rule_test:
      - {eval_time: 5m, alertname: KlammOutOfDescriptors}
      - eval_time: 6m
        alertname: KlammOutOfDescriptors
        exp_alerts:
          - exp_labels: {severity: warning, cluster: c, instance: n1, job: klamm}
            exp_annotations:
              summary: n1 uses over 90% of its file descriptors
              description: Raise the limit, or find the clients that leak connections.
