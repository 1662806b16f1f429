#!/usr/bin/env bats
# doctor --postgres and trial --postgres, on the server in $PG_BINDIR.
# shellcheck disable=SC2154 # bats sets stderr

load helpers/common
load helpers/postgres
load helpers/operator

WITH_STATEMENTS=shared_preload_libraries=pg_stat_statements

setup_file() {
    require strace
    make_operator_scratch && pg_create || return
    export PATH=$PG_BINDIR:$PATH STATE=$TRACES/server/state
    install -d -o "$(stat -c %u "$PGDATA")" "$TRACES/server"
    pg_start
    # `arm` is the mode of the trial's lease: 1 with the library, and 3 without.
    sql <<END
CREATE ROLE guest LOGIN;
CREATE ROLE watcher LOGIN IN ROLE pg_read_all_stats;
CREATE ROLE former LOGIN SUPERUSER;
CREATE DATABASE bare;
CREATE SCHEMA "our tools";
GRANT USAGE ON SCHEMA "our tools" TO guest, watcher;
CREATE EXTENSION pg_stat_statements SCHEMA "our tools";
CREATE TABLE orders WITH (fillfactor = 10) AS
    SELECT id, id * 7919 % 20011 AS key FROM generate_series(1, 20000) id;
CREATE INDEX ON orders (key);
CREATE FUNCTION arm() RETURNS int LANGUAGE sql
    AS \$\$ SELECT get_byte(pg_read_binary_file('$STATE', 24, 1), 0) & 3 \$\$;
VACUUM (FREEZE, ANALYZE);
END
    pg_stop
}

setup() {
    HERE=$SCRATCH/$BATS_TEST_NUMBER
    mkdir -m 755 "$HERE"
    cd "$HERE" || return
    rm -f "$STATE"
    HOSTS=()
}

teardown() {
    end_hosts
    pg_stop
    : >"$PGDATA/postgresql.auto.conf"
}

# start_afresh SETTINGS [WRAPPER...]
start_afresh() {
    rm -f "$PGDATA"/pg_stat/*
    PG_SETTINGS=$1 pg_start "${@:2}"
}

# Each read of the table takes 2 ms or more.
slowed() {
    strace -f -qq --seccomp-bpf -o /dev/null -P "$TABLE" -e trace=pread64,preadv -e inject=pread64,preadv:delay_enter=2ms "$@"
}

start_slowed() {
    pg_start
    TABLE=$(pg_file orders)
    pg_stop
    start_afresh "shared_buffers=256kB $1" slowed
}

# keep_running STATEMENT...: each in a session of its own, until the server stops.
keep_running() {
    local statement
    for statement; do
        yes "$statement;" 3>&- | sql >/dev/null 2>&1 3>&- &
    done
}

# is_running TEXT [SESSIONS]: so many others are running a statement with this text, or last ran one.
is_running() {
    (($(sql "SELECT count(*) FROM pg_stat_activity
             WHERE strpos(query, '$1') > 0 AND pid <> pg_backend_pid()") >= ${2:-1}))
}

BRIEFLY=(--for 2s)

# concludes VERDICT [CONNINFO]
concludes() {
    "$FOREREAD" doctor "${BRIEFLY[@]}" --postgres "${2:-postgres}" >said || return
    [[ $(tail -n 1 said) == "$1"* ]] || fail "$(<said)"
}

BY_INDEX='-c enable_seqscan=off -c enable_bitmapscan=off'
SCAN=$'SELECT sum(id) AS "\e[2J" FROM orders WHERE key BETWEEN'

keep_scanning() {
    PGOPTIONS=$BY_INDEX keep_running "$SCAN "{'0 AND 99','100 AND 199','200 AND 299'}
    eventually is_running BETWEEN 3
}

# Half a minute of queries that wait for no read, in a second or two.
work_without_waiting() {
    echo 'SELECT pg_sleep(1.5)' | pgbench -n -f - -c 20 -t 1 >/dev/null
}

@test "doctor says what slow scans could gain, and names them" {
    start_slowed "$WITH_STATEMENTS track_io_timing=on"
    keep_scanning
    concludes 'It may help. Load'
    grep -E 'in the last 2.0s, .* spent .* \([0-9]+%\) waiting for reads' said
    grep -E 'the mean wait was [0-9.]+[mu]s' said
    grep -E 'at most, prefetching could take [0-9]+% off' said
    local queryid
    queryid=$(sql "SELECT queryid FROM \"our tools\".pg_stat_statements WHERE query LIKE 'SELECT sum%'")
    # shellcheck disable=SC2016 # it is the server's placeholder
    grep -A 1 -- "queryid $queryid: waited" said | grep -F 'AS "\x1b[2J" FROM orders WHERE key BETWEEN $1'
    concludes 'It may help. Load' 'user=guest dbname=bare'
    grep 'sees only its own queries' said
    grep -A 1 'pg_stat_statements is not installed in this database' said | grep -- '-> Run CREATE'

    # Once the server is idle, only the totals can speak, and the answer says so.
    sql "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'SELECT sum%'" >/dev/null
    eventually eval '! is_running BETWEEN'
    concludes 'It may help. Load'
    grep 'answer is for the work done since the statistics were last reset' said
}

@test "doctor is not misled by the work that was done before track_io_timing was on" {
    start_slowed "$WITH_STATEMENTS"
    work_without_waiting
    work_without_waiting
    sql 'ALTER SYSTEM SET track_io_timing = on' 'SELECT pg_reload_conf()' >/dev/null
    BRIEFLY=()
    concludes 'Cannot tell: the server finished almost no work'
    keep_scanning
    concludes 'It may help. Load'
    expect "percent waiting" "$(grep -oP 'in the last .* \(\K[0-9]+(?=%)' said)" -ge 50
    grep 'answer is for the work done in the last 5.0s' said
}

@test "doctor sees the waits of a scan that does not end while it watches" {
    start_slowed "$WITH_STATEMENTS track_io_timing=on"
    keep_running 'SELECT pg_sleep(0.05)'
    PGOPTIONS=$BY_INDEX keep_running 'SELECT sum(id) FROM orders WHERE key < 20000'
    eventually is_running 'key < 20000'
    concludes 'It may help'
    grep 'running queries were found in a read' said
}

@test "doctor does not recommend it for single lookups" {
    start_slowed "$WITH_STATEMENTS track_io_timing=on"
    printf '%s\n' '\set key random(1, 20000)' 'SELECT id FROM orders WHERE key = :key' >lookup
    pgbench -n -f lookup -c 3 -T 100 >/dev/null 2>&1 3>&- &
    eventually is_running 'key = ' 3
    concludes 'Not worth it here, but for the minutes after a restart'
}

@test "doctor advises nothing on an idle server, and names what it lacks" {
    start_afresh ''
    concludes 'Cannot tell without track_io_timing'
    grep -A 1 'track_io_timing is off' said | grep 'ALTER SYSTEM'
    grep -- '-> Add it to shared_preload_libraries, and restart' said
    run -1 grep -E 'It may help|foreread on' said
    pg_stop
    run -1 "$FOREREAD" doctor --postgres postgres
    says "$output" 'the server cannot be asked: connection to server'
    run -2 "$FOREREAD" doctor --for 2s
}

@test "doctor is willing to say that it is not worth it, times a cached read itself, and only reads" {
    start_afresh "$WITH_STATEMENTS track_io_timing=on shared_buffers=256kB log_statement=all"
    local before
    before=$(sql 'SELECT txid_snapshot_xmax(txid_current_snapshot())')
    keep_running 'SELECT pg_sleep(0.2) FROM (SELECT sum(id) FROM orders WHERE key < 40) scan'{,,}
    eventually is_running pg_sleep 3
    concludes 'Not worth it here: the queries spend little'
    strace -qq --seccomp-bpf -f -o /dev/null -e trace=pread64 -e inject=pread64:delay_enter=300us \
        "$FOREREAD" doctor --for 2s --postgres postgres | grep -E 'OS cache takes ([0-9]{3}us|[0-9.]+ms) here'
    expect "the next transaction id" "$(sql 'SELECT txid_snapshot_xmax(txid_current_snapshot())')" = "$before"
    grep -q "set_config('transaction_read_only', 'on', true)" "$PGHOST/log"
    expect "its own statements that were counted" \
        "$(sql "SELECT count(*) FROM \"our tools\".pg_stat_statements WHERE query ~ 'fore[r]ead'")" -eq 0
}

@test "on an idle server in observe mode, doctor advises nothing and stats fits a screen" {
    evict "$PGDATA"
    start_afresh '' shimmed_as_server_user FOREREAD_STATE="$STATE" FOREREAD_MODE=observe
    for _ in {1..12}; do
        sql '\d+ pg_class' '\df' '\dT' >/dev/null
    done
    figure '.totals.waited_reads > 32'
    says "$("$FOREREAD" doctor --pid "$(head -n 1 "$PGDATA/postmaster.pid")")" 'Nothing needs doing'
    sql 'SELECT sum(id) FROM orders' >/dev/null
    eventually figure "any(.files[]; .name == \"$(pg_file orders)\")"
    "$FOREREAD" stats --state "$STATE" --postgres postgres >screen
    expect lines "$(wc -l <screen)" -le 23
    grep '^postgres.public.orders ' screen
    run -1 grep -E 'pg_catalog|ended' screen
    "$FOREREAD" stats --all --state "$STATE" --postgres postgres >all
    grep -q pg_catalog all && grep -q ended all
}

@test "trial names the query that gains and the one that loses" {
    start_afresh "$WITH_STATEMENTS" shimmed_as_server_user FOREREAD_STATE="$STATE" FOREREAD_MODE=observe
    keep_running 'SELECT pg_sleep(CASE arm() WHEN 1 THEN 0.002 ELSE 0.08 END) AS gains' \
        'SELECT pg_sleep(CASE WHEN arm() = 1 THEN 0.08 ELSE 0.002 END) AS loses'
    run -0 --separate-stderr "$FOREREAD" trial --for 12s --state "$STATE" --postgres postgres --json
    jq --exit-status '.measured == "queries" and .pairs == 8
        and ([.queries[] | select(.query | test("gains|loses")) | "\(.verdict) \(.query[-5:])"]
            == ["faster gains", "slower loses"])' <<<"$output"
    expect queryid "$(jq -r '.queries[0].queryid' <<<"$output")" = \
        "$(sql "SELECT queryid FROM \"our tools\".pg_stat_statements WHERE query LIKE '%AS gains'")"
    expect mode "$(figure .mode)" = observe
}

# It runs the query `gains` 5,000 times as that role, and quickly.
make_history() {
    echo 'SELECT pg_sleep(CASE arm() WHEN 1 THEN 0.0 ELSE 0.0 END) AS gains' |
        pgbench -n -U "$1" -f - -t 5000 >/dev/null
}

@test "trial keeps to one connection, and outlasts a lost sample and the eviction of an entry" {
    start_afresh "$WITH_STATEMENTS log_connections=on" shimmed_as_server_user FOREREAD_STATE="$STATE" \
        FOREREAD_SCOUT=on
    make_history tester
    make_history former
    keep_running 'SELECT pg_sleep(CASE arm() WHEN 1 THEN 0.01 ELSE 0.08 END) AS gains'
    "$FOREREAD" trial --for 12s --state "$STATE" --postgres user=watcher --json >result 2>progress 3>&- &
    HOSTS+=($!)
    eventually grep -q 'Pair 1 ' progress
    sql "SELECT \"our tools\".pg_stat_statements_reset('former'::regrole)" >/dev/null
    eventually grep -q 'Pair 2 ' progress
    expect connections "$(grep -c 'authorized: user=watcher' "$PGHOST/log")" -eq 1
    sql 'ALTER ROLE watcher CONNECTION LIMIT 0' \
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'watcher'" >/dev/null
    eventually grep -q 'too many connections' "$PGHOST/log"
    sql 'ALTER ROLE watcher CONNECTION LIMIT -1'
    wait "${HOSTS[0]}"
    cat result
    jq --exit-status '.measured == "queries" and .pairs == 8
        and any(.notes[]; test("rest on [67] of the 8 pairs: .*too many connections"))
        and any(.notes[]; test("Scouts are switched on, but none ran"))
        and (.queries[0] | .verdict == "faster" and .with.calls + .without.calls < 1000)' result
    expect "statements of its role that are not marked as its own" "$(sql "SELECT count(*)
        FROM \"our tools\".pg_stat_statements WHERE userid = 'watcher'::regrole AND query !~ 'foreread'")" -eq 0
}

@test "trial refuses the state file of one server with the address of another" {
    start_afresh "$WITH_STATEMENTS" shimmed_as_server_user FOREREAD_STATE="$STATE"
    start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$HERE/other"
    run -1 "$FOREREAD" trial --for 2s --state other --postgres postgres
    says "$output" "does not use the state file $HERE/other"
    [[ $output != *'goes on and off'* ]]
}

@test "without pg_stat_statements, trial gives the totals and says what is missing" {
    start_afresh shared_buffers=512kB shimmed_as_server_user FOREREAD_STATE="$STATE"
    keep_running 'SELECT sum(id), pg_sleep(0.02) FROM orders'
    run -0 --separate-stderr "$FOREREAD" trial --for 2s --state "$STATE" --postgres postgres
    says "$output" 'There are no figures by query'
    says "$output" shared_preload_libraries
    grep -E '^without foreread +8 +[0-9.]+m?s +[1-9]' <<<"$output"
    grep -E '^with +foreread +8 +[0-9.]+m?s +[1-9]' <<<"$output"
    run -1 "$FOREREAD" trial --for 2s --state "$STATE" --postgres 'dbname=missing'
    says "$output" 'database "missing" does not exist'
}
