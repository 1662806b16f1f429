#!/usr/bin/env bats
# Two members of a Patroni cluster, each under Debian's own unit, and etcd. The recipe is followed on the
# replica, and after a switchover on the former leader.

load guest

# Each member has the name of its unit.
declare -gA PORTS=([patroni]=5432 [patroni-other]=5433)

# configure MEMBER FILE
configure() {
    local port=${PORTS[$1]}
    cat >"$2" <<END
scope: shop
name: $1
etcd3: {host: '127.0.0.1:2379'}
restapi: {listen: '127.0.0.1:$((port + 3000))', connect_address: '127.0.0.1:$((port + 3000))'}
bootstrap: {dcs: {loop_wait: 2}}
postgresql:
  listen: 127.0.0.1:$port
  connect_address: 127.0.0.1:$port
  data_dir: $DISK_MOUNT/$1
  bin_dir: $PG_BINDIR
  basebackup: {checkpoint: fast}
  authentication: {superuser: {username: postgres}, replication: {username: postgres}}
END
}

setup() {
    mount_disk ext4
    copy_cluster
    chown postgres: "$DISK_MOUNT"
    mv "$DISK_MOUNT/data" "$DISK_MOUNT/patroni-other"
    configure patroni /etc/patroni/config.yml
    configure patroni-other /etc/patroni/other.yml
    # As on a machine of its own, the other member has its own directory for the state file.
    install -d -o postgres -g postgres /run/other
    sed 's|/config.yml|/other.yml|; /^\[Service]/a BindPaths=/run/other:/run/postgresql' \
        /lib/systemd/system/patroni.service >/etc/systemd/system/patroni-other.service
    systemctl daemon-reload
    systemctl start etcd
}

teardown() {
    show_logs
}

# turn_to MEMBER ROLE: waits until it is the leader or a replica, and points all later commands at it.
turn_to() {
    export PGHOST=127.0.0.1 PGPORT=${PORTS[$1]} PGDATA=$DISK_MOUNT/$1
    case $2 in
    leader) eventually is_true 'SELECT NOT pg_is_in_recovery()' ;;
    replica) eventually is_true "SELECT status = 'streaming' FROM pg_stat_wal_receiver" ;;
    esac
    SERVER_PID=$(server_pid)
}

# is_candidate MEMBER: Patroni learns of a member's state later than the member's server has it.
is_candidate() {
    patronictl -c /etc/patroni/config.yml list --format json |
        jq --exit-status --arg name "$1" 'any(.Member == $name and .State == "running")'
}

@test "the recipe for Patroni, through a switchover" {
    systemctl start patroni-other
    turn_to patroni-other leader
    systemctl start patroni
    turn_to patroni replica
    time_without_library

    follow Patroni
    turn_to patroni replica
    doctor_confirms
    expect_gain replica

    local replica_pid=$SERVER_PID
    eventually is_candidate patroni
    patronictl -c /etc/patroni/config.yml switchover --force --leader patroni-other --candidate patroni
    turn_to patroni leader
    expect "the promoted server's pid" "$SERVER_PID" -eq "$replica_pid"
    expect_gain 'the same, promoted'
    sql 'CREATE TABLE after_switchover ()'

    turn_to patroni-other replica
    follow Patroni s/patroni/patroni-other/
    turn_to patroni-other replica
    eventually is_true "SELECT to_regclass('after_switchover') IS NOT NULL"
    doctor_confirms
    expect_gain 'former leader'
}
