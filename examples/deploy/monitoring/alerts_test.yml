# Shows when each rule fires and when it stays quiet: promtool test rules alerts_test.yml
#
# Each test gives several servers, and lists all that the alert fires for. `0x9 1x4` is ten samples
# of 0 and then five of 1, and `_` is a sample that is missing.
rule_files:
  - alerts.yml
evaluation_interval: 5m

tests:
  - name: an internal fault fires for a day, and an old one does not
    interval: 5m
    input_series:
      - series: foreread_internal_faults_total{instance="sound", state="/s"}
        values: 0x1200
      - series: foreread_internal_faults_total{instance="at-hour-50", state="/s"}
        values: 0x599 1x600
      - series: foreread_internal_faults_total{instance="before-the-first-scrape", state="/s"}
        values: 1x1200
      - series: foreread_internal_faults_total{instance="old-fault-and-stopped-at-hour-30", state="/s"}
        values: 1x359 _x120 1x720
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ForereadInternalFault"})
        eval_time: 1h
        exp_samples:
          - {labels: '{instance="before-the-first-scrape"}', value: 1}
          - {labels: '{instance="old-fault-and-stopped-at-hour-30"}', value: 1}
    alert_rule_test:
      - {alertname: ForereadInternalFault, eval_time: 49h}
      - alertname: ForereadInternalFault
        eval_time: 60h
        exp_alerts:
          - exp_labels: {severity: warning, instance: at-hour-50, state: /s}
            exp_annotations:
              summary: foreread met a bug of its own on at-hour-50
              description: >-
                It switched itself off in the process that met the bug, and the query went on. Please
                report it, with the output of `foreread stats --all --state /s`.
      - {alertname: ForereadInternalFault, eval_time: 75h}

  - name: a mode fires once it has been left off for a day
    interval: 5m
    input_series:
      - {series: 'foreread_live_processes{instance="left-off", state="/s", mode="on"}', values: 0x360}
      - {series: 'foreread_live_processes{instance="left-off", state="/s", mode="off"}', values: 9x360}
      - {series: 'foreread_live_processes{instance="observing", state="/s", mode="on"}', values: 0x360}
      - {series: 'foreread_live_processes{instance="observing", state="/s", mode="observe"}', values: 9x360}
      - {series: 'foreread_live_processes{instance="off-for-hours", state="/s", mode="on"}', values: 0x99 9x260}
      - {series: 'foreread_live_processes{instance="off-for-hours", state="/s", mode="off"}', values: 9x99 0x260}
      - {series: 'foreread_live_processes{instance="partly-on", state="/s", mode="on"}', values: 9x360}
      - {series: 'foreread_live_processes{instance="partly-on", state="/s", mode="off"}', values: 1x360}
      - {series: 'foreread_live_processes{instance="stopped", state="/s", mode="on"}', values: 0x360}
      - {series: 'foreread_live_processes{instance="stopped", state="/s", mode="off"}', values: 0x360}
    alert_rule_test:
      - {alertname: ForereadModeLeftOff, eval_time: 23h}
      - alertname: ForereadModeLeftOff
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: warning, instance: left-off, state: /s, mode: "off"}
            exp_annotations:
              summary: foreread's mode has been off for a day on left-off
              description: &mode_advice >-
                Nothing is prefetched. `foreread doctor --state /s` says whether a command or
                FOREREAD_MODE set that mode.
          - exp_labels: {severity: warning, instance: observing, state: /s, mode: observe}
            exp_annotations:
              summary: foreread's mode has been observe for a day on observing
              description: *mode_advice

  - name: an outdated library fires unless the server is restarted within a day
    interval: 5m
    input_series:
      - series: foreread_build_info{instance="forgotten", state="/s", component="command", version="1.1.0"}
        values: 1x360
      - series: foreread_build_info{instance="forgotten", state="/s", component="library", version="1.0.0"}
        values: 1x360
      - series: foreread_build_info{instance="restarted", state="/s", component="command", version="1.1.0"}
        values: 1x360
      - series: foreread_build_info{instance="restarted", state="/s", component="library", version="1.0.0"}
        values: 1x99 stale
      - series: foreread_build_info{instance="restarted", state="/s", component="library", version="1.1.0"}
        values: _x100 1x260
      - series: foreread_build_info{instance="not-upgraded", state="/s", component="command", version="1.0.0"}
        values: 1x360
      - series: foreread_build_info{instance="not-upgraded", state="/s", component="library", version="1.0.0"}
        values: 1x360
    alert_rule_test:
      - {alertname: ForereadLibraryOutdated, eval_time: 23h}
      - alertname: ForereadLibraryOutdated
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: warning, instance: forgotten, state: /s, component: library, version: 1.0.0}
            exp_annotations:
              summary: The server on forgotten still runs foreread 1.0.0
              description: >-
                Another version is installed. A server keeps the library that it started with, so
                restart the one that uses /s.

  - name: wasted hints fire only if they are many, most of all hints, and lasting
    interval: 5m
    input_series:
      - {series: 'foreread_hinted_bytes_total{instance="wasteful", state="/s"}', values: 0+1e9x72}
      - {series: 'foreread_used_bytes_total{instance="wasteful", state="/s"}', values: 0+1e8x72}
      - {series: 'foreread_hinted_bytes_total{instance="half-used", state="/s"}', values: 0+1e9x72}
      - {series: 'foreread_used_bytes_total{instance="half-used", state="/s"}', values: 0+5e8x72}
      - {series: 'foreread_hinted_bytes_total{instance="few-hints", state="/s"}', values: 0+1e7x72}
      - {series: 'foreread_used_bytes_total{instance="few-hints", state="/s"}', values: 0x72}
      - {series: 'foreread_hinted_bytes_total{instance="warmed-for-an-hour", state="/s"}', values: 0+1e10x12 12e10x59}
      - {series: 'foreread_used_bytes_total{instance="warmed-for-an-hour", state="/s"}', values: 0x72}
      - {series: 'foreread_hinted_bytes_total{instance="idle", state="/s"}', values: 1e12x72}
      - {series: 'foreread_used_bytes_total{instance="idle", state="/s"}', values: 0x72}
    alert_rule_test:
      - {alertname: ForereadHintsMostlyWasted, eval_time: 2h}
      - alertname: ForereadHintsMostlyWasted
        eval_time: 4h
        exp_alerts:
          - exp_labels: {severity: warning, instance: wasteful, state: /s}
            exp_annotations:
              summary: Most of what foreread prefetches on wasteful is never read
              description: >-
                90% of the bytes went unread in the last hour. If reads are billed, or
                `foreread trial --for 10m --state /s` shows no gain, lower FOREREAD_OVERREAD.

  - name: metrics are stale when their own file is no longer written
    interval: 5m
    input_series:
      - {series: 'node_textfile_mtime_seconds{instance="stuck", file="/t/foreread.prom"}', values: 0+300x6 1800x6}
      - {series: 'node_textfile_mtime_seconds{instance="fresh", file="/t/foreread.prom"}', values: 0+300x13}
      - {series: 'node_textfile_mtime_seconds{instance="fresh", file="/t/apt.prom"}', values: 0x13}
    alert_rule_test:
      - {alertname: ForereadMetricsStale, eval_time: 35m}
      - alertname: ForereadMetricsStale
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, instance: stuck, file: /t/foreread.prom}
            exp_annotations:
              summary: foreread's metrics on stuck are stale
              description: >-
                /t/foreread.prom was last written 30m 0s ago, so the other alerts go by old figures.
                See `systemctl status foreread-metrics.timer`.

  - name: metrics that disappear fire for a day, but a stopped server or a short gap does not
    interval: 5m
    input_series:
      - {series: 'foreread_live_processes{instance="gone", state="/s", mode="on"}', values: 9x11 stale}
      - {series: 'foreread_live_processes{instance="stopped", state="/s", mode="on"}', values: 9x11 0x348}
      - {series: 'foreread_live_processes{instance="rebooted", state="/s", mode="on"}', values: 9x21 stale _ 9x336}
    alert_rule_test:
      - {alertname: ForereadMetricsMissing, eval_time: 65m}
      - alertname: ForereadMetricsMissing
        eval_time: 115m
        exp_alerts:
          - exp_labels: {severity: warning, instance: gone, state: /s, mode: "on"}
            exp_annotations:
              summary: foreread's metrics on gone have disappeared
              description: >-
                The other alerts cannot fire without them. Check that the node exporter runs, and that
                `foreread stats --state /s` works.
      - {alertname: ForereadMetricsMissing, eval_time: 26h}

  - name: a damaged state file fires
    interval: 5m
    input_series:
      - {series: 'foreread_state_damaged{instance="damaged", state="/s"}', values: 0x5 1x6}
      - {series: 'foreread_state_damaged{instance="sound", state="/s"}', values: 0x12}
    alert_rule_test:
      - {alertname: ForereadStateDamaged, eval_time: 25m}
      - alertname: ForereadStateDamaged
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: damaged, state: /s}
            exp_annotations:
              summary: foreread's state file on damaged is damaged
              description: >-
                Its figures are withheld, so faults and waste go unseen. Remove /s and restart the
                server. Until then, `foreread off` still works.
