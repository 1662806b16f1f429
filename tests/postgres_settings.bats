#!/usr/bin/env bats
# foreread.scout and foreread.mode in a real server, FOREREAD_SCOUT=session, and trial --scout.
#
# The tables t1 to t12 are alike. A test reads each at most once, under the settings that it is
# about, so the tables that got hints show where the library acted.
# shellcheck disable=SC2016,SC2153,SC2154 # the dollars are SQL's; helpers and bats set some

load helpers/common
load helpers/postgres
load helpers/scans
load helpers/operator

setup_file() {
    require perl fincore jq
    make_scratch
    pg_create
    silence_own_hints
    only indexscan nestloop | sed 's/^SET //; s/;$//' >>"$PGDATA/postgresql.conf"
    echo "include_if_exists = 'test.conf'" >>"$PGDATA/postgresql.conf"
    export TABLES=$SCRATCH/tables FOREREAD=$SCRATCH/foreread STATE=$TRACES/server/state
    export TEST_SCOUT_FREE=1
    install -m 755 "$BUILD/foreread" "$FOREREAD"
    install -d -m 700 -o "$(stat -c %u "$PGDATA")" "$TABLES" "$TRACES/server"
    pg_start
    sql "CREATE TABLESPACE tables LOCATION '$TABLES'" "CREATE ROLE reports LOGIN SUPERUSER" \
        "CREATE TABLE wanted AS SELECT abs(hashint4(n)) % 300 + 1 AS key FROM generate_series(1, 40) n"
    local n
    for n in {1..12}; do
        echo "CREATE TABLE t$n WITH (fillfactor = 10) TABLESPACE tables AS
            SELECT id, repeat('x', 600) AS pad FROM generate_series(1, 300) id ORDER BY md5(id::text);
            CREATE INDEX ON t$n (id);"
    done | sql
    sql 'VACUUM (FREEZE, ANALYZE)' 'CHECKPOINT'
    sql "SELECT pg_relation_filenode('t' || n) FROM generate_series(1, 12) n" >"$SCRATCH/files"
    pg_stop
}

teardown_file() {
    pg_stop
    remove_scratch
}

setup() {
    HERE=$SCRATCH/$BATS_TEST_NUMBER
    HOSTS=()
    mkdir -m 755 "$HERE"
    cd "$HERE" || return
}

teardown() {
    end_hosts
    pg_stop
    rm -f "$PGDATA/test.conf"
}

# lookups N: a query on that table that only a scout can prefetch for.
lookups() {
    echo "SELECT sum(key), sum((SELECT length(pad) FROM t$1 WHERE id = key)) FROM wanted"
}

# scan N: one that is prefetched with no scout.
scan() {
    echo "SELECT sum(id), count(pad) FROM t$1 WHERE id <= 100"
}

# start_cold [NAME=VALUE...]
start_cold() {
    rm -f "$STATE"
    : >"$TRACE"
    : >"$PGDATA/postgresql.auto.conf"
    evict "$TABLES"
    TEST_LOG=$TRACE pg_start shimmed_as_server_user FOREREAD_STATE="$STATE" FOREREAD_OVERREAD=1 "$@"
}

# The numbers of the tables that have had hints.
hinted_tables() {
    grep -oP 'fadvise64\(.*/\K\d+(?=>)' "$TRACE" | grep -nxFf - "$SCRATCH/files" | cut -d : -f 1 | xargs
}

forget_role_settings() {
    sql 'DELETE FROM pg_db_role_setting'
}

# acts_on TABLES [NAME=VALUE...] <SCRIPT: psql's script succeeds and prints the same with the library
# and without, and just these tables get hints. The log of the run with the library is left in `log`.
acts_on() {
    cat >script
    start_cold "${@:2}"
    sql <script >with && forget_role_settings && pg_stop && cp "$PGHOST/log" log || return
    expect "tables with hints" "$(hinted_tables)" = "$1" || return
    ! grep -E 'WARNING|PANIC|terminated by' log || return
    figure '.totals.internal_faults == 0' || return
    : >"$PGDATA/postgresql.auto.conf"
    pg_start
    sql <script >without && forget_role_settings && pg_stop && [[ -s with ]] && cmp with without
}

# The postmaster has passed a reload on by the time that it answers another client.
RELOAD="SELECT pg_reload_conf();
\\! $PG_BINDIR/pg_isready --quiet"

@test "with session, scouts go only where a role, a database or SET has switched them on" {
    acts_on '2 4 6 8 10' FOREREAD_SCOUT=session <<END
$(lookups 1);
SET foreread.scout = on; $(lookups 2);
RESET foreread.scout; $(lookups 3);
BEGIN; SET LOCAL foreread.scout = on; $(lookups 4); COMMIT;
$(lookups 5);
ALTER ROLE reports SET foreread.scout = on;
\\connect - reports
$(lookups 6);
SET foreread.scout = off; $(lookups 7);
RESET foreread.scout; $(lookups 8);
\\connect - tester
$(lookups 9);
ALTER DATABASE postgres SET foreread.scout = on;
\\connect
$(lookups 10);
END
    figure '.totals.scouts >= 5 and all(.processes[]; .settings.scout == "session")'
    "$FOREREAD" stats --state "$STATE" | grep 'scouts go only where foreread.scout is on'
    run -1 grep 'foreread:' log
}

@test "with on, scouts go unless they are switched off, also within one message or function" {
    acts_on '1 3 6 8' FOREREAD_SCOUT=on <<END
$(lookups 1) \\; SET foreread.scout = off \\; $(lookups 2) \\; RESET foreread.scout \\; $(lookups 3);
CREATE FUNCTION pg_temp.quietly() RETURNS record LANGUAGE sql SET foreread.scout = off AS '$(lookups 4)';
SELECT pg_temp.quietly();
BEGIN; SET foreread.mode = observe; $(lookups 5); ROLLBACK;
$(lookups 6);
SET foreread.mode = off; SET foreread.scout = on; $(lookups 7);
DISCARD ALL; $(lookups 8);
END
}

@test "foreread.mode follows postgresql.conf, ALTER SYSTEM and SET, and scouts that are off stay off" {
    echo 'foreread.mode = observe' >"$PGDATA/test.conf"
    # Before version 17, ALTER SYSTEM takes only a name that the session has met.
    acts_on '2 4 6' <<END
$(scan 1);
SET foreread.mode = on; $(scan 2);
SET foreread.mode = off; $(scan 3);
RESET foreread.mode; ALTER SYSTEM SET foreread.mode = on; $RELOAD
$(scan 4);
ALTER SYSTEM SET foreread.mode = off; $RELOAD
$(scan 5);
SET foreread.mode = on; SET foreread.scout = on; $(scan 6); $(lookups 7);
END
    figure '.totals | .scouts == 0 and .estimated_savable_seconds > 0 and .waited_reads_by_reason.mode >= 200'
}

@test "a session cannot allow more than FOREREAD_MODE and foreread off do" {
    acts_on 3 FOREREAD_SCOUT=session FOREREAD_MODE=observe <<END
SET foreread.mode = on; SET foreread.scout = on; $(scan 1); $(lookups 2);
\\! $FOREREAD on --state $STATE >/dev/null
$(lookups 3);
SET foreread.mode = off; $(scan 4);
\\! $FOREREAD off --state $STATE >/dev/null
SET foreread.mode = on; $(scan 5); $(lookups 6);
END
}

@test "a bad value counts as off, and gets one harmless line for each process and setting" {
    acts_on '3 6' FOREREAD_SCOUT=on <<END
SET foreread.scout = E'x"\\nFATAL:  %s%n\\033[2J\\177\\303\\251'; $(lookups 1);
SET foreread.scout = 'o'; $(lookups 2);
$(scan 3);
SELECT length(set_config('foreread.mode', 'on' || repeat(' ', 1000000) || 'x', false)); $(scan 4);
SET foreread.mode = 2; $(scan 5);
RESET ALL; $(lookups 6);
END
    diff - <(grep 'foreread:' log) <<END
foreread: foreread.scout="x??FATAL:  %s%n?[2J???": expected on or off; it counts as off
foreread: foreread.mode="on$(printf '%62s' '')...": expected on, observe or off; it counts as off
END
}

@test "all of PostgreSQL's spellings of a boolean are taken, in any case" {
    local on=(on TRUE t Tr tru YES y ye 1 "' On '" '"ON"') off=(OFF of False f fa fal fals No n 0 "'off '") n
    acts_on "$(echo {1..11})" FOREREAD_SCOUT=session < <(for n in {1..11}; do
        echo "SET FOREREAD.Scout = ${on[n - 1]}; SET foreread.mode TO ${on[n - 1]}; $(lookups "$n");"
    done)
    run -1 grep 'foreread:' log
    acts_on 12 FOREREAD_SCOUT=on < <(for n in {1..11}; do
        echo "SET foreread.scout = ${off[n - 1]}; $(lookups "$n");"
    done && echo "SET foreread.scout = ' '; $(lookups 12);")
    run -1 grep 'foreread:' log
}

@test "FOREREAD_POSTGRES=pages keeps the settings unread, and doctor says so" {
    acts_on 1 FOREREAD_POSTGRES=pages FOREREAD_SCOUT=session <<END
SET foreread.mode = nonsense; SET foreread.scout = on; $(scan 1); $(lookups 2);
END
    run -1 grep 'foreread:' log
    start_cold FOREREAD_POSTGRES=pages FOREREAD_SCOUT=session
    run -1 "$FOREREAD" doctor --pid "$(head -n 1 "$PGDATA/postmaster.pid")"
    says "$output" 'no scout can go: foreread.scout is not read with FOREREAD_POSTGRES=pages'
}

@test "parallel workers follow their leader's settings" {
    local force=force_parallel_mode
    (($(pg_major) < 16)) || force=debug_parallel_query
    # The server runs no correlated subquery in a worker, but it does run a function.
    acts_on '2 4' FOREREAD_SCOUT=session <<END
CREATE OR REPLACE FUNCTION in_worker(query text, leader int) RETURNS text PARALLEL SAFE LANGUAGE plpgsql
    AS \$\$ DECLARE answer record; BEGIN
    ASSERT pg_backend_pid() <> leader; EXECUTE query INTO answer; RETURN answer; END \$\$;
SELECT pg_backend_pid() AS leader \\gset
SET $force = on; SET max_parallel_workers_per_gather = 1;
SELECT in_worker('$(lookups 1)', :leader);
SET foreread.scout = on; SELECT in_worker('$(lookups 2)', :leader);
SET foreread.mode = off; SELECT in_worker('$(scan 3)', :leader);
RESET foreread.mode; SELECT in_worker('$(scan 4)', :leader);
END
}

@test "bitmap scans, which version 18 hands to I/O workers, follow foreread.mode" {
    acts_on 2 <<END
SET enable_indexscan = off; SET enable_bitmapscan = on; SET effective_io_concurrency = $(($(pg_major) >= 18));
SET foreread.mode = off; $(scan 1 | sed s/100/40/);
RESET foreread.mode; $(scan 2 | sed s/100/40/);
SET foreread.mode = observe; $(scan 3 | sed s/100/40/);
END
}

# applies QUERY: a new apply worker runs it, in a trigger, and its answer is that of a session.
applies() {
    local workers="SELECT count(pid) = 0 FROM pg_stat_subscription"
    sql 'ALTER SUBSCRIPTION orders ENABLE' 'TRUNCATE orders'
    PGDATABASE=source sql "INSERT INTO orders VALUES ('$1')"
    eventually is_true 'SELECT count(*) = 1 FROM orders'
    sql 'ALTER SUBSCRIPTION orders DISABLE'
    eventually is_true "$workers"
    sql 'SELECT answer FROM orders' >>with
    echo "$1;" >>script
}

@test "an apply worker follows the settings of its subscription's owner" {
    PG_SETTINGS='wal_level=logical wal_retrieve_retry_interval=10ms' start_cold FOREREAD_SCOUT=session
    sql 'CREATE DATABASE source'
    PGDATABASE=source sql 'CREATE TABLE orders (query text)' 'CREATE PUBLICATION orders FOR TABLE orders' \
        "SELECT FROM pg_create_logical_replication_slot('orders', 'pgoutput')"
    PGUSER=reports sql <<END
CREATE TABLE orders (query text, answer text);
CREATE FUNCTION answer() RETURNS trigger LANGUAGE plpgsql SET search_path = public AS \$\$
    DECLARE total bigint; rows bigint; BEGIN
    EXECUTE NEW.query INTO total, rows; NEW.answer = total || '|' || rows; RETURN NEW; END \$\$;
CREATE TRIGGER answer BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION answer();
ALTER TABLE orders ENABLE REPLICA TRIGGER answer;
CREATE SUBSCRIPTION orders CONNECTION 'host=$PGHOST dbname=source user=tester' PUBLICATION orders
    WITH (create_slot = false, copy_data = false, enabled = false);
END
    applies "$(lookups 1)"
    sql 'ALTER ROLE reports SET foreread.scout = on'
    applies "$(lookups 2)"
    applies "$(scan 3)"
    sql 'ALTER ROLE reports SET foreread.mode = off'
    applies "$(scan 4)"
    sql 'DROP SUBSCRIPTION orders'
    forget_role_settings
    pg_stop
    expect "tables with hints" "$(hinted_tables)" = '2 3'
    figure '.totals | .scouts > 0 and .internal_faults == 0'
    pg_start
    sql <script | cmp - with
}

@test "stats and doctor show what sessions have chosen, and doctor says how to allow scouts" {
    start_cold FOREREAD_SCOUT=session
    sql >/dev/null <<END
$(for n in 1 2 3 4 5 6; do echo "$(lookups $n);"; done)
SET foreread.mode = off; $(lookups 7);
\\! $FOREREAD stats --state $STATE >stats; $FOREREAD stats --state $STATE --json >json
\\! $FOREREAD doctor --pid $(head -n 1 "$PGDATA/postmaster.pid") >doctor
END
    expect "tables with hints" "$(hinted_tables)" = ''
    grep 'foreread.mode is observe or off in 1 live process$' stats
    jq --exit-status '[.processes[].session | select(.mode)] == [{mode: "off", scout: null}]' json
    grep 'settings: scout=session' doctor
    grep 'foreread.mode is observe or off in 1 live process,' doctor
    grep 'ALTER ROLE name SET foreread.scout = on' doctor
    grep 'foreread trial --scout' doctor
    run -1 grep 'restart the server with' doctor
}

@test "doctor suggests FOREREAD_SCOUT=session where scouts are off" {
    acts_on '' < <(for n in 1 2 3 4 5 6; do echo "$(lookups $n);"; done)
    run -0 "$FOREREAD" doctor --state "$STATE"
    says "$output" FOREREAD_SCOUT=session
    says "$output" 'ALTER ROLE name SET foreread.scout = on'
    says "$output" 'foreread trial --scout'
}

# bats test_tags=full
@test "a trial's slice without scouts still prefetches, and ends with either of its leases" {
    # lease A B: each word gets a lease of mode on that ends in so many seconds. As in a trial, both
    # are renewed until the next call. With no numbers it only ends that.
    cat >lease.pl <<'END'
use Time::HiRes qw(clock_gettime sleep);
open my $turn, '>>', 'turns' or die; syswrite $turn, '.';
my ($path, $own_turn) = (shift, -s $turn);
open my $lock, '<', 'lease.pl' or die; flock $lock, 2;
open my $state, '+<', $path or die;
sub renew { sysseek $state, 24, 0; syswrite $state, pack 'Q*', map { (clock_gettime(7) + $_) * 1e9 & ~3 | 1 } @ARGV }
renew();
exit if !@ARGV or fork;
for (1 .. 3000) { last if -s $turn != $own_turn; renew(); sleep 0.01 }
END
    local lease="\\! perl lease.pl $STATE >/dev/null 3>&-"
    acts_on '2 3 4' FOREREAD_SCOUT=on <<END
$lease 1.99 1.99
$(lookups 1);
$lease 1.99 1.99
$(scan 2);
$lease 1.99 -1
$(lookups 3);
$lease -1 1.99
$(lookups 4);
$lease
END
}

# bats test_tags=full
@test "trial --scout compares the queries of a running server" {
    PG_SETTINGS=shared_preload_libraries=pg_stat_statements start_cold FOREREAD_SCOUT=session
    sql 'CREATE EXTENSION pg_stat_statements'
    # This query is slow in the slices without scouts.
    echo "SELECT pg_sleep(CASE get_byte(pg_read_binary_file('$STATE', 32, 1), 0) & 3 WHEN 1 THEN 0.08 ELSE 0.01 END)" >load
    "$PG_BINDIR/pgbench" -n -f load -T 100 >/dev/null 2>&1 3>&- &
    HOSTS+=($!)
    run -0 --separate-stderr "$FOREREAD" trial --scout --for 8s --state "$STATE" --postgres postgres --json
    jq --exit-status '.tried == "scouts" and .measured == "queries" and .verdict == "faster"
        and any(.notes[]; test("none ran.*SET foreread.scout = on"))' <<<"$output"
}

# bats test_tags=full
@test "trial --scout runs a command that starts its own server with and without scouts" {
    cat >single <<END
echo "\$FOREREAD_SCOUT" >>$PGHOST/arms
echo '$(lookups 1)' | $PG_BINDIR/postgres --single postgres
END
    : >"$TRACE"
    TEST_LOG=$TRACE run -0 --separate-stderr as_server_user "$FOREREAD" trial --scout --for 2s --evict "$TABLES" -- sh "$HERE/single"
    [[ ${lines[-1]} == *': with scouts the command took '* ]]
    says "$output" 'without scouts '
    expect "tables with hints" "$(hinted_tables)" = 1
    expect "pairs with one arm twice" "$(tail -n +2 "$PGHOST/arms" | xargs -n 2 | grep -cvE 'on off|off on')" -eq 0
    FOREREAD_SCOUT=session run -1 as_server_user "$FOREREAD" trial --scout --evict "$TABLES" -- sh "$HERE/single"
    says "$output" 'with foreread.scout on'
}
