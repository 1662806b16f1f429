#!/usr/bin/env bats
# The operator's questions: would it help, did it help, and why not. Times are virtual; tests/bench
# holds them against the clock.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # perl expands these; own paths; bats sets stderr

load helpers/common
load helpers/operator

# follow [NAME=VALUE...]: reads ./plan under the shim, with the right answer.
follow() {
    shimmed FOREREAD_STATE="$STATE" "$@" "$READER" "$DATA" plan >digest || return
    "$READER" "$DATA" plan | cmp - digest
}

plan_at_random() {
    perl -e 'srand 1; printf "%d 8192\n", 8192 * int rand $ARGV[1] for 1 .. $ARGV[0]' "$@" >plan
}

# in_latencies KEY: a time among the totals, as a whole number of the disk's latencies.
in_latencies() {
    figure ".totals.$1 / .devices[0].estimated_latency_seconds | round"
}

@test "observe mode bounds what is then saved, and the file's row has it all" {
    local reads
    reads=$(wc -l <"$PLAN")
    scan FOREREAD_STATE="$STATE" FOREREAD_MODE=observe
    figure '.totals | .estimated_savable_seconds > .wait_seconds * 0.8 and .estimated_saved_seconds == 0
        and .waited_reads_by_reason.mode > 400'
    "$FOREREAD" stats --state "$STATE" | grep -E '^FILE .* SAVABLE '
    run -0 "$FOREREAD" doctor --state "$STATE"
    says "$output" '1. Measure it with `foreread trial'
    rm "$STATE"
    cp "$PLAN" plan
    evict "$DATA"
    follow
    expect "latencies saved" "$(in_latencies estimated_saved_seconds)" -le "$reads"
    expect "with those waited" $(($(in_latencies estimated_saved_seconds) + $(in_latencies wait_seconds) +
        $(in_latencies hint_seconds))) -ge $((reads * 9 / 10))
    figure '.files[0].name == env.DATA and (.files[0].estimated_saved_seconds - .totals.estimated_saved_seconds
        | fabs) <= .totals.watch_seconds'
    figure '(.files[0] | keys) == (.processes[0].files[0] | keys)'
    "$FOREREAD" stats --state "$STATE" | grep '^Saved  *at least .* net of hinting and watching'
}

@test "no figure is given for the reading that it adds, since the kernel might have read the gaps too" {
    perl -e 'srand 1; rand() < 0.5 and printf "%d 8192\n", 8192 * $_ for 0 .. $ARGV[0] - 1' "$BLOCKS" >plan
    local mode
    for mode in observe on; do
        evict "$DATA"
        follow FOREREAD_MODE=$mode
    done
    figure '.totals | .wasted_bytes > .used_bytes / 2'
    for form in --all --json --prometheus; do
        run -0 "$FOREREAD" stats $form --state "$STATE"
        run -1 grep -iE 'extra|_net_' <<<"$output"
    done
}

@test "hints for pages that are cached save nothing" {
    seq -f "%.0f $BLOCK" 0 $((7 * BLOCK)) $(((BLOCKS - 1) * BLOCK)) >plan
    evict "$DATA"
    tail -n +21 plan >cached
    "$READER" "$DATA" cached
    # Hints that fetch nothing soon end, and a window of them stays unused. The gaps are not cached.
    follow FOREREAD_WINDOW=128K FOREREAD_OVERREAD=1
    figure ".totals.used_bytes > 40 * $BLOCK"
    expect "latencies saved" "$(in_latencies estimated_saved_seconds)" -le 22
}

@test "warming is credited for the cached reads that follow it, but once for each page" {
    plan_at_random 20000 "$BLOCKS"
    evict "$DATA"
    follow
    figure '.files[0] | .pattern == "warm" and .used_bytes > .hinted_bytes * 0.9 and .wasted_bytes >= 0'
    expect "latencies saved" "$(in_latencies estimated_saved_seconds)" -ge $((BLOCKS / 3))
    expect "latencies saved" "$(in_latencies estimated_saved_seconds)" -le "$BLOCKS"
}

@test "a file that was nearly all fetched is not held back, and WARMING lists it once" {
    plan_at_random 20000 "$BLOCKS"
    local mode
    for mode in observe on; do
        evict "$DATA"
        follow FOREREAD_MODE=$mode
    done
    figure '.totals.waited_reads_by_reason.no_pattern > 100 and .files[0].held_back == "none"'
    figure '[.warming[] | [.name, .observed, .held_back]] == [[env.DATA, false, "none"]]'
    expect rows "$("$FOREREAD" stats --state "$STATE" | grep -c "^$DATA .* -\$")" -eq 2
}

@test "the time spent watching is counted, in each format" {
    scan FOREREAD_STATE="$STATE"
    figure '.totals | .watch_seconds > 0 and .watch_seconds < .estimated_saved_seconds / 100'
    "$FOREREAD" stats --state "$STATE" | grep '^Hints .* watching)'
    "$FOREREAD" stats --prometheus --state "$STATE" | grep '^foreread_watch_seconds_total{.* 0\.0*[1-9]'
}

@test "a loss is called one, in each format" {
    require promtool
    scan FOREREAD_STATE="$STATE"
    poke "$STATE" $((128 + 10 * 8)) q -1500000000
    figure '.totals.estimated_saved_seconds == -1.5 and .damaged == false'
    rows_add_up
    "$FOREREAD" stats --state "$STATE" | grep '^Lost  *about 1.5s'
    "$FOREREAD" stats --prometheus --state "$STATE" >metrics
    promtool check metrics <./metrics
    grep '^foreread_estimated_saved_seconds{.* -1.500000000$' metrics
    says "$("$FOREREAD" doctor --state "$STATE")" '1. Run `foreread off`'
}

@test "among 1,500 files, those that matter keep their rows, and no counter falls" {
    local many=$SCRATCH/many.$BATS_TEST_NUMBER
    mkdir "$many"
    perl -e 'for (1 .. 1500) { open my $file, ">", "$ARGV[0]/$_" or die; print $file "x" x 65536 }' "$many"
    # read_files FIRST LAST
    read_files() {
        shimmed FOREREAD_STATE="$STATE" perl -e 'for (shift() .. shift()) {
            open my $file, "<", "$ARGV[0]/$_" or die;
            for my $page (9, 5, 13, 1) { sysseek $file, 4096 * $page, 0; sysread $file, my $data, 4096 or die }
        }' "$1" "$2" "$many"
    }
    counters() {
        "$FOREREAD" stats --prometheus --state "$STATE" | grep '^[a-z_]*_total{' | sort
    }
    scan FOREREAD_STATE="$STATE"
    sync --file-system "$many"
    evict "$many"
    read_files 1 1100
    counters >before
    read_files 1101 1500
    cp "$DATA" "$SCRATCH/late"
    DATA=$SCRATCH/late scan FOREREAD_STATE="$STATE"
    counters >after

    figure "(.files | length) == 1001 and ([.files[:2][].name] | sort) == [env.DATA, \"$SCRATCH/late\"]"
    figure '.files[-1] | .name == "other" and .waited_reads > 400'
    rows_add_up
    join before after | awk '$3 < $2 { print; fell = 1 } END { exit fell || NR < 1000 }'
    awk '/^foreread_reads_total/ { all = $2 } /^foreread_file_reads_total/ { sum += $2 }
        END { exit sum != all }' after
}

@test "a new file with an old one's inode gets a row of its own" {
    scan FOREREAD_STATE="$STATE"
    ln "$DATA" "$SCRATCH/renamed"
    DATA=$SCRATCH/renamed scan FOREREAD_STATE="$STATE"
    figure "[.files[] | select(.reads == $(wc -l <"$PLAN"))] | length == 2"
}

@test "a report on many small files counts their waits, for grep, tar and cp" {
    local mode
    mkdir "$SCRATCH/small"
    perl -e 'for (1 .. 200) { open my $file, ">", "$ARGV[0]/$_" or die; print $file "x\n" x 2000 }' "$SCRATCH/small"
    # reports MODE REASON COMMAND...
    reports() {
        rm -f "$STATE"
        evict "$SCRATCH/small"
        "$FOREREAD" run --report --state "$STATE" --mode "$1" -- "${@:3}" >got 2>report
        "${@:3}" | cmp - got
        expect "waits of $3" "$(figure ".totals.waited_reads_by_reason.$2")" -ge 190
        expect "waits of $3" "$(figure .totals.waited_reads)" -le 210
        grep -E "^(Waits)? +$2 " report
    }
    for mode in on observe; do
        reports $mode small_file grep -rc x "$SCRATCH/small"
    done
    reports on small_file tar -C "$SCRATCH" -c small
    reports on copy cp -rT "$SCRATCH/small" "$SCRATCH/copy"
    diff -r "$SCRATCH/small" "$SCRATCH/copy"
}

@test "a program that reads through mmap is told so" {
    local mapping='require "syscall.ph"; open my $file, "<", shift or die;
        my $start = syscall &SYS_mmap, 0, -s $file, 1, 1, fileno $file, 0;
        print unpack "P16", pack "Q", $start + 262144 * ($_ * 37 % 96) for 1 .. 96'
    evict "$DATA"
    run -0 --separate-stderr "$FOREREAD" run --report -- perl -e "$mapping" "$DATA"
    expect output "$output" = "$(perl -e "$mapping" "$DATA")"
    says "$stderr" 'read through mmap'
    evict "$DATA"
    run -0 "$FOREREAD" run --report -- "$READER" "$DATA" "$PLAN"
    [[ $output != *Unseen* ]]
}

@test "reads in no order are not blamed on FOREREAD_OVERREAD, nor on the cache" {
    plan_at_random 150 "$BLOCKS"
    evict "$DATA"
    follow
    figure '.totals | .waited_reads_by_reason.no_pattern >= .waited_reads * 0.9'
    figure '[.files[0], .processes[0].files[0]] | all(.held_back != "cached")'
    figure '.files[0].held_back == "no_pattern"'
    says "$("$FOREREAD" doctor --state "$STATE")" 'Nothing needs doing'
}

@test "where FOREREAD_OVERREAD is blamed, raising it helps" {
    perl -e "srand 1; print \$_ * $BLOCK, qq( $BLOCK\\n) for grep { rand() < 0.1 } 0 .. $BLOCKS - 1" >plan
    evict "$DATA"
    follow FOREREAD_OVERREAD=2
    figure '.files[0].held_back == "too_thin" and .totals.waited_reads > 200'
    says "$("$FOREREAD" doctor --state "$STATE")" '1. Raise FOREREAD_OVERREAD'
    rm "$STATE"
    evict "$DATA"
    follow FOREREAD_OVERREAD=32
    figure ".totals.used_bytes > 250 * $BLOCK"
}

@test "switching from observe to on in the middle of a scan blames nothing on memory" {
    local scan='open my $file, "<", shift or die; for (1 .. 400) {
        system @ARGV if $_ == 100; sysseek $file, $_ * 57344, 0; $sum += sysread $file, my $block, 8192 }
        print $sum'
    evict "$DATA"
    run -0 shimmed FOREREAD_STATE="$STATE" FOREREAD_MODE=observe perl -e "$scan" "$DATA" \
        env -u LD_PRELOAD "$FOREREAD" on
    expect "bytes read" "${lines[-1]}" -eq $((400 * BLOCK))
    figure ".totals | .waited_reads_by_reason.memory == 0 and .estimated_evicted_bytes == 0
        and .used_bytes > 290 * $BLOCK and .used_bytes <= .hinted_bytes"
    figure '.files[0].held_back == "none"'
}

@test "the waits of a file that is left out are counted, and doctor names it" {
    head -n 100 "$PLAN" >plan
    evict "$DATA"
    follow FOREREAD_INCLUDE=/elsewhere
    figure '.totals.hints == 0 and (.files[0] | .name == env.DATA and .held_back == "excluded"
        and .waited_reads >= 100)'
    run -0 "$FOREREAD" doctor --state "$STATE"
    says "$output" '1. Add the files to FOREREAD_INCLUDE'
    says "$output" "most of all in $DATA"
}
