#!/usr/bin/env bats
# The state file: its making, its slots, its format, and files that must be refused.
# shellcheck disable=SC2016,SC2154 # perl expands these; bats sets stderr
# shellcheck disable=SC2030,SC2031 # each test sets its own paths

load helpers/common
load helpers/operator

BASE_BYTES=4784128
STATE_BYTES=5783552 # with the annex

teardown() {
    end_hosts
    ! mountpoint -q "$HERE/small" || umount "$HERE/small"
}

attach() {
    shimmed FOREREAD_STATE="$STATE" true
}

is_whole() {
    expect "mode and size" "$(stat -c '%a %s' "$STATE")" = "600 $STATE_BYTES"
    expect allocation $(($(stat -c %b "$STATE") * 512)) -ge $STATE_BYTES
}

# is_refused CAUSE: one line says so, and the host runs on with the shim off.
is_refused() {
    run -0 --separate-stderr scan FOREREAD_STATE="$STATE"
    expect lines "${#stderr_lines[@]}" -eq 1
    says "$stderr" "FOREREAD_STATE=\"$STATE\""
    says "$stderr" "$1"
    expect hints "$(count_hints)" -eq 0
}

@test "the file is made on first use, whatever the umask, and no fd stays open" {
    (umask 0 && attach)
    is_whole
    expect fds "$(shimmed FOREREAD_STATE="$STATE" ls /proc/self/fd)" = "$(ls /proc/self/fd)"
}

@test "an empty file is taken as new" {
    touch "$STATE"
    attach
    is_whole
}

@test "processes that race to make it all end up in one file" {
    run -0 xargs -P 40 -n 1 env LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE" true < <(seq 80)
    [[ -z $output ]]
    is_whole
    figure '.totals.processes == 80 and (.processes | length) == 80'
}

@test "a process killed at any step of the making leaves a usable file" {
    local step
    for step in fchmod:when=1 pwrite64:when=1 fallocate:when=1 pwrite64:when=2; do
        rm -f "$STATE"
        run -137 strace -o /dev/null -e "inject=$step:signal=KILL" \
            env LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE" true
        run -0 attach
        [[ -z $output ]]
        is_whole
    done
}

@test "a symbolic link is refused and not followed" {
    ln -s "$HERE/target" "$STATE"
    is_refused "symbolic link"
    [[ ! -e target ]]
}

@test "another user's file is refused, by root too" {
    require_root
    attach
    run -0 "${AS_NOBODY[@]}" env LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE" true
    says "$output" "another user"
    chown nobody "$STATE"
    is_refused "another user"
}

@test "a launcher that starts as root leaves the file to the directory's owner" {
    require_root
    chown nobody .
    run -0 shimmed FOREREAD_STATE="$STATE" "${AS_NOBODY[@]}" true
    expect lines "${#lines[@]}" -eq 1
    expect owner "$(stat -c %U "$STATE")" = nobody
    figure '.totals.processes == 1'
}

@test "a file that others can write is refused" {
    attach
    chmod 666 "$STATE"
    is_refused "other users can write"
}

@test "another version, a short file and other contents are refused and left alone" {
    attach
    poke "$STATE" 8 L 2
    is_refused "another version"
    poke "$STATE" 8 L 1
    truncate -s 8192 "$STATE"
    is_refused "cut short"
    run -1 "$FOREREAD" stats --state "$STATE"
    says "$output" "cut short"
    echo precious >"$STATE"
    is_refused "not a foreread state file"
    expect contents "$(cat "$STATE")" = precious
}

@test "a directory, a FIFO, a device and a missing directory are refused" {
    mkfifo fifo
    for STATE in "$HERE" "$HERE/fifo" /dev/null; do
        is_refused "not a regular file"
    done
    STATE=$HERE/no/state
    is_refused "directory does not exist"
}

@test "a full file system is refused, and keeps what space it had" {
    require_root
    mkdir small
    mount -t tmpfs -o size=1M tmpfs small
    STATE=$HERE/small/state
    is_refused "file system is full"
    expect blocks "$(stat -c %b "$STATE")" -eq 0
    mount -o remount,size=8M small
    attach
    is_whole
}

@test "a file size limit does not kill the host" {
    run -0 prlimit --fsize=65536 env LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE" true
    says "$output" "file size limit"
}

@test "nonsense behind a valid signature harms neither host nor command" {
    local fill
    for fill in 'chr 255' 'chr rand 256' 'chr 1'; do
        rm -f "$STATE"
        attach
        perl -e 'srand 1; open my $file, "+<", shift or die; seek $file, 20, 0;
            my $bytes = shift() - 20; my $chunk = join "", map { '"$fill"' } 1 .. 65521;
            print $file substr $chunk x 89, 0, $bytes' "$STATE" $STATE_BYTES
        scan FOREREAD_STATE="$STATE"
        figure '.processes | length == 1024'
        "$FOREREAD" stats --prometheus --state "$STATE" | iconv -f UTF-8 -t UTF-8 >/dev/null
        "$FOREREAD" stats --state "$STATE" >table
        run -1 grep -c '[^[:print:]]' table
    done
}

@test "a damaged body is named by doctor, and its figures are withheld" {
    local place
    scan FOREREAD_STATE="$STATE"
    figure '.damaged == false'
    mv "$STATE" sound
    # The mode, some totals, waits by reason, the histogram's sum and a bucket, a device, the first
    # slot, a region and a file.
    for place in 20 128 136 160 256 1312 1320 2048 $((576 << 10)) $((BASE_BYTES + 4096 + 56)) \
        $((BASE_BYTES + (532 << 10) + 448)); do
        cp -p sound "$STATE"
        poke "$STATE" $place a8 garbage!
        run -1 "$FOREREAD" doctor --state "$STATE"
        says "$output" 'is damaged'
        figure '.damaged and .totals.reads == 0 and .devices == []'
        says "$("$FOREREAD" stats --state "$STATE")" Damaged
        "$FOREREAD" stats --prometheus --state "$STATE" >metrics
        grep -q '^foreread_state_damaged.* 1$' metrics
        run -1 grep -E '_total|_bucket' metrics
    done
}

@test "a process whose file was emptied stands back, and goes on once the file is whole again" {
    HOST_CODE='sub scan { open my $data, "<", $ENV{DATA} or die;
            sysseek $data, $_ * 57344, 0 and sysread $data, my $block, 8192 for 1 .. 400;
            syswrite STDOUT, "scanned\n" }
        $SIG{USR1} = \&scan; syswrite STDOUT, "ready\n"; sleep 1 for 1 .. 100' \
        start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE"
    : >"$STATE"
    evict "$DATA"
    kill -USR1 "$HOST"
    eventually grep -q scanned ready
    expect "size" "$(stat -c %s "$STATE")" -eq 0
    run -1 "$FOREREAD" doctor --pid "$HOST"
    says "$output" 'empty'

    attach
    evict "$DATA"
    kill -USR1 "$HOST"
    eventually awk '/scanned/ { scans++ } END { exit scans != 2 }' ready
    figure '.totals.hints > 0 and .damaged == false'
}

@test "a version 1 file, written from the manual's table, still opens" {
    head -c $BASE_BYTES /dev/zero >"$STATE"
    chmod 600 "$STATE"
    poke "$STATE" 0 'a8 L4' foreread 1 $BASE_BYTES 1 2
    poke "$STATE" 72 Q 1
    poke "$STATE" 128 Q9 1 2 3000000000 4 50 6 7 8000000000 9000000000
    poke "$STATE" 256 'x16 Q x104 x32 Q' 11 12
    poke "$STATE" 2048 'Q x8 Q' 1000 3000000
    poke "$STATE" 16384 'L2' $((1 << 31 | 4242)) 0
    poke "$STATE" $((576 << 10)) 'Q x96 L2 a32 x48 Q4 L3 x100 a280 a280 Q x8 Q x96 L2 a*' \
        13 5 7 old 14 15 16 17 3 1 1 /in /ex 1 18 4 6 /old/file
    figure '.mode == "observe" and .devices[0].estimated_latency_seconds == 0.003
        and (.totals | [.reads, .waited_reads, .wait_seconds, .hints, .hinted_bytes, .used_bytes,
            .estimated_evicted_bytes, .hint_seconds, .estimated_savable_seconds,
            .waited_reads_by_reason.no_pattern, .hinted_bytes_by_pattern.periodic]
            == [1, 2, 3, 4, 50, 6, 7, 8, 9, 11, 12])
        and (.processes[0] | [.pid, .live, .name, .reads, .pattern, .held_back, .settings[],
            (.files[0] | .name, .reads, .pattern, .held_back)]
            == [4242, false, "old", 13, "index", "rate", "off", "io_uring", true, 14, 15, 16, 17,
                "/in", "/ex", "off", "/old/file", 18, "periodic", "crowded"])'
    run -0 attach
    [[ -z $output ]]
    figure '.totals.processes == 2'
    expect size "$(stat -c %s "$STATE")" -eq $STATE_BYTES
}

# opens_whole FIXTURE: the JSON is what its release printed. Some of it depends on the machine or the
# clock, and it drew two net figures and the reasons of warmed files wrongly from what is stored.
opens_whole() {
    local stored=$ROOT/tests/fixtures/$1
    local leaves='del(.state, .processes[].live, .devices[].name, .devices[].estimated_scans,
        .warming[]?.recent_misses, (.files[]? | select(.pattern == "warm").held_back),
        .totals.estimated_net_wasted_bytes, .totals.estimated_net_extra_bytes,
        (.. | objects | .estimated_extra_bytes))
        | tostream | select(length == 2) | tojson'
    (umask 077 && gunzip <"$stored.gz" >"$STATE")
    jq --raw-output "$leaves" "$stored.json" >before
    figure "$leaves" >now
    expect "stored figures" "$(wc -l <before)" -gt 100
    run -1 grep -vxFf now before
}

@test "a stored file with an annex opens with its totals by file and its warming" {
    local files
    opens_whole state-v1-annex
    files=$(figure '.files[:-1] | tojson')
    figure '.warming[0].warmed_bytes > 0 and .totals.internal_faults == 0'
    scan FOREREAD_STATE="$STATE"
    expect_prefetched "$DATA" "$PLAN" 80 800
    figure "$files - .files == [] and (.damaged | not)"
    rows_add_up
}

@test "a stored file with the scouts' counters opens whole, and its processes are of version 0.1.0" {
    opens_whole state-v1-scouts
    figure '.totals.scouts > 0 and .totals.hinted_bytes_by_pattern.scout > 0'
    figure 'any(.processes[]; .settings.scout == "on") and all(.processes[].session[]; . == null)'
    figure '[.processes[].version] | unique == ["0.1.0"]'
    scan FOREREAD_STATE="$STATE"
    expect_prefetched "$DATA" "$PLAN" 80 800
    rows_add_up
}

@test "a stored file without an annex opens with its counters and its mode" {
    local before
    opens_whole state-v1
    before=$(figure '.totals.reads')
    figure ".files | length == 1 and .[0].name == \"other\" and .[0].reads == $before"

    scan FOREREAD_STATE="$STATE"
    expect "hints in the stored mode" "$(count_hints)" -eq 0
    figure ".mode == \"observe\" and .totals.reads >= $before + $(wc -l <"$PLAN")"
    "$FOREREAD" on --state "$STATE"
    scan FOREREAD_STATE="$STATE"
    expect_prefetched "$DATA" "$PLAN" 80 800
    rows_add_up
}

@test "a stored file has waits but an empty histogram, which then counts only the new ones" {
    local stored before
    for stored in "$ROOT"/tests/fixtures/state-*.gz; do
        (umask 077 && gunzip <"$stored" >"$STATE")
        before=$(figure '.totals.waited_reads | select(. > 0)')
        figure '(.damaged | not) and .totals.wait_histogram.waited_reads == 0'
        histogram_is_valid
        scan FOREREAD_STATE="$STATE"
        figure "(.damaged | not) and (.totals | .wait_histogram.waited_reads == .waited_reads - $before
            and .waited_reads > $before)"
        histogram_is_valid
    done
}

@test "the histogram lies where the manual's table says" {
    attach
    poke "$STATE" 128 Q3 9 9 7000000000
    poke "$STATE" 1312 'Q2 x632 Q' 7000000000 4 5
    figure '.totals.wait_histogram | .wait_seconds == 7 and [.buckets[] | select(.waited_reads > 0)[]]
        == [0.000012, 4, null, 5]'
}

@test "a process that is reaped while stats looks at it is not live" {
    start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE"
    strace -qq -I 1 -o calls -P "/proc/$HOST/stat" -e trace=openat -e inject=openat:delay_enter=600s \
        "$FOREREAD" stats --json --state "$STATE" >stats.json 3>&- &
    local tracer=$!
    eventually grep -q "/proc/$HOST/stat" calls
    end_hosts
    kill -KILL $tracer # which lets the call go on
    eventually grep -q '}$' stats.json
    jq --exit-status '[.processes[].live] == [false]' stats.json
}

@test "1,000 live processes have slots, those of the killed are reused, and totals stay" {
    scan FOREREAD_STATE="$STATE"
    local hinted
    hinted=$(figure '.totals.hinted_bytes | select(. > 0)')
    # The children are killed in no order. Their parent waits for them: one that is still on its way
    # out is no longer live, but keeps its slot.
    HOST_CODE='pipe my $out, my $in; pipe my $up, my $tell;
        for (2 .. 1000) { next if fork // die; close $in; close $tell; sysread $out, $_, 1; kill 9, $$ }
        $SIG{USR1} = sub { close $in; 1 while wait > 0; kill 9, $$ };
        close $tell; sysread $up, $_, 1'
    start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE"
    expect live "$(figure '[.processes[] | select(.live)] | length')" -eq 1000
    kill -USR1 "$HOST"
    wait "$HOST" || expect "its status" $? -eq 137
    figure 'all(.processes[]; .live | not)'
    HOST_CODE=${HOST_CODE/1000/300} start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE"
    expect "without a slot" "$(figure .totals.processes_without_slot)" -eq 0
    expect live "$(figure '[.processes[] | select(.live)] | length')" -eq 300
    figure ".totals.hinted_bytes >= $hinted"
}

@test "the slot of a process that nobody has reaped is reused" {
    HOST_CODE='my $child = fork // die; kill 9, $$ unless $child; print STDERR $child' start_host
    local zombie
    zombie=$(<host.err)
    eventually grep -q ') Z ' "/proc/$zombie/stat"
    occupy_slots "$zombie" "$(awk '{ printf "%.0f", $1 * 1e9 }' /proc/uptime)"
    attach
    figure '.totals.processes_without_slot == 0'
}

# occupy_slots PID CLAIMED_NS
occupy_slots() {
    attach
    perl -e 'my ($path, $pid, $claimed) = @ARGV; open my $file, "+<", $path or die;
        seek $file, 16384, 0; print $file pack("Q", $pid) x 1024,
            pack("Q2", $claimed, (stat "/proc/self/ns/pid")[1]) x 1024' "$STATE" "$@"
}

@test "a slot is not kept by a later process with its dead owner's pid" {
    start_host
    occupy_slots "$HOST" 1
    figure 'all(.processes[]; .live | not)'
    attach
    figure '.totals.processes_without_slot == 0'
}

@test "with every slot taken, a process still prefetches and counts in the totals" {
    start_host
    occupy_slots "$HOST" "$(awk '{ printf "%.0f", $1 * 1e9 }' /proc/uptime)"
    scan FOREREAD_STATE="$STATE"
    expect hints "$(count_hints "$DATA")" -gt 0
    figure '.totals.processes_without_slot == 1 and .totals.hints > 0'
    TRACE_CALLS=kill,openat traced FOREREAD_STATE="$STATE" true
    expect "owners asked after" "$(grep -cE "kill\($HOST,|/proc/$HOST/" "$TRACE")" -le 41
}

@test "a few slots of dead processes are found among those of the living" {
    start_host
    occupy_slots "$HOST" "$(awk '{ printf "%.0f", $1 * 1e9 }' /proc/uptime)"
    poke "$STATE" $((16384 + 700 * 8)) Q $((1 << 31 | HOST))
    # shellcheck disable=SC2046
    poke "$STATE" $((16384 + 300 * 8)) 'Q*' $(yes $(((1 << 22) - 1)) | head -n 40)
    for _ in 1 2; do
        start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE"
    done
    figure '.totals.processes_without_slot == 0'
}

@test "a read makes no system call for the state file's sake, and its mapping is fenced" {
    TRACE_CALLS=newfstatat,rt_sigprocmask scan FOREREAD_STATE="$STATE"
    figure '.totals.hints > 0'
    expect "calls" "$(grep -cE 'newfstatat\(-1|rt_sigprocmask' "$TRACE")" -le 20
    run -0 shimmed FOREREAD_STATE="$STATE" grep -F -C 1 "$STATE" /proc/self/maps
    [[ ${lines[0]} == *' ---p '* && ${lines[2]} == *' ---p '* ]]
}

@test "a process that execs holds one slot" {
    start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE" env env
    expect live "$(figure '[.processes[] | select(.live) | "\(.pid) \(.name)"] | join(",")')" = \
        "$HOST perl"
}
