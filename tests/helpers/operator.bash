# For the suites about the command, its settings and its state. Load it after helpers/common.

BLOCK=8192
BLOCKS=3072

# As make_scratch, and also sets FOREREAD, a copy of the command that any user may run, and DATA.
make_operator_scratch() {
    require perl strace fincore jq || return
    make_scratch || return
    export FOREREAD=$SCRATCH/foreread DATA=$SCRATCH/data READER=$SCRATCH/reader.pl
    export PLAN=$SCRATCH/plan
    install -m 755 "$BUILD/foreread" "$ROOT/tests/helpers/reader.pl" "$SCRATCH"
    make_data "$DATA" $((BLOCKS * BLOCK >> 20))
    seq -f "%.0f $BLOCK" $((10 * BLOCK)) $((7 * BLOCK)) $(((BLOCKS - 1) * BLOCK)) >"$PLAN"
    "$READER" "$DATA" "$PLAN" >"$SCRATCH/digest"
}

# Enters a directory of this test's own, HERE, and sets STATE to a file that does not exist yet.
enter_test_directory() {
    HERE=$SCRATCH/$BATS_TEST_NUMBER
    STATE=$HERE/state
    HOSTS=()
    mkdir -m 755 "$HERE"
    cd "$HERE" || return
}

# A suite that needs more defines its own.
setup_file() {
    make_operator_scratch
}

teardown_file() {
    remove_scratch
}

setup() {
    enter_test_directory
}

teardown() {
    end_hosts
}

# scan [NAME=VALUE...]: a cold, traced stride over $DATA, whose answer must be right.
scan() {
    evict "$DATA" || return
    traced "$@" "$READER" "$DATA" "$PLAN" >"$HERE/digest" || return
    cmp "$HERE/digest" "$SCRATCH/digest"
}

# figure JQ_FILTER: from the statistics of $STATE.
figure() {
    "$FOREREAD" stats --json --state "$STATE" | jq --raw-output --exit-status "$1"
}

rows_add_up() {
    # shellcheck disable=SC2016
    figure '. as $all | all(.files[0] | to_entries[] | select(.value | type == "number").key
        | select(. != "wasted_bytes"); . as $key
        | ([$all.files[][$key]] | add) - $all.totals[$key] | fabs < 1e-6)'
}

# The metrics of $STATE have the JSON's histogram, and its count and sum agree with its buckets.
histogram_is_valid() {
    # shellcheck disable=SC2016
    "$FOREREAD" stats --prometheus --state "$STATE" | jq --raw-input --slurp --exit-status \
        --argjson json "$(figure .totals.wait_histogram)" '
        def sample($name): [capture("\nforeread_wait_duration_seconds_\($name){[^}]*?(le=\"(?<le>[^\"]*)\")?} (?<value>\\S+)"; "g")];
        sample("bucket") as $buckets | (sample("sum")[0].value | tonumber) as $sum
        | $json.buckets as $own | [0, $own[:-1][].up_to_seconds] as $starts
        | [$buckets[:-1][].le | tonumber] == $starts[1:] and $buckets[-1].le == "+Inf"
        and [$buckets[].value | tonumber] == [foreach $own[].waited_reads as $count (0; . + $count)]
        and sample("count")[0].value == $buckets[-1].value and $sum == $json.wait_seconds
        and $sum >= ([range($own | length) | $own[.].waited_reads * $starts[.]] | add)
        and $sum <= ([$own[] | .waited_reads * (.up_to_seconds // 3600)] | add)'
}

# start_host [NAME=VALUE...]: sets HOST to a perl process that runs $HOST_CODE and then idles. Call
# end_hosts from teardown.
start_host() {
    rm -f "$HERE/ready"
    env "$@" perl -e "${HOST_CODE:-};"'syswrite STDOUT, "ready"; sleep 100' \
        >"$HERE/ready" 2>"$HERE/host.err" 3>&- &
    HOST=$!
    HOSTS+=("$HOST")
    eventually test -s "$HERE/ready"
}

end_hosts() {
    local host
    for host in "${HOSTS[@]}"; do
        jobs -p | grep -qx "$host" || continue
        kill -KILL "$host" 2>/dev/null || true
        wait "$host" 2>/dev/null || true
    done
    HOSTS=()
}

# shellcheck disable=SC2034 # for the suites
AS_NOBODY=(setpriv --reuid=nobody --regid=nogroup --clear-groups)

# poke FILE OFFSET TEMPLATE VALUE...: writes in place, as perl packs it.
poke() {
    perl -e 'my ($path, $at, $template, @values) = @ARGV; open my $file, "+<", $path or die;
        seek $file, $at, 0; print $file pack $template, @values' "$@"
}
