# Example alert rules for `turntap serve --metrics-port N`. Fit the thresholds to your traffic.
groups:
  - name: turntap-recorder
    rules:
      - alert: TurntapDown
        expr: up{job="turntap"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: turntap cannot be scraped. If it has stopped, no request reaches the server.

      - alert: TurntapLosingExchanges
        expr: increase(turntap_lost_exchanges_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Exchanges are forwarded but not recorded. Free some disk space.

      # While this fires, the rules below that need verdicts are silent.
      - alert: TurntapIndexerStuck
        expr: turntap_backlog_exchanges > 0 and changes(turntap_indexer_caught_up_timestamp_seconds[2m]) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: New turns are kept but get no verdict. Read turntap's output.

      - alert: TurntapCannotClassify
        expr: increase(turntap_unclassified_exchanges_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Some exchanges are left out of the counts of turns. `turntap report` says why.

  - name: turntap-traffic
    rules:
      # Attempts are counted as they end, while a failed turn first waits for a retry.
      - alert: TurntapServerFailing
        expr: |
          sum without (result) (increase(turntap_attempts_total{result=~"5xx|unreachable|upstream_cut|invalid_http|deadline"}[5m])) > 3
            > 0.2 * sum without (result) (increase(turntap_attempts_total[5m]))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The server fails over a fifth of the attempts. Run `turntap diagnose --since 15m`.

      # A server that hangs gives no status. Its clients either leave, or wait for ever.
      - alert: TurntapClientsGivingUp
        expr: |
          sum without (result) (increase(turntap_attempts_total{result="client_left"}[15m])) > 3
            > 0.5 * sum without (result) (increase(turntap_attempts_total[15m]))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Clients hang up in over half of the attempts, so the server may hang. Run `turntap diagnose --since 30m`.

      - alert: TurntapNothingEnds
        expr: |
          min_over_time(turntap_in_flight_exchanges[10m]) > 0
            and sum without (result) (increase(turntap_attempts_total[10m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests wait, and no attempt has ended for 15 minutes. The server may hang. `turntap ui` lists them.

      - alert: TurntapStackAtFault
        expr: |
          sum without (blame) (increase(turntap_blamed_turns_total{blame="stack"}[15m])) > 3
            > 0.1 * sum without (blame) (increase(turntap_blamed_turns_total[15m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The stack is at fault in over a tenth of the turns. Run `turntap diagnose --since 30m`.

      - alert: TurntapRequestNotSeenWhole
        expr: increase(turntap_findings_total{finding=~"tools_dropped|prompt_truncated|prompt_part_lost"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The model did not see all of a request ({{ $labels.finding }}). Run `turntap diagnose --since 1h`."

      - alert: TurntapSlowFirstToken
        expr: histogram_quantile(0.95, rate(turntap_first_token_seconds_bucket[10m])) > 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the streams of {{ $labels.model }} take more than 30 s to begin."

      - alert: TurntapRepairing
        expr: increase(turntap_repairs_total[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: "turntap repairs turns ({{ $labels.repair }}). `turntap diagnose --since 2h` gives the lasting fix."
