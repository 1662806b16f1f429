#!/usr/bin/env bats
# Real databases under the shim come through crashes and contention with their data whole.

# bats file_tags=full
load helpers/common
load helpers/postgres

setup() {
    make_scratch
}

teardown() {
    local job
    for job in ${CLIENTS:-}; do
        kill "$job" 2>/dev/null || true
    done
    if [[ -n ${STANDBY:-} ]]; then
        PGHOST=$STANDBY PGDATA=$STANDBY/data PG_JOB='' pg_stop || true
    fi
    pg_stop || true
    remove_scratch
}

# eventually COMMAND...
eventually() {
    local deadline=$((SECONDS + 60))
    until "$@" 2>/dev/null; do
        ((SECONDS < deadline)) || fail "never came true: $*" || return
        sleep 0.05
    done
}

answers() {
    [[ $(sql "$1") == "$2" ]]
}

# No waiting for the cache to empty: pgbench keeps filling it.
chill() {
    local file
    for file; do
        sync "$file"
        dd if="$file" iflag=nocache count=0 status=none
    done
}

counted_hints() {
    "$BUILD/foreread" stats --state "$1" --prometheus |
        awk '/^foreread_hinted_bytes_total/ { sum += $NF } END { printf "%.0f\n", sum }'
}

# The state is named only once root has been given up, or root would own the file.
start_primary() {
    local SERVER_USER=("${SERVER_USER[@]}" env FOREREAD_STATE="$2")
    pg_start shimmed FOREREAD_BACKEND="$1"
}

start_standby() {
    STANDBY=$SCRATCH/standby
    install -d -m 700 "$STANDBY"
    chown --reference="$PGHOST" "$STANDBY"
    as_server_user "$PG_BINDIR/pg_basebackup" --checkpoint=fast --no-sync --write-recovery-conf \
        --pgdata="$STANDBY/data"
    PGHOST=$STANDBY PGDATA=$STANDBY/data PG_JOB='' \
        PG_SETTINGS="$PG_SETTINGS unix_socket_directories=$STANDBY" \
        pg_start shimmed FOREREAD_BACKEND="$1"
}

SCAN="SELECT count(*), sum(length(filler)) FROM scattered WHERE key < 400"
BY_INDEX=("SET enable_seqscan = off" "SET enable_bitmapscan = off")
BOOKS="SELECT (SELECT sum(abalance) FROM pgbench_accounts), (SELECT sum(delta) FROM pgbench_history)"

postgres_survives() {
    require "$PG_BINDIR/pgbench" "$PG_BINDIR/pg_amcheck"
    pg_create
    export PG_SETTINGS="shared_buffers=2MB wal_keep_size=1GB"
    local state=$PGHOST/state heap index expected victim before position
    start_primary "$1" "$state"
    "$PG_BINDIR/pgbench" --initialize --quiet 2>/dev/null
    sql "CREATE EXTENSION amcheck" \
        "CREATE TABLE scattered AS
             SELECT i * 7919 % 60013 AS key, repeat('x', 500) AS filler FROM generate_series(1, 60000) i" \
        "CREATE INDEX by_key ON scattered (key)" "VACUUM ANALYZE scattered" CHECKPOINT
    heap=$(pg_file scattered) index=$(pg_file by_key) expected=$(sql "$SCAN")
    start_standby "$1"

    "$PG_BINDIR/pgbench" --client=2 --time=60 --rate=500 >/dev/null 2>&1 3>&- &
    CLIENTS=$!
    eventually answers "SELECT count(*) > 100 FROM pgbench_history" t

    # The victim naps at a row that its index scan reaches with hints still outstanding.
    chill "$heap" "$index"
    before=$(counted_hints "$state")
    sql "${BY_INDEX[@]}" "SELECT sum(length(filler)), count(CASE key WHEN 1500 THEN pg_sleep(60) END)
        FROM scattered WHERE key BETWEEN 1000 AND 9000" >/dev/null 2>&1 3>&- &
    CLIENTS+=" $!"
    victim="FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    eventually answers "SELECT count(*) $victim" 1
    expect "bytes hinted before the kill" "$(counted_hints "$state")" -gt "$before"
    kill -KILL "$(sql "SELECT pid $victim")"
    eventually grep -q 'redo done' "$PGHOST/log"
    eventually answers "SELECT 1" 1

    # The state that the victim was using still serves the others.
    chill "$heap" "$index"
    before=$(counted_hints "$state")
    [[ $(sql "${BY_INDEX[@]}" "$SCAN") == "$expected" ]]
    expect "bytes hinted after recovery" "$(counted_hints "$state")" -gt "$before"

    "$PG_BINDIR/pgbench" --no-vacuum --client=2 --transactions=100 >/dev/null
    [[ $(sql "$BOOKS") =~ ^(-?[0-9]+)\|(-?[0-9]+)$ && ${BASH_REMATCH[1]} == "${BASH_REMATCH[2]}" ]]
    position=$(sql "SELECT pg_current_wal_flush_lsn()")
    PGHOST=$STANDBY eventually answers "SELECT pg_last_wal_replay_lsn() >= '$position'" t
    PGHOST=$STANDBY answers "$BOOKS" "$(sql "$BOOKS")"

    chill "$heap" "$index"
    "$PG_BINDIR/pg_amcheck" --heapallindexed
    PGHOST=$STANDBY "$PG_BINDIR/pg_amcheck" --heapallindexed
    expect "crashed processes" "$(cat "$PGHOST/log" "$STANDBY/log" | grep -c 'terminated by signal')" -eq 1
}

@test "PostgreSQL survives kill -9 in mid-scan, feeds a standby and passes pg_amcheck (fadvise)" {
    postgres_survives fadvise
}

@test "PostgreSQL survives kill -9 in mid-scan, feeds a standby and passes pg_amcheck (io_uring)" {
    postgres_survives io_uring
}

scouts_exceed() {
    (($("$BUILD/foreread" stats --json --state "$1" | jq .totals.scouts) > $2))
}

# start_probing PGBENCH_OPTION...: writers move money among many accounts at once, and readers join.
start_probing() {
    local picked="SELECT DISTINCT abs(hashint4(:n + i)) % 100000 + 1 AS key FROM generate_series(1, 40) i"
    cat >"$SCRATCH/move" <<END
\\set n random(1, 1000000000)
WITH locked AS (SELECT aid FROM pgbench_accounts WHERE aid IN ($picked) FOR UPDATE SKIP LOCKED),
    moved AS (UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid IN (TABLE locked) RETURNING aid)
INSERT INTO pgbench_history (aid, delta) SELECT aid, 1 FROM moved;
END
    cat >"$SCRATCH/join" <<END
\\set n random(1, 1000000000)
SELECT 1 / (count(abalance) = count(*))::int FROM ($picked) k LEFT JOIN pgbench_accounts ON aid = key;
END
    "$PG_BINDIR/pgbench" --no-vacuum --client=4 --file="$SCRATCH/move" --file="$SCRATCH/join" "$@" >"$SCRATCH/report" 2>&1 3>&- &
    CLIENTS+=" $!"
}

kill_a_backend_with_a_scout() {
    local backend scout
    for backend in $(pgrep --parent "$(head -n 1 "$PGDATA/postmaster.pid")"); do
        scout=
        read -r scout _ <"/proc/$backend/task/$backend/children" || true
        [[ -z $scout ]] || { kill -KILL "$backend" && return; }
    done
    false
}

@test "with scouts among writers, PostgreSQL survives kill -9 and passes pg_amcheck and its checksums" {
    require "$PG_BINDIR/pgbench" "$PG_BINDIR/pg_amcheck" jq
    pg_create
    (($(pg_major) >= 18)) || as_server_user "$PG_BINDIR/pg_checksums" --enable --no-sync >/dev/null
    export PG_SETTINGS="shared_buffers=2MB enable_seqscan=off enable_hashjoin=off enable_mergejoin=off"
    local state=$PGHOST/state files sent
    TEST_SCOUT_FREE=eager TEST_SCOUT_LIMIT=timer pg_start shimmed_as_server_user FOREREAD_STATE="$state" FOREREAD_SCOUT=on \
        FOREREAD_WARM=off
    "$PG_BINDIR/pgbench" --initialize --quiet 2>/dev/null
    sql "CREATE EXTENSION amcheck" "CREATE INDEX ON pgbench_accounts (abalance)"
    files=("$(pg_file pgbench_accounts)" "$(pg_file pgbench_accounts_pkey)")
    while chill "${files[@]}"; do sleep 0.1; done >/dev/null 2>&1 3>&- &
    CLIENTS=$!

    start_probing --time=60
    eventually scouts_exceed "$state" 50
    eventually kill_a_backend_with_a_scout
    eventually grep -q 'redo done' "$PGHOST/log"
    eventually answers "SELECT 1" 1
    sent=$("$BUILD/foreread" stats --json --state "$state" | jq .totals.scouts)
    start_probing --transactions=15
    wait $!
    scouts_exceed "$state" "$sent"

    [[ $(sql "$BOOKS") =~ ^([1-9][0-9]*)\|([0-9]+)$ && ${BASH_REMATCH[1]} == "${BASH_REMATCH[2]}" ]]
    "$PG_BINDIR/pg_amcheck" --heapallindexed
    expect "crashed processes" "$(grep -c 'terminated by signal' "$PGHOST/log")" -eq 1
    run -1 grep -E 'ERROR|PANIC|verification' "$PGHOST/log"
    pg_stop
    as_server_user "$PG_BINDIR/pg_checksums" --check >/dev/null
}

# Every transaction scans cold pages while it holds its locks, and keeps the total at 0.
transfer() {
    local i
    for ((i = 1; i <= 15; i++)); do
        echo "BEGIN IMMEDIATE;
            UPDATE accounts SET balance = balance - $i WHERE id = $i;
            SELECT count(filler) FROM accounts WHERE id IN (SELECT value FROM
                generate_series($(($1 + i * 1200)), $(($1 + i * 1200 + 1200)), 12));
            UPDATE accounts SET balance = balance + $i WHERE id = $(($1 + i));
            UPDATE transfers SET count = count + 1;
            COMMIT;"
    done
}

@test "SQLite with two writers and a scanning reader passes integrity_check" {
    require sqlite3
    for setup in fadvise:delete io_uring:delete fadvise:wal io_uring:wal; do
        database=$SCRATCH/${setup/:/-}.db
        state=$database.state
        sqlite=(shimmed FOREREAD_BACKEND="${setup%:*}" FOREREAD_STATE="$state"
            sqlite3 -bail -cmd '.timeout 30000' -cmd 'PRAGMA synchronous = off' "$database")
        sqlite3 "$database" "PRAGMA journal_mode = ${setup#*:};
            CREATE TABLE transfers AS SELECT 0 AS count;
            CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance, filler);
            INSERT INTO accounts SELECT value, 0, randomblob(900) FROM generate_series(1, 21000)"
        evict "$database"

        transfer 100 | "${sqlite[@]}" >/dev/null 3>&- &
        CLIENTS=$!
        transfer 700 | "${sqlite[@]}" >/dev/null 3>&- &
        CLIENTS+=" $!"
        for _ in 1 2 3; do
            chill "$database"
            total=$("${sqlite[@]}" 'SELECT sum(balance) FROM (SELECT * FROM accounts ORDER BY id DESC LIMIT 1e9)')
            expect "the total in $setup" "$total" -eq 0
        done
        for job in $CLIENTS; do
            wait "$job"
        done
        CLIENTS=

        [[ $(sqlite3 "$database" 'PRAGMA integrity_check') == ok ]]
        expect "transfers in $setup" "$(sqlite3 "$database" 'SELECT count FROM transfers')" -eq 30
        expect "bytes hinted in $setup" "$(counted_hints "$state")" -gt 0
    done
}
