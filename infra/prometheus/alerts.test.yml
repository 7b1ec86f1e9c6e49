# promtool test rules infra/prometheus/alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: A restart passes, and a lasting outage fires
    interval: 1m
    input_series:
      - {series: 'recsys_alert{name="no_worker"}', values: 0 1 0 1 1 1}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 2m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="RecsysNoWorker"}', value: 1}]

  - name: Many dead letters fire, and a few slow events do not
    interval: 1m
    input_series:
      - {series: recsys_events_total, values: 0+1000x30}
      - {series: recsys_dead_letters_total, values: 0+20x30}
      - {series: 'recsys_delay_seconds_bucket{le="10"}', values: 0+995x30}
      - {series: 'recsys_delay_seconds_bucket{le="20"}', values: 0+1000x30}
      - {series: 'recsys_delay_seconds_bucket{le="+Inf"}', values: 0+1000x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="RecsysDeadLetters"}', value: 1}]

  - name: Many slow events fire, and a few dead letters do not
    interval: 1m
    input_series:
      - {series: recsys_events_total, values: 0+1000x30}
      - {series: recsys_dead_letters_total, values: 0+5x30}
      - {series: 'recsys_delay_seconds_bucket{le="10"}', values: 0+900x30}
      - {series: 'recsys_delay_seconds_bucket{le="20"}', values: 0+1000x30}
      - {series: 'recsys_delay_seconds_bucket{le="+Inf"}', values: 0+1000x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="RecsysSlowLists"}', value: 1}]
