#!/usr/bin/env bats
# foreread stats and top. The counters are held against strace and the page cache.
# shellcheck disable=SC2016 # perl and inner shells expand these

load helpers/common
load helpers/operator

teardown() {
    end_hosts
    [[ ! -S $HERE/tmux ]] || terminal kill-server || true
}

# near WHAT ACTUAL WANTED: within 10%.
near() {
    expect "$1" $(($2 * 10)) -ge $(($3 * 9)) &&
        expect "$1" $(($2 * 10)) -le $(($3 * 11))
}

# start_scanning_host FILE: it reads a cold stride, and then idles.
start_scanning_host() {
    evict "$1"
    HOST_CODE='open my $file, "<", $ENV{FILE} or die;
        sysseek $file, $_ * 57344, 0 and sysread $file, my $block, 8192 for 1 .. 400; close $file' \
        start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE" FILE="$1"
}

awkward_file() {
    AWKWARD=$SCRATCH/$BATS_TEST_NUMBER$'"q\\b\n\e[2J\xc3\xa9\xff'
    cp "$DATA" "$AWKWARD"
    start_scanning_host "$AWKWARD"
    rm "$AWKWARD"
}

terminal() {
    tmux -u -f /dev/null -S "$HERE/tmux" "$@" 3>&-
}

screen_has() {
    terminal capture-pane -p >screen
    grep -qE -- "$1" screen
}

@test "reads and hints agree with strace, and the pattern is named" {
    scan FOREREAD_STATE="$STATE"
    local file=".processes[0].files[] | select(.name == \"$DATA\")"
    expect reads "$(figure "$file | .reads")" -eq "$(wc -l <"$PLAN")"
    near hints "$(figure .totals.hints)" "$(count_hints)"
    near "hinted bytes" "$(figure "$file | .hinted_bytes")" "$(hinted_bytes "$DATA")"
    near "used bytes" "$(figure "$file | .used_bytes")" $(($(wc -l <"$PLAN") * BLOCK))
    figure "$file | .pattern == \"periodic\" and .waited_reads > 0 and .hint_seconds > 0"
    figure '.devices[0].estimated_latency_seconds > 0'
}

@test "used plus wasted bytes agree with what is cached, when fetching exactly or through gaps" {
    local choice
    for choice in 'grep { $_ % 7 == 3 }' 'grep { rand() < 1 / 3 }'; do
        perl -e "srand 1; print \$_ * $BLOCK, qq( $BLOCK\\n) for $choice 0 .. $BLOCKS - 1" >plan
        rm -f "$STATE"
        evict "$DATA"
        traced FOREREAD_STATE="$STATE" "$READER" "$DATA" plan
        near "bytes for $choice" "$(figure '.totals | .used_bytes + .wasted_bytes')" \
            "$(resident_bytes "$DATA")"
        near "used for $choice" "$(figure .totals.used_bytes)" $(($(wc -l <plan) * BLOCK))
        near "hints for $choice" "$(figure .totals.hints)" "$(count_hints)"
    done
}

@test "stats says why it holds back" {
    perl -e "srand 1; print int(rand $BLOCKS) * $BLOCK, qq( $BLOCK\\n) for 1 .. 40" >plan
    evict "$DATA"
    shimmed FOREREAD_STATE="$STATE" "$READER" "$DATA" plan
    figure '.totals | .waited_reads_by_reason | .no_pattern + .unproven + .too_thin >= 20'
    figure '.totals | (.waited_reads_by_reason | add) == .waited_reads'
    "$FOREREAD" stats --state "$STATE" | grep 'no_pattern .* they followed no pattern'
}

@test "the histogram has each wait once, in its bucket, with prefetching on or off" {
    scan FOREREAD_STATE="$STATE" FOREREAD_MODE=off
    # By the virtual clock, a read that nobody has asked for takes a little over 3 ms.
    figure ".totals.wait_histogram.buckets[] | select(.up_to_seconds == 0.0035).waited_reads
        >= $(wc -l <"$PLAN")"
    scan FOREREAD_STATE="$STATE"
    figure '.totals | [.waited_reads, .wait_seconds] == (.wait_histogram | [.waited_reads, .wait_seconds])'
    histogram_is_valid
}

@test "the child of a fork does not report the waits that its parent had gathered" {
    evict "$DATA"
    # This takes the real clock: by the virtual one, each wait is long enough to be reported at once.
    PRELOAD=$BUILD/libforeread.so shimmed FOREREAD_STATE="$STATE" FOREREAD_MODE=off perl -e '
        open my $file, "<", $ENV{DATA} or die;
        for my $turn (1 .. 60) {
            sysseek $file, $turn * 57344, 0; sysread $file, my $block, 8192;
            if (fork // die) { wait; next }
            sysseek $file, $turn * 57344, 0; sysread $file, $block, 8192; exit }'
    figure '.totals | 0 < .wait_histogram.waited_reads and .wait_histogram.waited_reads <= .waited_reads'
}

@test "reads that go round 10,000 small files are all counted" {
    local files=10000 turns=2 reads
    local round='my @files = map { open my $file, "<:unix", "small/$_" or die; $file } 1 .. $ARGV[0];
        for my $turn (1 .. $ARGV[1]) { for (@files) {
            sysseek $_, 4096 * ($turn - 1), 0; $sum += sysread $_, my $block, 4096 } } print $sum // 0'
    mkdir small
    perl -e 'for (1 .. shift) { open my $file, ">", "small/$_" or die; print $file "x" x 8192 }' $files
    ulimit -n $((files + 100))
    shimmed FOREREAD_STATE="$STATE" perl -e "$round" $files 0
    reads=$(figure .totals.reads)
    rm "$STATE"
    run -0 shimmed FOREREAD_STATE="$STATE" \
        perl -e "$round" $files $turns
    expect "bytes read" "$output" -eq $((files * turns * 4096))
    expect reads $(($(figure .totals.reads) - reads)) -eq $((files * turns))
}

@test "with a state file, a loop of one dd for each block is prefetched as one stream" {
    local loop='for n in $(seq 9 3 600); do dd if="$0" bs=8k skip=$n count=1 status=none; done'
    sh -c "$loop" "$DATA" >wanted
    evict "$DATA"
    PRELOAD='' traced "$FOREREAD" run --state "$STATE" -- sh -c "$loop" "$DATA" >got
    cmp got wanted
    expect "hinted bytes" "$(hinted_bytes "$DATA")" -ge $((150 * BLOCK))
    expect "reads that waited" "$(figure .totals.waited_reads)" -le 60
}

@test "stats fits one screen, however many files and processes there are" {
    local file
    for file in {1..30}; do
        head -c 1M "$DATA" >"$file"
    done
    evict .
    for file in {1..30}; do
        HOST_CODE="open my \$file, '<', $file or die; 1 while sysread \$file, my \$block, 8192; close \$file" \
            start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE"
    done
    scan FOREREAD_STATE="$STATE" FOREREAD_MODE=observe
    "$FOREREAD" off --state "$STATE"
    "$FOREREAD" stats --state "$STATE" >screen
    expect lines "$(wc -l <screen)" -le 23
    grep "^$DATA " screen
    run -1 grep ended screen
    "$FOREREAD" stats --all --state "$STATE" >all
    expect files "$(grep -c "^$HERE/[0-9]" all)" -eq 30
    grep -F '(ended)' all
}

@test "an awkward file name stays text in JSON and in the table" {
    awkward_file
    figure '.processes[0].files[0].name | endswith("\"q\\b\n\u001b[2J\u00e9\\xff")'
    says "$(LC_ALL=C.UTF-8 "$FOREREAD" stats --pid "$HOST")" $'"q\\b\\x0a\\x1b[2J\xc3\xa9\\xff '
    says "$("$FOREREAD" stats --pid "$HOST")" '[2J\xc3\xa9\xff '
}

@test "promtool accepts the metrics, with an awkward file name" {
    require promtool
    awkward_file
    "$FOREREAD" stats --prometheus --state state >metrics
    promtool check metrics <./metrics
    grep -Fx "foreread_hints_total{state=\"$STATE\"} $(figure .totals.hints)" metrics
    grep -F $'\\"q\\\\b\\n\\\\x1b[2J\xc3\xa9\\\\xff"} 400' metrics
    expect "repeated series" "$(grep -v '^#' metrics | sed 's/ [^ ]*$//' | sort | uniq -d)" = ''
}

@test "top fits 80 columns, updates, follows a resize and quits" {
    require tmux
    awkward_file
    terminal new-session -d -x 80 -y 24 \
        "LC_ALL=C.UTF-8 '$FOREREAD' top --interval 0.1 --state '$STATE'; echo status \$?; sleep 20"
    eventually screen_has '^PROCESS, FILE +READS .* HELD BACK$'
    eventually screen_has "^$HOST perl .* periodic"
    screen_has '^  \.\..*xff +400 .* periodic'

    start_scanning_host "$DATA"
    eventually screen_has '2 live of 2'
    "$FOREREAD" off --state "$STATE"
    eventually screen_has '^Mode +off'

    terminal resize-window -x 180 -y 30
    eventually screen_has "^  $DATA +400 "
    terminal resize-window -x 20 -y 4
    eventually screen_has '^q quit'
    terminal resize-window -x 80 -y 13
    eventually screen_has 'HELD BACK$'
    terminal send-keys f Down
    eventually screen_has '^PROCESS  '
    terminal send-keys q
    eventually screen_has '^status 0'
}

@test "top without a terminal points to stats" {
    shimmed FOREREAD_STATE="$STATE" true
    run -1 "$FOREREAD" top --state "$STATE"
    says "$output" 'use foreread stats'
}
