# Prometheus alert rules for `crossbandit serve`, scraped as the job "crossbandit".
groups:
  - name: crossbandit
    rules:
      - alert: BidderDown
        expr: up{job="crossbandit"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: The server does not answer. If its state folder is damaged, its log says what was lost.

      - alert: JournalNotWritable
        expr: crossbandit_journal_writable == 0
        labels: {severity: page}
        annotations:
          summary: All work is refused, usually because the disk is full.

      - alert: SnapshotsFailing
        expr: increase(crossbandit_snapshot_failures_total[15m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: Snapshots fail, so the journal grows and a restart will be slow.

      - alert: BidsSlow
        expr: |
          histogram_quantile(0.99, rate(crossbandit_request_duration_seconds_bucket{route="/bid"}[5m])) > 0.01
          or histogram_quantile(0.99, rate(crossbandit_loop_lag_seconds_bucket[5m])) > 0.01
        for: 10m
        labels: {severity: page}
        annotations:
          summary: One bid in a hundred takes or waits over 10 ms. Batch the requests, or add a server.

      - alert: CampaignOverBudget
        expr: crossbandit_campaign_budget_left < -0.01 * crossbandit_campaign_budget
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.campaign }} has passed its budget by over 1%."

      - alert: ExchangeOutage
        expr: crossbandit_exchange_in_outage == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Notices or bills from {{ $labels.exchange }} have stopped. Its bids go on counting against budgets."

      - alert: MoneyUnconfirmed
        expr: delta(crossbandit_exchange_unconfirmed[1h]) > 0.01 * delta(crossbandit_exchange_spend[1h])
        labels: {severity: ticket}
        annotations:
          summary: "Bids on {{ $labels.exchange }} expired with no notice in an outage. Check them against its invoice."

      - alert: CampaignPacedHard
        expr: crossbandit_campaign_pacing_multiplier < 0.05 and crossbandit_campaign_budget_left > 0
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.campaign }} bids on under 5% of its values. Check the units of its budget and values."

      - alert: WinRateNotAsPredicted
        expr: |
          abs(delta(crossbandit_exchange_actual_wins[1h]) / delta(crossbandit_exchange_predicted_wins[1h]) - 1) > 0.2
          and delta(crossbandit_exchange_predicted_wins[1h]) > 500
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "Wins on {{ $labels.exchange }} are over 20% from the prediction. Are its notices arriving?"

      - alert: NoticesNotUnderstood
        expr: |
          rate(crossbandit_odd_notices_total{cause!~"audit|encrypted_price"}[15m])
          > ignoring (cause) group_left 0.05 * sum without (status) (rate(crossbandit_outcomes_total[15m]))
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "Over 5% of notices have the fault {{ $labels.cause }}."

      - alert: MinimumsIgnored
        expr: rate(crossbandit_exchange_ignored_minimums_total[1h]) > 0.05 * rate(crossbandit_exchange_bids_total[1h])
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "Minimums to win from {{ $labels.exchange }} repeat the bid or are in another unit. Check its macro."

      - alert: BatchRowsRefused
        expr: rate(crossbandit_refused_rows_total[15m]) > 0.01 * rate(crossbandit_auctions_total[15m])
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Rows of /bids or /outcomes are refused. The replies give the causes.

      - alert: BidsPushedOut
        expr: rate(crossbandit_pushed_out_total[15m]) > 0.01 * rate(crossbandit_bids_total[15m])
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Bids are forgotten before their outcomes come. Raise --max-pending.

      - alert: FeatureValuesChurning
        expr: rate(crossbandit_feature_evictions_total[1h]) > rate(crossbandit_bids_total[1h])
        for: 6h
        labels: {severity: ticket}
        annotations:
          summary: Each bid evicts a feature value. Some feature is probably unique to each request, like an id.
