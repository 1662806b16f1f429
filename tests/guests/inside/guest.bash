# What every suite in a guest needs: Debian's cluster, the recipes, and the check of a cold scan.

load ../../helpers/common
load ../../helpers/postgres
load disk
load recipe

RECIPES=/usr/share/doc/foreread/examples/deploy
PG_CONFIGURATION=/etc/postgresql/15/main
export PGDATA=/var/lib/postgresql/15/main PGUSER=postgres PATH=$PATH:$PG_BINDIR
# shellcheck disable=SC2034 # for as_server_user
SERVER_USER=(setpriv --reuid=postgres --regid=postgres --init-groups)

# Both queries read 400 rows that are scattered over the table. Only a scout can predict the second.
INDEX_SCAN="SELECT count(*), md5(string_agg(token, '')) FROM orders WHERE shuffled <= 400"
# shellcheck disable=SC2034 # for the suites
NESTED_LOOP="SELECT count(*), md5(string_agg((SELECT token FROM orders WHERE shuffled = n * 7919 % 66000), ''))
    FROM generate_series(1, 400) n"
LEAST_GAIN=2
# Warming would load the whole table, and leave nothing to scouts.
SCOUT_SETTINGS=(FOREREAD_SCOUT=on FOREREAD_WARM=off)

# follow HEADING [SED_SCRIPT]: runs the commands of that recipe, from the installed package. They run as
# root, or through the function that FOLLOWER names.
follow() {
    local commands
    commands=$(commands_of $RECIPES/README.md "$1")
    ${FOLLOWER:-} env --chdir=$RECIPES bash -ec "$(sed "${2:-}" <<<"$commands")" 3>&-
}

# tell_foreread ARGUMENT...: the command finds the server by itself, unless there are two and SERVER_PID is set.
tell_foreread() {
    as_server_user foreread "$@" ${SERVER_PID:+--pid "$SERVER_PID"}
}

# figure JQ_FILTER: from the server's statistics.
figure() {
    tell_foreread stats --json | jq --raw-output --exit-status "$1"
}

server_pid() {
    head -n 1 "$PGDATA/postmaster.pid"
}

# doctor_confirms: the check that the recipes' page gives for all of them.
doctor_confirms() {
    run -0 foreread doctor --pid "$(server_pid)"
    # shellcheck disable=SC2154 # bats sets it
    says "$output" 'has loaded /usr/lib/foreread/libforeread.so'
}

# place_cluster: the cluster on the mounted disk becomes the one that Debian's configuration names.
place_cluster() {
    copy_cluster
    mount --bind --mkdir "$DISK_MOUNT/data" $PGDATA
    cp $PGDATA/pg_hba.conf $PG_CONFIGURATION
}

start_cluster() {
    pg_ctlcluster 15 main start 3>&-
}

# time_cold QUERY: sets ANSWER, and TAKEN to the microseconds that it took. Planning it first, in an
# earlier session too, brings the catalogs back into the cache. Only the table and its index stay cold.
time_cold() {
    local printed
    drop_cache
    printed=$(sql '\o /dev/null' "EXPLAIN $1" '\connect' "EXPLAIN $1" '\o' '\timing on' "$1")
    ANSWER=${printed%%$'\n'*}
    TAKEN=$(awk '/^Time:/ { printf "%d", $2 * 1000 }' <<<"$printed")
}

# time_without_library [QUERY]: on a server that has not loaded it. Later scans are held against this one.
time_without_library() {
    QUERY=${1:-$INDEX_SCAN}
    expect "loads of the library" \
        "$(sql "SELECT strpos(pg_read_file('/proc/self/maps'), 'libforeread')")" -eq 0
    time_cold "$QUERY"
    PLAIN_ANSWER=$ANSWER PLAIN_TAKEN=$TAKEN
    expect rows "${ANSWER%|*}" -eq 400
    expect "microseconds, which show that the scan was cold" "$TAKEN" -ge 1000000
}

# scan_again: sets TAKEN, and HINTS to the number that the scan has added. The answer must be the same.
scan_again() {
    local before
    before=$(figure .totals.hints)
    time_cold "$QUERY"
    expect answer "$ANSWER" = "$PLAIN_ANSWER"
    HINTS=$(($(figure .totals.hints) - before))
}

# expect_gain LABEL: the scan is faster than without the library, and after `foreread off` it is as slow again.
expect_gain() {
    scan_again
    local taken_when_on=$TAKEN hints_when_on=$HINTS
    tell_foreread off
    scan_again
    tell_foreread reset
    awk -v label="$1" -v plain="$PLAIN_TAKEN" -v on="$taken_when_on" -v off="$TAKEN" 'BEGIN {
        printf "# gain: %s: %.1f times (%d ms without, %d with, %d when off)\n",
            label, plain / on, plain / 1000, on / 1000, off / 1000 }' >&3

    expect hints "$hints_when_on" -gt 0
    expect microseconds "$taken_when_on" -le $((PLAIN_TAKEN / LEAST_GAIN))
    expect "hints when off" "$HINTS" -eq 0
    expect "microseconds when off" "$TAKEN" -ge $((PLAIN_TAKEN * 9 / 10))
    expect "microseconds when off" "$TAKEN" -le $((PLAIN_TAKEN * 11 / 10))
    expect "internal faults" "$(figure .totals.internal_faults)" -eq 0
}

# expect_scouts_gain LABEL
expect_scouts_gain() {
    expect_gain "$1"
    figure '.totals | .scouts > 0 and .hinted_bytes_by_pattern.scout > 0'
}

# debian_recipe_gains LABEL: on the mounted disk.
debian_recipe_gains() {
    place_cluster
    start_cluster
    time_without_library
    follow 'Debian and Ubuntu'
    doctor_confirms
    expect_gain "$1"
}

# debian_scouts_gain LABEL: on the mounted disk.
debian_scouts_gain() {
    place_cluster
    start_cluster
    time_without_library "$NESTED_LOOP"
    add_settings "${SCOUT_SETTINGS[@]}"
    follow 'Debian and Ubuntu'
    expect_scouts_gain "$1"
}

# add_settings NAME=VALUE...: for the next start of Debian's cluster.
add_settings() {
    printf '%s\n' "$@" | sed "s/=\(.*\)/='\1'/" >>$PG_CONFIGURATION/environment
}

# show_logs: if the test has failed.
show_logs() {
    [[ -z ${BATS_TEST_COMPLETED:-} ]] || return 0
    tell_foreread stats || true
    tail -n 10 /var/log/postgresql/* || true
    journalctl --lines=20 --no-pager --output=short-monotonic
}

# end_test: stops Debian's cluster, undoes its recipe and unmounts the disk.
end_test() {
    show_logs
    systemctl stop postgresql@15-main
    : >$PG_CONFIGURATION/environment
    rm -f /run/postgresql/foreread.state
    umount $PGDATA "$DISK_MOUNT"
}

teardown() {
    end_test
}
