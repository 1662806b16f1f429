# Prometheus alert rules for foreread. README.md says how to load them.
#
# All are warnings. None means that the database is down or gives wrong answers, so none should
# wake anybody up.
groups:
  - name: foreread
    rules:
      # The counter outlasts a restart of the server, so the rule looks for a rise and lasts a day.
      # Its second half is for a fault that came before the first scrape.
      - alert: ForereadInternalFault
        expr: |
          increase(foreread_internal_faults_total[1d]) > 0
          or (
            foreread_internal_faults_total > 0
            unless last_over_time(foreread_internal_faults_total[30d] offset 1d)
          )
        labels:
          severity: warning
        annotations:
          summary: foreread met a bug of its own on {{ $labels.instance }}
          description: >-
            It switched itself off in the process that met the bug, and the query went on. Please
            report it, with the output of `foreread stats --all --state {{ $labels.state }}`.

      # A day leaves time for a trial or an experiment. A stopped server has no live processes.
      - alert: ForereadModeLeftOff
        expr: |
          foreread_live_processes{mode!="on"} > 0
          unless ignoring (mode) foreread_live_processes{mode="on"} > 0
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: foreread's mode has been {{ $labels.mode }} for a day on {{ $labels.instance }}
          description: >-
            Nothing is prefetched. `foreread doctor --state {{ $labels.state }}` says whether a
            command or FOREREAD_MODE set that mode.

      # A day leaves time for the restart that follows an upgrade.
      - alert: ForereadLibraryOutdated
        expr: |
          foreread_build_info{component="library"}
          unless ignoring (component) foreread_build_info{component="command"}
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: The server on {{ $labels.instance }} still runs foreread {{ $labels.version }}
          description: >-
            Another version is installed. A server keeps the library that it started with, so restart
            the one that uses {{ $labels.state }}.

      # Some waste is by design: foreread reads through gaps, and warms tables after a restart. So
      # the rule waits until three quarters of over 1 GiB an hour have gone unread for three hours.
      - alert: ForereadHintsMostlyWasted
        expr: |
          1 - increase(foreread_used_bytes_total[1h]) / increase(foreread_hinted_bytes_total[1h]) > 0.75
          and increase(foreread_hinted_bytes_total[1h]) > 2 ^ 30
        for: 3h
        labels:
          severity: warning
        annotations:
          summary: Most of what foreread prefetches on {{ $labels.instance }} is never read
          description: >-
            {{ $value | humanizePercentage }} of the bytes went unread in the last hour. If reads are
            billed, or `foreread trial --for 10m --state {{ $labels.state }}` shows no gain, lower
            FOREREAD_OVERREAD.

      # The node exporter serves a file for as long as it is there, however old it is.
      - alert: ForereadMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?foreread[^/]*\\.prom"} > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: foreread's metrics on {{ $labels.instance }} are stale
          description: >-
            {{ $labels.file }} was last written {{ $value | humanizeDuration }} ago, so the other
            alerts go by old figures. See `systemctl status foreread-metrics.timer`.

      # A stopped server keeps this series, at 0. The alert ends a day after the series did.
      - alert: ForereadMetricsMissing
        expr: |
          last_over_time(foreread_live_processes{mode="on"}[1d])
          unless foreread_live_processes{mode="on"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: foreread's metrics on {{ $labels.instance }} have disappeared
          description: >-
            The other alerts cannot fire without them. Check that the node exporter runs, and that
            `foreread stats --state {{ $labels.state }}` works.

      - alert: ForereadStateDamaged
        expr: foreread_state_damaged == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: foreread's state file on {{ $labels.instance }} is damaged
          description: >-
            Its figures are withheld, so faults and waste go unseen. Remove {{ $labels.state }} and
            restart the server. Until then, `foreread off` still works.
