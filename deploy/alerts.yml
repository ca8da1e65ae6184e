# Example rules, for a scrape job named stockpost. Every node reports the same database, so they take max, not sum.

groups:
  - name: stockpost
    rules:
      - alert: StockpostNodeDown
        expr: up{job="stockpost"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} is down, or cannot use its database."

      - alert: StockpostCannotCommit
        expr: increase(stockpost_commit_failures_total[2m]) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Commits keep failing on {{ $labels.instance }}. Look at the disk and the database."

      - alert: StockpostQueueIsOld
        expr: max(stockpost_queue_age_seconds) > 20
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Messages wait {{ $value | humanizeDuration }} for their turn."

      - alert: StockpostInternalErrors
        expr: max(stockpost_failed_transactions{code="internal_error"}) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Stockpost failed on {{ $value }} messages. Its log says why."

      - alert: StockpostFailuresWait
        expr: max by (direction, status, code) (stockpost_failed_transactions) > 0
        for: 4h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} {{ $labels.direction }} transactions wait for a person: {{ $labels.code }}."

      - alert: StockpostDeliveriesLag
        expr: max by (partner, endpoint) (stockpost_delivery_lag_seconds) > 900
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.partner }} is {{ $value | humanizeDuration }} behind. Its endpoint is failing or paused."

      - alert: StockpostLoadOverdue
        expr: max(stockpost_overdue_loads) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} loads have had no EOF."

      - alert: StockpostLoadWaitsForAPerson
        expr: max by (state) (stockpost_open_loads{state=~"blocked|held"}) > 0
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} loads are {{ $labels.state }}."

      - alert: StockpostNightlyLoadMissing
        expr: min by (warehouse) (stockpost_last_load_age_seconds) > 26 * 3600
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "No load has applied to {{ $labels.warehouse }} for over a day."

      - alert: StockpostDoorDown
        expr: max by (door, partner) (stockpost_door_up) == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "No node can read the {{ $labels.door }} of {{ $labels.partner }}."

      - alert: StockpostBrokerBacklog
        expr: max by (partner) (stockpost_broker_backlog) > 10000
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} messages of {{ $labels.partner }} wait in the broker."

      - alert: StockpostFileWaits
        expr: max by (partner) (stockpost_inbox_wait_seconds) > 1800
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "A file of {{ $labels.partner }} may be cut short. The note beside it says why."

      - alert: StockpostDiskFilling
        expr: stockpost_disk_free_bytes < 5e9
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanize }}B are left beside the database."
