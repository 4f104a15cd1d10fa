# docs/monitoring.md describes the metrics. Every target needs job="klamm" and a cluster label.
groups:
  - name: klamm-availability
    rules:
      - alert: KlammNodeDown
        expr: up{job="klamm"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
          description: Look at its process and its log.

      - alert: KlammNoActiveController
        expr: |
          sum by (cluster) (klamm_controller_active) == 0
          or (count by (cluster) (klamm_node_info) unless count by (cluster) (klamm_controller_active))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The quorum has no leader"
          description: Brokers go on serving, but no failure is handled. Bring back a majority of the controllers.

      - alert: KlammSeveralActiveControllers
        expr: sum by (cluster) (klamm_controller_active) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} controllers lead a quorum"
          description: These nodes are not one cluster. Compare their controller.quorum.voters.

      - alert: KlammControllerCutOff
        expr: klamm_controller_has_leader == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} knows no leader of the quorum"
          description: It does not count towards a majority. Its log says which voters it waits for.

      - alert: KlammOfflinePartitions
        expr: max by (cluster) (klamm_cluster_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader"
          description: They can be neither read nor written. The active controller's log says what each waits for.

      - alert: KlammBrokersFenced
        expr: max by (cluster) (klamm_cluster_fenced_brokers) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} brokers are fenced"
          description: Start them, or unregister those that are gone for good.

  - name: klamm-replication
    rules:
      - alert: KlammUnderMinISR
        expr: sum by (cluster) (klamm_broker_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have fewer than min.insync.replicas in sync"
          description: They refuse writes with acks=all, and show no new record. Bring their replicas back.

      - alert: KlammUnderReplicated
        expr: sum by (cluster) (klamm_broker_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have a replica out of sync"
          description: Look for a broker that is down, or whose disk or network is slow.

      - alert: KlammISRFlapping
        expr: sum by (cluster) (increase(klamm_broker_isr_shrinks_total[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Replicas keep falling out of sync"
          description: A follower pauses or cannot keep up. The leaders' logs name it.

      - alert: KlammUncleanElection
        expr: sum by (cluster) (increase(klamm_controller_unclean_elections_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "A partition got a leader that may lack acknowledged records"
          description: The controller's log names the partition. Check what its consumers have missed.

  - name: klamm-storage
    rules:
      - alert: KlammLogDirOffline
        expr: klamm_log_dir_offline == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} has failed"
          description: Free or replace the disk, then restart the broker.

      - alert: KlammDiskAlmostFull
        expr: klamm_disk_available_bytes / klamm_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} has under 10% left"
          description: Shorten retention, move partitions away or add room.

      - alert: KlammDiskFillingUp
        expr: |
          predict_linear(klamm_disk_available_bytes[1h], 6 * 3600) < 0
          and klamm_disk_available_bytes / klamm_disk_size_bytes < 0.4
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} will be full within six hours"
          description: klamm_topic_size_bytes shows which topic grows.

      - alert: KlammDamagedRecords
        expr: klamm_log_damaged_ranges > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has damaged records that it cannot repair"
          description: Its log names the partition and the cause. Repair needs another replica that is online.

      - alert: KlammCleanerFailing
        expr: klamm_cleaner_failing_partitions > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot compact {{ $value }} partitions"
          description: They grow meanwhile. The broker's log gives the cause.

      - alert: KlammCleanerStuck
        expr: klamm_cleaner_pending_partitions > 0 and rate(klamm_cleaner_io_bytes_total[10m]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The cleaner of {{ $labels.instance }} has work and makes no progress"
          description: Check the disk and log.cleaner.io.max.bytes.per.second.

  - name: klamm-clients
    rules:
      # A group's series move with its coordinator. These stay, so a move restarts no alert.
      - record: cluster_group_topic:klamm_group_lag_records:max
        expr: max by (cluster, group, topic) (klamm_group_lag_records)

      - record: cluster_group_topic:klamm_group_committed_offsets:max
        expr: max by (cluster, group, topic) (klamm_group_committed_offsets)

      - alert: KlammSlowProduces
        expr: histogram_quantile(0.99, rate(klamm_request_duration_seconds_bucket{api="Produce"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over a second for 1% of produces"
          description: Look at its disk, and with acks=all at its followers.

      - alert: KlammServerErrors
        expr: |
          sum by (cluster, instance, api, error) (rate(klamm_request_errors_total{
            error=~"UNKNOWN_SERVER_ERROR|KAFKA_STORAGE_ERROR|REQUEST_TIMED_OUT|NOT_ENOUGH_REPLICAS.*"
          }[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps answering {{ $labels.api }} with {{ $labels.error }}"
          description: The cause lies with the cluster and not with the client. Look at its log.

      - alert: KlammGroupFallingBehind
        expr: |
          cluster_group_topic:klamm_group_lag_records:max > 10000
          and deriv(cluster_group_topic:klamm_group_lag_records:max[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} is falling behind in {{ $labels.topic }}"
          description: Its consumers are slower than the producers. Add some, or make them faster.

      - alert: KlammGroupStalled
        expr: |
          cluster_group_topic:klamm_group_lag_records:max > 0
          and changes(cluster_group_topic:klamm_group_committed_offsets:max[5m]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} has records to read in {{ $labels.topic }} and commits nothing"
          description: Its consumers are dead or stuck. If the group is no longer used, delete it.

      - alert: KlammTransactionsHanging
        expr: klamm_broker_late_transactions > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} transactions on {{ $labels.instance }} have outlived the longest time-out"
          description: Their read_committed consumers stand still. Run klamm transactions list, also with --hanging.

  - name: klamm-node
    rules:
      - alert: KlammCollectorStuck
        expr: klamm_collector_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read its {{ $labels.collector }} metrics in time"
          description: The alerts that need them are blind. The usual cause is a disk that hangs.

      - alert: KlammOutOfDescriptors
        expr: process_open_fds{job="klamm"} / process_max_fds > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses over 90% of its file descriptors"
          description: Raise the limit, or find the clients that leak connections.
