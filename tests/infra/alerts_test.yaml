# For `promtool test rules`. Time starts on 1 January 1970, a month of 31 days.
rule_files: [../../infra/prometheus/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a lane that keeps denying is dry, and one that rarely does is not
    interval: 1m
    input_series:
      - {series: 'tiergate_claims_total{lane="escalation",verdict="granted"}', values: 0+60x30}
      - {series: 'tiergate_claims_total{lane="escalation",verdict="lane_empty"}', values: 0+20x30}
      - {series: 'tiergate_claims_total{lane="routed",verdict="granted"}', values: 0+60x30}
      - {series: 'tiergate_claims_total{lane="routed",verdict="lane_empty"}', values: 0+1x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: TiergateLaneDry}
      - {eval_time: 20m, alertname: TiergateCeilingReached}
      - eval_time: 20m
        alertname: TiergateLaneDry
        exp_alerts:
          - exp_labels: {lane: escalation, severity: warning}
            exp_annotations: {summary: The escalation lane denies 25% of its claims}

  - name: one unit a minute needs 44,640 in January, twice a ceiling of 22,320
    interval: 1m
    input_series:
      - {series: 'tiergate_spend_total{size="large",instance="a"}', values: 0+0.5x480}
      - {series: 'tiergate_spend_total{size="large",instance="b"}', values: 0+0.5x480}
      - {series: 'tiergate_budget_spent{period="month",instance="a"}', values: 0+1x480}
      - {series: 'tiergate_budget_spent{period="month",instance="b"}', values: 0+1x480}
      - {series: 'tiergate_budget_ceiling{period="month",instance="a"}', values: 22320x480}
      - {series: 'tiergate_budget_ceiling{period="month",instance="b"}', values: 22320x480}
    alert_rule_test:
      - eval_time: 8h
        alertname: TiergateMonthEndsEarly
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: At this pace the month needs 200% of its ceiling}

  - name: the same pace fits a ceiling of 45,000, and the small model counts only in the bill
    interval: 1m
    input_series:
      - {series: 'tiergate_spend_total{size="large"}', values: 0+1x480}
      - {series: 'tiergate_spend_total{size="small"}', values: 0+1x480}
      - {series: 'tiergate_budget_spent{period="month"}', values: 0+1x480}
      - {series: 'tiergate_budget_ceiling{period="month"}', values: 45000x480}
      - {series: 'tiergate_bill_spent{period="month"}', values: 0+2x480}
      - {series: 'tiergate_bill_ceiling{period="month"}', values: 44640x480}
    alert_rule_test:
      - {eval_time: 8h, alertname: TiergateMonthEndsEarly}
      - eval_time: 8h
        alertname: TiergateBillEndsEarly
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "At this pace the month's bill is 200% of its ceiling"}

  - name: a money ceiling is reached
    interval: 1m
    input_series:
      - {series: 'tiergate_claims_total{lane="routed",verdict="day_ceiling"}', values: 0x10 1+9x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: TiergateCeilingReached}
      - eval_time: 15m
        alertname: TiergateCeilingReached
        exp_alerts:
          - exp_labels: {verdict: day_ceiling, severity: critical}
            exp_annotations: {summary: Claims are denied by the day_ceiling}

  - name: the bill stops the small model, with no claim
    interval: 1m
    input_series:
      - {series: 'tiergate_degraded_replies_total{cause="lane_empty"}', values: 0+9x20}
      - {series: 'tiergate_degraded_replies_total{cause="bill_ceiling"}', values: 0x10 1+9x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: TiergateBillReached}
      - eval_time: 15m
        alertname: TiergateBillReached
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Replies are degraded by a ceiling on the bill}

  - name: a breaker that is mostly open, and one that opened once
    interval: 1m
    input_series:
      - {series: 'tiergate_breaker_open{upstream="large"}', values: 0 0 1 1 1 0 1 1 1 0 1}
      - {series: 'tiergate_breaker_open{upstream="small"}', values: 0 0 0 0 0 0 0 0 1 0 0}
    alert_rule_test:
      - eval_time: 10m
        alertname: TiergateBreakerOpen
        exp_alerts:
          - exp_labels: {upstream: large, severity: critical}
            exp_annotations: {summary: Calls to large are being held back}

  - name: a breaker that stays open for one tenant
    interval: 1m
    input_series:
      - {series: 'tiergate_breaker_stopped_tenants{upstream="tool:get_order"}', values: 1x15}
      - {series: 'tiergate_breaker_stopped_tenants{upstream="small"}', values: 0x12 1 1 1}
    alert_rule_test:
      - eval_time: 15m
        alertname: TiergateTenantStopped
        exp_alerts:
          - exp_labels: {upstream: "tool:get_order", severity: warning}
            exp_annotations: {summary: "Calls to tool:get_order are being held back for 1 tenant(s)"}

  - name: one provider fails a fifth of its calls, and another fails the few that it gets
    interval: 1m
    input_series:
      - {series: 'tiergate_model_calls_total{size="small",provider="main",status="ok"}', values: 0+80x20}
      - {series: 'tiergate_model_calls_total{size="small",provider="main",status="timeout"}', values: 0+20x20}
      - {series: 'tiergate_model_calls_total{size="small",provider="backup",status="timeout"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: TiergateProviderFailing
        exp_alerts:
          - exp_labels: {size: small, provider: main, severity: warning}
            exp_annotations: {summary: The small model at main fails 20% of its calls}

  - name: one tenant of three is degraded, and later all of them are
    interval: 1m
    input_series:
      - {series: 'tiergate_tenant_replies_total{tenant="loud"}', values: 0+100x40}
      - {series: 'tiergate_tenant_replies_total{tenant="a"}', values: 0+100x40}
      - {series: 'tiergate_tenant_replies_total{tenant="b"}', values: 0+100x40}
      - {series: 'tiergate_tenant_degraded_replies_total{tenant="loud"}', values: 0+50x40}
      - {series: 'tiergate_tenant_degraded_replies_total{tenant="a"}', values: 0x20 50+50x19}
      - {series: 'tiergate_tenant_degraded_replies_total{tenant="b"}', values: 0x20 50+50x19}
    alert_rule_test:
      - eval_time: 20m
        alertname: TiergateTenantDegraded
        exp_alerts:
          - exp_labels: {tenant: loud, severity: warning}
            exp_annotations: {summary: 50% of the replies to loud are degraded}
      - {eval_time: 40m, alertname: TiergateTenantDegraded}

  - name: escalations go from 1% to 3% after four hours, and unknown messages stay at 5%
    interval: 1m
    input_series:
      - {series: 'tiergate_replies_total{tier="small"}', values: 0+1000x300}
      - series: 'tiergate_large_wanted_total{reason="low_confidence"}'
        values: 0+10x240 2430+30x59
      - {series: 'tiergate_large_wanted_total{reason="unknown_intent"}', values: 0+50x300}
      - {series: tiergate_unknown_messages_total, values: 0+50x300}
    alert_rule_test:
      - {eval_time: 4h, alertname: TiergateDrift}
      - eval_time: 5h
        alertname: TiergateDrift
        exp_alerts:
          - exp_labels: {signal: escalation, severity: warning}
            exp_annotations: {summary: "The escalation share is 3%, over twice the day before"}

  - name: unknown messages go from 2% to 10%
    interval: 1m
    input_series:
      - {series: 'tiergate_replies_total{tier="small"}', values: 0+100x300}
      - {series: tiergate_unknown_messages_total, values: 0+2x240 490+10x59}
    alert_rule_test:
      - eval_time: 5h
        alertname: TiergateDrift
        exp_alerts:
          - exp_labels: {signal: unknown, severity: warning}
            exp_annotations: {summary: "The unknown share is 10%, over twice the day before"}

  - name: the same rise in a handful of messages is no drift
    interval: 1m
    input_series:
      - {series: 'tiergate_replies_total{tier="small"}', values: 0+10x300}
      - {series: tiergate_unknown_messages_total, values: 0+0.2x240 49+1x59}
    alert_rule_test:
      - {eval_time: 5h, alertname: TiergateDrift}

  - name: lag is summed over workers, and a short spike is none
    interval: 1m
    input_series:
      - {series: 'tiergate_consumer_lag_records{stage="embed",instance="a"}', values: 3000x10}
      - {series: 'tiergate_consumer_lag_records{stage="embed",instance="b"}', values: 3000x10}
      - {series: 'tiergate_consumer_lag_records{stage="dispatch"}', values: 0x8 9000 9000}
    alert_rule_test:
      - eval_time: 10m
        alertname: TiergateLag
        exp_alerts:
          - exp_labels: {stage: embed, severity: critical}
            exp_annotations: {summary: 6000 records wait for the embed stage}

  - name: a broken edit on any worker, until it is mended
    interval: 1m
    input_series:
      - {series: 'tiergate_broken_edits{instance="a"}', values: 0x10}
      - {series: 'tiergate_broken_edits{instance="b"}', values: 1x5 0x4}
    alert_rule_test:
      - eval_time: 3m
        alertname: TiergateBrokenEdit
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "1 edit(s) to a pack or the budget could not be loaded"}
      - {eval_time: 8m, alertname: TiergateBrokenEdit}

  - name: a helpdesk is down, and then refuses a ticket
    interval: 1m
    input_series:
      - {series: 'tiergate_oldest_ticket_seconds{instance="a"}', values: 0+60x20 0x80}
      - {series: 'tiergate_dead_letters_total{cause="undelivered_ticket"}', values: 0x20 1x80}
      - {series: 'tiergate_dead_letters_total{cause="bad_json"}', values: 0+1x100}
    alert_rule_test:
      - {eval_time: 10m, alertname: TiergateTicketsLate}
      - eval_time: 15m
        alertname: TiergateTicketsLate
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: A ticket has waited 15m 0s for its helpdesk}
      - {eval_time: 15m, alertname: TiergateTicketGivenUp}
      - eval_time: 30m
        alertname: TiergateTicketGivenUp
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "A ticket was given up, and waits for `tiergate resend`"}

  - name: one worker is enough, and none is not
    interval: 1m
    input_series:
      - {series: 'up{job="tiergate",instance="a"}', values: 0x20}
      - {series: 'up{job="tiergate",instance="b"}', values: 1x10 0x9}
    alert_rule_test:
      - {eval_time: 10m, alertname: TiergateNoWorker}
      - eval_time: 20m
        alertname: TiergateNoWorker
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No worker answers Prometheus}
