#!/usr/bin/env bats
# foreread trial. Where a verdict is asked for, the command sleeps in one arm. What prefetching really
# gains is held against the clock in tests/bench.
# shellcheck disable=SC2016,SC2153,SC2154 # inner shells expand these; helpers and bats set some

load helpers/common
load helpers/operator

LOADED='case ${LD_PRELOAD:-} in *libforeread*) true ;; *) false ;; esac'

# A lease must be renewed in time, so no write to the state file may wait for a disk.
setup() {
    enter_test_directory
    STATE=$TRACES/state.$BATS_TEST_NUMBER
}

result() {
    jq --exit-status "$1" <<<"$output"
}

trial_of() {
    "$FOREREAD" trial --for 2s "${@:2}" -- sh -c "$1" "$DATA"
}

mode_is() {
    [[ $(figure .mode) == "$1" ]]
}

# A host that reads a cold stride whenever it finds the file `go`.
start_reading_host() {
    HOST_CODE='use Time::HiRes "sleep"; syswrite STDOUT, "ready";
        for (;; sleep 0.02) { next unless -e "go"; open my $file, "<", $ENV{DATA} or die;
            sysseek $file, $_ * 57344, 0 and sysread $file, my $block, 8192 for 1 .. 400;
            close $file; unlink "go" }' start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE" "$@"
}

read_stride() {
    evict "$DATA" && touch go && eventually test ! -e go
}

# Until it is ended, this trial stays in its first slice.
start_long_trial() {
    env --default-signal=INT "$FOREREAD" trial --for 7d --state "$STATE" --json >result 2>progress 3>&- &
    TRIAL=$!
    HOSTS+=("$TRIAL")
    eventually grep -q 'However the trial ends' progress
}

# lease MODE SECONDS: as a trial leaves it, but for that long.
lease() {
    poke "$STATE" 24 Q "$(perl -MTime::HiRes=clock_gettime -e \
        'printf "%d", (clock_gettime(7) + $ARGV[1]) * 1e9 & ~3 | $ARGV[0]' -- "$1" "$2")"
}

@test "it warns first, shows progress, and ends with one sentence" {
    run -0 --separate-stderr "$FOREREAD" trial -- sh -c "$LOADED || sleep 0.4"
    says "${stderr_lines[0]}" 'will now be run many times'
    says "$stderr" 'Pair 3 of at most'
    [[ ${lines[-1]} =~ ^Faster:.*\ times\ as\ long\ \(95%\ interval\ [0-9.]+\ to\ [0-9.]+\).*device\ read.*\.$ ]]
}

@test "a command that the library holds up is slower, in JSON" {
    LD_PRELOAD=$PRELOAD run -0 --separate-stderr "$FOREREAD" trial --json -- sh -c "! $LOADED || sleep 0.4"
    result '.wait_p99 == null and .verdict == "slower" and .pairs >= 5 and .with.seconds >= .pairs * 0.4'
    result '1 < .time_ratio_interval[0] and [.time_ratio_interval[0], .time_ratio, .time_ratio_interval[1]]
        == ([.time_ratio, .time_ratio_interval[]] | sort)'
}

@test "each run starts cold, the arms take turns in pairs, and the device's bytes are counted" {
    mkdir -p tree/below
    head -c 1M "$DATA" >tree/below/file
    head -c 2M "$DATA" >linked
    ln -s ../linked tree/link
    run -0 --separate-stderr trial_of "fincore -bno RES tree/below/file linked >>cached
        $LOADED; echo \$? >>arms; cat linked tree/below/file | cksum" --json --evict tree
    expect "most cached at a start" "$(sort -n cached | tail -n 1)" -le $(((3 << 20) / 100))
    expect "arms of the pairs" "$(tail -n +2 arms | xargs -n 2 | grep -cvE '0 1|1 0')" -eq 0
    result '([.with, .without | .device_bytes] | min) >= .pairs * 0.99 * 3 * 1048576'
    result '.notes == []'
}

@test "data that stays cached is refused, and so is a path with no file" {
    echo data >"$TRACES/file"
    run -1 trial_of 'touch ran' --evict "$TRACES/file"
    says "$output" "would not start cold: 4.0K of $TRACES/file stays cached"
    run -1 trial_of 'touch ran' --evict missing
    says "$output" '--evict missing: No such file'
    mkfifo fifo
    run -1 trial_of 'touch ran' --evict fifo
    says "$output" 'no regular file'
    [[ ! -e ran ]]
}

@test "a user to whom the kernel does not show the cache is told so" {
    require_root
    run -0 --separate-stderr "${AS_NOBODY[@]}" "$FOREREAD" trial --for 2s --evict "$DATA" -- head -c 1M "$DATA"
    says "$output" 'could not be checked that the runs started cold'
}

@test "runs that do not end alike are no trial" {
    run -1 --separate-stderr trial_of "$LOADED; echo \$?"
    says "$stderr" 'did not end alike'
    expect output "$output" = ''
    run -1 trial_of "$LOADED || { echo first >&2; printf 'no \\033[2J\\n' >&2; exit 3; }"
    says "$output" 'failed without foreread, with exit status 3: no \x1b[2J'
    run -1 trial_of 'kill -SEGV $$'
    says "$output" 'failed with foreread, with signal 11'
    run -1 "$FOREREAD" trial -- no-such-program
    says "$output" 'cannot run no-such-program'
    run -0 trial_of 'date +%N'
    says "$output" 'only its exit status was compared'
}

@test "a command that would not prefetch is refused, with the cause" {
    FOREREAD_WINDOW=huge run -1 trial_of true
    says "$output" 'no process used the library'
    says "$output" FOREREAD_WINDOW
    shimmed FOREREAD_STATE="$STATE" true
    "$FOREREAD" off --state "$STATE"
    FOREREAD_STATE=$STATE run -1 trial_of true
    says "$output" 'nothing would be prefetched'
}

@test "what the command leaves in the background is neither timed nor waited for" {
    # The process in the background lives for as long as the trial keeps its output open.
    run -0 --separate-stderr timeout 20 "$FOREREAD" trial --for 2s --json -- \
        sh -c 'perl -MIO::Poll -e "\$p = IO::Poll->new; \$p->mask(*STDOUT, POLLERR); \$p->poll" & echo started'
    result '.pairs >= 3 and any(.notes[]; test("left processes running in the background"))'
}

@test "it says when scouts were asked for and stayed out" {
    start_reading_host FOREREAD_SCOUT=on
    poke "$STATE" 1232 Q 2
    run -0 --separate-stderr "$FOREREAD" trial --for 2s --state "$STATE"
    says "$output" 'the last that was due stayed out'
    says "$output" overcommit
}

@test "a trial of scouts is refused where none can go, with the cause" {
    start_reading_host
    run -1 "$FOREREAD" trial --scout --for 2s --state "$STATE"
    says "$output" 'FOREREAD_SCOUT was off when it started'
    end_hosts
    rm "$STATE"
    start_reading_host FOREREAD_SCOUT=session FOREREAD_POSTGRES=pages
    run -1 "$FOREREAD" trial --scout --for 2s --state "$STATE"
    says "$output" 'read only with FOREREAD_POSTGRES=on'
    # An earlier release leaves `scout_trials` of its slot at 0.
    poke "$STATE" $(((576 << 10) + 192 + 68)) L 0
    run -1 "$FOREREAD" trial --scout --for 2s --state "$STATE"
    says "$output" 'older library'
    expect leases "$(od -An -j 24 -N 16 -t u8 "$STATE" | xargs)" = '0 0'

    run -1 trial_of true --scout
    says "$output" 'The command must itself start PostgreSQL'
    FOREREAD_SCOUT=off run -1 trial_of 'touch ran' --scout
    says "$output" 'FOREREAD_SCOUT="off" does not allow scouts'
    [[ ! -e ran ]]
    run -2 "$FOREREAD" trial --scout on --for 10m
    says "$output" 'takes no value'
}

start_trial_of_scouts() {
    "$FOREREAD" trial --scout --for 16s --state "$STATE" >result 2>progress 3>&- &
    TRIAL=$!
    HOSTS+=("$TRIAL")
}

mode_line_has() {
    "$FOREREAD" stats --state "$STATE" | grep -q "^Mode  *$1"
}

# bats test_tags=full
@test "a trial of scouts keeps prefetching on, and leaves nothing behind however it ends" {
    start_reading_host FOREREAD_SCOUT=session FOREREAD_MODE=observe
    local signal
    for signal in TERM KILL; do
        start_trial_of_scouts
        eventually mode_line_has 'on (by a trial);'
        eventually mode_line_has 'on (by a trial, without scouts);'
        kill -$signal $TRIAL
        wait $TRIAL || expect status $? -eq $((128 + $(kill -l $signal)))
        [[ $signal == KILL ]] || expect leases "$(od -An -j 24 -N 16 -t u8 "$STATE" | xargs)" = '0 0'
        eventually mode_line_has 'observe;'
    done
    run -0 --separate-stderr "$FOREREAD" trial --scout --for 2s --state "$STATE"
    says "$stderr" 'prefetching is on, and scouts go on and off'
    says "$output" 'without scouts '
    says "$output" 'none ran'
}

@test "an interrupted trial ends its command" {
    "$FOREREAD" trial -- sh -c 'echo $$ >pid; exec sleep 100' >result 2>&1 3>&- &
    HOSTS+=($!)
    eventually test -s pid
    kill -TERM $!
    wait $! || expect status $? -eq 143
    [[ ! -e /proc/$(<pid) ]]
    grep 'too little to compare' result
}

@test "times as people type them, and mistakes in the command line" {
    start_reading_host
    local typed
    for typed in 10m '10 min' ' 600' 600S "'10m'" $'10m\r' '0.1666667 Hours'; do
        "$FOREREAD" trial --for "$typed" --state "$STATE" 2>progress >/dev/null 3>&- &
        eventually grep -q '^foreread: for 600s, .* slices of 10.0s' progress
        kill $! && wait $! || true
        rm progress
    done
    for typed in '' m 0 -5m 1s 8d 10x 1,5h nan inf; do
        run -2 "$FOREREAD" trial --for "$typed" --state "$STATE"
        says "$output" 'expected a time'
    done
    run -2 "$FOREREAD" trial
    run -2 "$FOREREAD" trial --for 1m --evict "$DATA"
    run -2 "$FOREREAD" trial --postgres shop -- true
    run -2 "$FOREREAD" trial --evict a b -- true
    says "$output" 'its own --evict'
}

@test "a lease switches a process that began in off mode, and both arms count reads and waits" {
    start_reading_host FOREREAD_MODE=off
    local arm
    for arm in 3 1; do
        HOST_CODE="use Time::HiRes qw(sleep clock_gettime); open my \$state, '+<', '$STATE' or die;
            for (;; sleep 0.05) { sysseek \$state, 24, 0;
                syswrite \$state, pack 'Q', (clock_gettime(7) + 1.9) * 1e9 & ~3 | $arm;
                syswrite STDOUT, 'ready' }" start_host
        read_stride
        kill "$HOST" && wait "$HOST" || true
        figure ".files[0] | .reads == $((arm == 3 ? 400 : 800)) and .waited_reads >= 400 and (.hints > 0) == ($arm == 1)"
    done
    figure '.totals.waited_reads_by_reason.mode >= 400 and .files[0].waited_reads < 500'
}

@test "a lease that has lapsed, or is from before a reboot, counts for nothing" {
    start_reading_host FOREREAD_MODE=off
    local seconds
    for seconds in -0.1 3600; do
        lease 1 $seconds
        mode_is off
        read_stride
        figure '.totals.hints == 0'
    done
    figure '.totals.reads >= 800'
}

@test "interrupted or killed, it leaves the mode that it found" {
    start_reading_host
    "$FOREREAD" observe --state "$STATE"
    local signal
    for signal in INT TERM HUP KILL; do
        start_long_trial
        eventually figure '.mode != "observe"'
        kill -$signal $TRIAL
        wait $TRIAL || expect status $? -eq $((128 + $(kill -l $signal)))
        if [[ $signal == KILL ]]; then eventually mode_is observe; else mode_is observe; fi
        rm progress
    done
    read_stride
    figure '.mode_by_command and .totals.hints == 0 and .totals.estimated_savable_seconds > 0'
}

@test "foreread off ends a trial, and a second trial is refused" {
    start_reading_host
    start_long_trial
    run -1 "$FOREREAD" trial --for 1m --state "$STATE"
    says "$output" 'another trial is running'
    "$FOREREAD" off --state "$STATE"
    wait $TRIAL
    jq --exit-status '.verdict == "unclear" and .time_ratio == null
        and any(.notes[]; test("another command set the mode"))' result
    mode_is off
}

# start_counting_host CODE: in place of the library, this host counts 100,000 reads into the state
# file whenever a trial changes the mode. CODE has that mode in $mode, sets $waits, and may set
# the $bucket that they go to.
start_counting_host() {
    start_reading_host
    HOST_CODE='use Time::HiRes "sleep"; open my $state, "+<", $ENV{FILE} or die; syswrite STDOUT, "ready";
        sub word { sysseek $state, shift, 0; sysread $state, my $word, 8; unpack "Q", $word }
        sub add { my $sum = word($_[0]) + $_[1]; sysseek $state, $_[0], 0; syswrite $state, pack "Q", $sum }
        for (my $last = 0;; sleep 0.005) {
            my ($mode, $waits, $bucket) = word(24) & 3;
            next if $mode == $last;
            $last = $mode; '"$1"';
            add 128, 100000; add 136, $waits; add 256, $waits; add 1320 + 8 * $bucket, $waits if $bucket }' \
        start_host FILE="$STATE"
}

@test "a trial shows the 99th percentile of waits in each arm, as bounds of buckets" {
    # One read in 20 waits: for 11 ms with prefetching, and for 1.1 ms without.
    start_counting_host '($waits, $bucket) = (5000, $mode == 1 ? 48 : 32)'
    run -0 --separate-stderr "$FOREREAD" trial --for 4s --state "$STATE"
    grep -E '^among all reads +1.0ms to 1.2ms +10.0ms to 12.0ms +longer$' <<<"$output"
    grep -E '^among those that waited +1.0ms to 1.2ms +10.0ms to 12.0ms +longer$' <<<"$output"
    says "$output" 'single reads, not queries'
}

@test "a few waits give no 99th percentile among themselves, but do among all reads" {
    start_counting_host '($waits, $bucket) = (10, 32)'
    run -0 --separate-stderr "$FOREREAD" trial --for 2s --state "$STATE" --json
    result '.wait_p99 | [.all_reads | .with, .without | .low_seconds, .high_seconds] == [0, 0, 0, 0]
        and (.waited_reads | .verdict == "unclear" and .with.reads > 0 and .with.high_seconds == null)'
}

@test "an older library, which fills no histogram, gives no 99th percentile" {
    start_counting_host '$waits = 5000'
    run -0 --separate-stderr "$FOREREAD" trial --for 2s --state "$STATE" --json
    result '.wait_p99 == null and any(.notes[]; test("no 99th percentile.*older library"))'
}

@test "an idle server gives no verdict, and a stopped one no trial" {
    start_reading_host
    run -0 --separate-stderr "$FOREREAD" trial --for 2s --pid "$HOST"
    says "$output" 'which hides gains'
    says "$output" 'add --postgres CONNINFO'
    says "${lines[-1]}" 'No clear difference'
    end_hosts
    run -1 "$FOREREAD" trial --for 2s --state "$STATE"
    says "$output" 'no running process uses'
}
