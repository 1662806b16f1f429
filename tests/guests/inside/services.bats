#!/usr/bin/env bats
# A server that pg_ctl starts, or a systemd unit of its own, and the timer that writes the metrics.

load guest

# The recipe has this name. The server is Debian's, whatever its version.
UNIT=postgresql-18
UNITS=/etc/systemd/system
METRICS=/var/lib/prometheus/node-exporter/foreread.prom

setup() {
    mount_disk ext4
    place_cluster
}

teardown() {
    systemctl stop $UNIT foreread-metrics.timer || true
    [[ ! -f $PGDATA/postmaster.pid ]] || as_server_user pg_ctl --silent stop
    rm -rf $UNITS/$UNIT.service* /etc/foreread
    end_test
}

# start_unit [LINE...]
start_unit() {
    printf '%s\n' '[Service]' Type=notify User=postgres KillMode=mixed KillSignal=SIGINT \
        "ExecStart=$PG_BINDIR/postgres -D $PGDATA" "$@" >$UNITS/$UNIT.service
    systemctl daemon-reload
    systemctl start $UNIT
}

# start_hardened_unit [LINE...]: a call that the filter does not list kills the process that makes it.
start_hardened_unit() {
    start_unit SystemCallFilter=@system-service SystemCallArchitectures=native NoNewPrivileges=yes \
        CapabilityBoundingSet= ProtectSystem=strict "ReadWritePaths=$PGDATA /run/postgresql" ProtectHome=yes \
        PrivateTmp=yes PrivateDevices=yes ProtectProc=invisible ProtectControlGroups=yes \
        ProtectKernelTunables=yes RestrictNamespaces=yes MemoryDenyWriteExecute=yes LockPersonality=yes "$@"
    grep -x 'Seccomp:.2' "/proc/$(server_pid)/status"
}

expect_no_crash() {
    run -1 journalctl --quiet --unit=$UNIT --grep='terminated by signal'
}

# next_metrics: waits for the timer, which is due every 15 seconds, and prints the samples without their labels.
next_metrics() {
    sleep 17
    setpriv --reuid=nobody --regid=nogroup --clear-groups sed '/^#/d; s/{.*}//' $METRICS | sort -u
}

@test "the recipe for pg_ctl" {
    as_server_user pg_ctl --silent --log /var/log/postgresql/pg_ctl.log start 3>&-
    time_without_library
    FOLLOWER=as_server_user follow pg_ctl >"$BATS_TEST_TMPDIR/log"
    doctor_confirms
    expect_gain pg_ctl
}

@test "the systemd drop-in, and the timer that writes the metrics" {
    start_unit
    time_without_library
    follow systemd
    doctor_confirms
    follow Metrics
    next_metrics | grep -x 'foreread_hints_total 0'
    expect_gain 'systemd drop-in'
    next_metrics | grep -x "foreread_hints_total $(figure .totals.hints)"

    systemctl stop $UNIT
    expect samples "$(next_metrics)" = 'foreread_live_processes 0'
}

@test "a unit that is hardened with @system-service" {
    start_hardened_unit
    time_without_library
    follow systemd
    doctor_confirms
    expect_gain 'hardened unit'
    expect_no_crash
}

@test "scouts stay out under @system-service, and run once mincore is allowed" {
    start_hardened_unit "Environment=${SCOUT_SETTINGS[*]}"
    time_without_library "$NESTED_LOOP"
    follow systemd
    scan_again
    figure '.totals | .scout_obstacle == "filter" and .hinted_bytes_by_pattern.scout == 0'

    systemctl stop $UNIT
    start_hardened_unit "Environment=${SCOUT_SETTINGS[*]}" SystemCallFilter=mincore
    expect_scouts_gain 'scouts in a hardened unit'
    expect_no_crash
}
