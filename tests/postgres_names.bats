#!/usr/bin/env bats
# What an operator sees of a real server: totals by table, their names, and doctor's advice.
# shellcheck disable=SC2154 # bats sets stderr

load helpers/common
load helpers/postgres
load helpers/operator

export AWKWARD=$'it\'s "new\nline\\'

setup_file() {
    make_operator_scratch && pg_create || return
    export STATE=$PGHOST/state SPACE=$PGHOST/space PATH=$PG_BINDIR:$PATH
    # From 19 on, the name of a database cannot have a newline.
    export AWKWARD_DATABASE=$AWKWARD
    (($(pg_major) < 19)) || AWKWARD_DATABASE=${AWKWARD/$'\n'/$'\t'}
    as_server_user mkdir "$SPACE"
    pg_start
    sql "CREATE TABLESPACE far LOCATION '$SPACE'" 'CREATE DATABASE shop' 'CREATE ROLE guest LOGIN' \
        "CREATE DATABASE \"${AWKWARD_DATABASE//\"/\"\"}\""
    local rows="SELECT id, repeat('x', 500) AS pad FROM generate_series(1"
    PGDATABASE=shop sql <<END
SELECT format(\$\$CREATE TABLE t%s AS $rows, %s) id\$\$, n,
    CASE WHEN n <= 3 THEN 30000 / n / n ELSE 150 END) FROM generate_series(1, 200) n \gexec
CREATE TABLE orders TABLESPACE far AS $rows, 3000) id;
CREATE INDEX orders_id ON orders (id) INCLUDE (pad);
CREATE TABLE papers (body text);
ALTER TABLE papers ALTER body SET STORAGE EXTERNAL;
INSERT INTO papers SELECT repeat(md5(id::text), 300) FROM generate_series(1, 50) id;
VACUUM (FREEZE, ANALYZE);
END
    psql -Xq --dbname="$AWKWARD_DATABASE" -c "CREATE TABLE \"${AWKWARD//\"/\"\"}\" AS $rows, 1000) id"
    pg_stop
}

setup() {
    HERE=$SCRATCH/$BATS_TEST_NUMBER
    mkdir -m 755 "$HERE"
    cd "$HERE" || return
    export PGDATABASE=shop
    rm -f "$STATE"
}

teardown() {
    [[ ! -S $HERE/tmux ]] || tmux -S "$HERE/tmux" kill-server || true
    pg_stop
}

start_cold() {
    pg_start shimmed_as_server_user FOREREAD_STATE="$STATE" "$@"
    evict "$PGDATA/base" "$SPACE"
}

# named JQ_FILTER [CONNINFO]
named() {
    "$FOREREAD" stats --json --state "$STATE" --postgres "${2:-dbname=postgres}" |
        jq --raw-output --exit-status "$1"
}

@test "after 50 sessions have read 200 tables, each has its row, the busiest first" {
    local session
    start_cold
    for session in {0..49}; do
        sql "SELECT count(*) > 0 FROM t"{$((4 * session + 1)),$((4 * session + 2)),$((4 * session + 3)),$((4 * session + 4))} >>answers
    done
    expect answers "$(grep -cx t answers)" -eq 200
    # I/O workers outlast the sessions, and hold their last counts until they close a file.
    pg_stop
    pg_start
    named '[.files[] | select(.name | test("^shop\\.public\\.t[0-9]+$")) | .kind] == [range(200) | "table"]'
    named '[.files[:-1][] | .wait_seconds + ([.estimated_saved_seconds, 0] | max)]
        | [.[:-1], .[1:]] | transpose | all(.[0] >= .[1] - 1e-9)'
    named '[.files[] | select(.name | test("public"))] | sort_by(-.reads)[:3] | map(.name)
        == ["shop.public.t1", "shop.public.t2", "shop.public.t3"]'
    rows_add_up
    named '([.files[].reads] | add) == .totals.reads'
}

@test "tablespaces, indexes, TOAST, forks, other databases and awkward names" {
    require promtool
    start_cold
    sql 'SELECT count(pad) FROM orders' 'SELECT count(md5(body)) FROM papers' \
        'SET enable_seqscan = off' 'SELECT count(pad) FROM orders WHERE id > 0' >/dev/null
    psql -Xq --dbname="$AWKWARD_DATABASE" -c "SELECT count(*) FROM \"${AWKWARD//\"/\"\"}\"" >/dev/null
    # A second segment, as the library would name it.
    local segment
    segment=$(pg_file orders).1
    make_data "$segment" 1
    evict "$segment"
    as_server_user env LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE" dd if="$segment" of=/dev/null \
        bs=8k status=none
    rm "$segment"

    named '[.files[] | "\(.name) \(.kind)"] | contains(["shop.public.orders table",
        "shop.public.orders_id index", "shop.public.papers toast"]) and length == (unique | length)'
    expect "reads of both segments" "$(named '.files[] | select(.name == "shop.public.orders").reads')" \
        -eq "$(figure "[.files[] | select(.name | startswith(\"$SPACE\")).reads] | add")"
    named 'any(.files[]; .name == "\(env.AWKWARD_DATABASE).public.\(env.AWKWARD)")'
    named 'any(.files[]; .name == "shop.public.orders")' 'user=guest'
    "$FOREREAD" stats --state "$STATE" --postgres shop >table
    grep -E '^shop\.public\.orders +table ' table
    run -1 grep '[^[:print:]]' table
    "$FOREREAD" stats --prometheus --state "$STATE" --postgres shop >metrics
    promtool check metrics <./metrics
    grep -F 'public.it'\''s \"new\nline\\",kind="table"}' metrics

    require tmux
    tmux -u -f /dev/null -S "$HERE/tmux" new-session -d -x 100 -y 50 \
        "'$FOREREAD' top --state '$STATE' --postgres shop" 3>&-
    tmux -S "$HERE/tmux" send-keys t
    shows_name() { tmux -S "$HERE/tmux" capture-pane -p | grep -qE '^shop\.public\.orders_id +index '; }
    eventually shows_name
}

@test "without a server or without libpq, paths are shown, and why" {
    start_cold
    sql 'SELECT count(*) FROM t3'
    local path
    path=$(pg_file t3)
    pg_stop
    run -0 --separate-stderr "$FOREREAD" stats --state "$STATE" --postgres shop
    says "$output" "$path "
    says "$stderr" 'paths are shown in place of names: connection to server'
    : >libpq.so.5
    LD_LIBRARY_PATH=$HERE run -0 "$FOREREAD" stats --state "$STATE" --postgres shop
    says "$output" "$path "
    says "$output" 'client library is needed'
    says "$("$FOREREAD" stats --state "$STATE")" 'add --postgres CONNINFO'
}

@test "another cluster's files are not given this one's names" {
    start_cold
    local copy
    copy=$PGHOST/copy/$(sql "SELECT pg_relation_filepath('t3')")
    install -D -m 644 "$(pg_file t3)" "$copy"
    evict "$copy"
    as_server_user env LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE" dd if="$copy" of=/dev/null \
        bs=8k status=none
    named "any(.files[]; .name == \"$copy\")"
}

@test "doctor finds a tablespace that is left out, and is content with the default I/O method" {
    start_cold FOREREAD_INCLUDE="$PGDATA"
    run -0 "$FOREREAD" doctor --pid "$(head -n 1 "$PGDATA/postmaster.pid")"
    says "$output" "the tables in $SPACE are left out"
    says "$output" '1. Add it to FOREREAD_INCLUDE'
    [[ $output != *io_method* ]]
}
