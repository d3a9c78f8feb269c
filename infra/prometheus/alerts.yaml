# For one deployment, scraped as the job `tiergate`. docs/monitoring.md says what to do about each.
# Every dispatch worker reports the same ledger, so its gauges are taken with max and never summed.
groups:
  - name: tiergate
    rules:
      - alert: TiergateLaneDry
        expr: |
          sum by (lane) (rate(tiergate_claims_total{verdict="lane_empty"}[5m]))
            / sum by (lane) (rate(tiergate_claims_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.lane }} lane denies {{ $value | humanizePercentage }} of its claims"

      # Spent so far, plus the last six hours' pace until the UTC month ends.
      - alert: TiergateMonthEndsEarly
        expr: |
          (
            max(tiergate_budget_spent{period="month"})
            + sum(rate(tiergate_spend_total{size="large"}[6h]))
              * ((days_in_month() - day_of_month() + 1) * 86400 - time() % 86400)
          ) / max(tiergate_budget_ceiling{period="month"}) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "At this pace the month needs {{ $value | humanizePercentage }} of its ceiling"

      - alert: TiergateBillEndsEarly
        expr: |
          (
            max(tiergate_bill_spent{period="month"})
            + sum(rate(tiergate_spend_total[6h]))
              * ((days_in_month() - day_of_month() + 1) * 86400 - time() % 86400)
          ) / max(tiergate_bill_ceiling{period="month"}) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "At this pace the month's bill is {{ $value | humanizePercentage }} of its ceiling"

      - alert: TiergateCeilingReached
        expr: sum by (verdict) (rate(tiergate_claims_total{verdict=~"(day|month|bill)_ceiling"}[5m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Claims are denied by the {{ $labels.verdict }}"

      # The small model makes no claims, so the alert above does not see the bill stop it.
      - alert: TiergateBillReached
        expr: sum(rate(tiergate_degraded_replies_total{cause=~"bill_ceiling"}[5m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Replies are degraded by a ceiling on the bill"

      # Averaged, because a breaker closes for a moment between one throttling and the next.
      - alert: TiergateBreakerOpen
        expr: max by (upstream) (avg_over_time(tiergate_breaker_open[5m])) > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Calls to {{ $labels.upstream }} are being held back"

      - alert: TiergateTenantStopped
        expr: max by (upstream) (tiergate_breaker_stopped_tenants) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls to {{ $labels.upstream }} are being held back for {{ $value }} tenant(s)"

      # Another provider hides these failures from customers, and half are needed to open a breaker.
      - alert: TiergateProviderFailing
        expr: |
          sum by (size, provider) (rate(tiergate_model_calls_total{status!="ok"}[5m]))
            / sum by (size, provider) (rate(tiergate_model_calls_total[5m])) > 0.1
          and sum by (size, provider) (increase(tiergate_model_calls_total[5m])) > 50
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.size }} model at {{ $labels.provider }} fails {{ $value | humanizePercentage }} of its calls"

      # Only while most tenants are served well. Otherwise another alert names the common cause.
      - alert: TiergateTenantDegraded
        expr: |
          tiergate:tenant_degraded:ratio_rate5m > 0.25
          and sum by (tenant) (increase(tiergate_tenant_replies_total[5m])) > 50
          and on () 2 * count(tiergate:tenant_degraded:ratio_rate5m > 0.25)
            <= count(sum by (tenant) (rate(tiergate_tenant_replies_total[5m])) > 0) + 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the replies to {{ $labels.tenant }} are degraded"

      - record: tiergate:tenant_degraded:ratio_rate5m
        expr: |
          sum by (tenant) (rate(tiergate_tenant_degraded_replies_total[5m]))
            / sum by (tenant) (rate(tiergate_tenant_replies_total[5m]))

      - record: tiergate:drift:ratio_rate30m
        labels: {signal: escalation}
        expr: |
          sum(rate(tiergate_large_wanted_total{reason!~".*_intent"}[30m]))
            / sum(rate(tiergate_replies_total[30m]) > 0)

      - record: tiergate:drift:ratio_rate30m
        labels: {signal: unknown}
        expr: |
          sum(rate(tiergate_unknown_messages_total[30m]))
            / sum(rate(tiergate_replies_total[30m]) > 0)

      # Against the day before, not against the budget: a quiet regression stays inside that.
      # The floors keep a handful of messages from counting as drift.
      - alert: TiergateDrift
        expr: |
          (tiergate:drift:ratio_rate30m > 0.01)
            > 2 * avg_over_time(tiergate:drift:ratio_rate30m[1d] offset 1h)
          and on () sum(increase(tiergate_replies_total[30m])) > 1000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.signal }} share is {{ $value | humanizePercentage }}, over twice the day before"

      - alert: TiergateLag
        expr: sum by (stage) (tiergate_consumer_lag_records) > 5000
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} records wait for the {{ $labels.stage }} stage"

      - alert: TiergateBrokenEdit
        expr: max(tiergate_broken_edits) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} edit(s) to a pack or the budget could not be loaded"

      - alert: TiergateTicketsLate
        expr: max(tiergate_oldest_ticket_seconds) > 600
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A ticket has waited {{ $value | humanizeDuration }} for its helpdesk"

      - alert: TiergateTicketGivenUp
        expr: sum(increase(tiergate_dead_letters_total{cause="undelivered_ticket"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: A ticket was given up, and waits for `tiergate resend`

      # Workers report the lag, so with none running there would be no sign of it.
      - alert: TiergateNoWorker
        expr: absent(up{job="tiergate"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker answers Prometheus
