#!/usr/bin/env bats
# Patterns of reads in plain files, made by perl and dd. The evidence is strace and page residency.
# shellcheck disable=SC2016 # perl expands these

load helpers/common
load helpers/slow_disk

BLOCK=8192
BLOCKS=24576

# On a busy machine, reading through gaps of up to 16 times a read can rightly be the faster.
EXACT=FOREREAD_OVERREAD=4

setup_file() {
    require perl strace fincore
    make_scratch
    mount_slow_disk 640
    export DATA=$SLOW/data OTHER=$SLOW/other NEAR=$SCRATCH/data PLAN=$SCRATCH/plan
    export READER=$ROOT/tests/helpers/reader.pl
    make_data "$NEAR" $((BLOCKS * BLOCK >> 20))
    cp "$NEAR" "$DATA"
    cp "$NEAR" "$OTHER"
}

teardown_file() {
    unmount_slow_disk
    remove_scratch
}

teardown() {
    [[ -z ${IN_MEMORY:-} ]] || rm -f "$IN_MEMORY"
}

# blocks PERL: a plan that reads the blocks in this perl list.
blocks() {
    perl -e "srand 1; print \$_ * $BLOCK, qq( $BLOCK\\n) for $1"
}

# stride STEP COUNT [FIRST], in blocks.
stride() {
    blocks "map { ${3:-10} + \$_ * $1 } 0 .. $2 - 1"
}

# read_cold FILE [NAME=VALUE...]: follows $PLAN.
read_cold() {
    evict "$1"
    same_when_traced "${@:2}" "$READER" "$1" "$PLAN"
}

# bytes_ahead FILE: how much was hinted beyond the last read of $PLAN.
bytes_ahead() {
    local offset length
    read -r offset length < <(tail -n 1 "$PLAN")
    hints "$1" | pages_of | awk -v end=$(((offset + length) / 4096)) '
        $1 >= end { pages++ } END { print pages * 4096 }'
}

@test "a stride is fetched exactly" {
    stride 20 1000 >"$PLAN"
    read_cold "$DATA"
    expect_prefetched "$DATA" "$PLAN" 85 125
}

# bats test_tags=alone
@test "a stride is fetched on the machine's own disk too" {
    stride 20 1000 >"$PLAN"
    read_cold "$NEAR"
    expect_prefetched "$NEAR" "$PLAN" 85 125
}

@test "the blocks that a reader would need next are in memory when it stops" {
    require_slow_disk
    stride 50 200 >"$PLAN"
    evict "$DATA"
    shimmed "$READER" "$DATA" "$PLAN"
    sleep 0.3
    before=$(resident_bytes "$DATA")
    expect "bytes cached" "$before" -lt $((400 * BLOCK))
    stride 50 204 >"$PLAN"
    "$READER" "$DATA" "$PLAN"
    expect "bytes cached after four more reads" "$(resident_bytes "$DATA")" -eq "$before"
    stride 50 20 35 >"$PLAN"
    "$READER" "$DATA" "$PLAN"
    expect "bytes cached after reads in the gaps" "$(resident_bytes "$DATA")" -gt "$before"
}

@test "every third block is fetched" {
    stride 3 4000 >"$PLAN"
    read_cold "$DATA"
    expect_prefetched "$DATA" "$PLAN" 75 400
}

@test "a stride downward is fetched exactly" {
    stride -20 1000 24000 >"$PLAN"
    read_cold "$DATA"
    expect_prefetched "$DATA" "$PLAN" 85 125
}

@test "a stride with holes is fetched" {
    blocks 'grep { rand() < 0.8 } map { $_ * 24 } 1 .. 1000' >"$PLAN"
    read_cold "$DATA"
    expect_prefetched "$DATA" "$PLAN" 80 160
}

@test "bands that recur give or take a block are fetched" {
    blocks 'map { int($_ * 104.3) .. int($_ * 104.3 + 4.17) } 1 .. 230' >"$PLAN"
    read_cold "$DATA"
    expect_prefetched "$DATA" "$PLAN" 75 200
}

@test "three streams on one fd are each fetched" {
    paste -d '\n' <(stride 20 400) <(stride -17 400 16000) <(stride 19 400 16500) >"$PLAN"
    read_cold "$DATA"
    expect_prefetched "$DATA" "$PLAN" 80 140
}

@test "any size and alignment of read is followed" {
    for size_and_step in "1 131073" "100 100003" "5000 150001" "70001 400009"; do
        read -r size step <<<"$size_and_step"
        seq -f "%.0f $size" 12345 "$step" $((450 * step)) >"$PLAN"
        read_cold "$DATA" "$EXACT"
        expect_prefetched "$DATA" "$PLAN" 80 200
    done
}

@test "relative seeks are followed" {
    perl -e "print qq(next $BLOCK\\nskip ${BLOCK}0\\n) x 1000" >"$PLAN"
    read_cold "$DATA" "$EXACT"
    stride 11 1000 0 >"$PLAN"
    expect_prefetched "$DATA" "$PLAN" 80 130
}

@test "probes of the file's size do not derail a stride" {
    stride 20 1000 | sed 'a probe' >"$PLAN"
    read_cold "$DATA"
    expect_prefetched "$DATA" "$PLAN" 85 125
}

@test "a short read and reads past the end do not derail a stride, and hints stop near the end" {
    seq -f "%.0f $BLOCK" $((BLOCKS * BLOCK - 500 * 163840 - 100)) 163840 $((3 * BLOCKS * BLOCK)) \
        >"$PLAN"
    read_cold "$DATA"
    head -n 501 "$PLAN" >"$PLAN.within"
    expect_prefetched "$DATA" "$PLAN.within" 80 130
}

@test "a stride down to the start of the file stops there" {
    stride -20 500 $((20 * 499)) >"$PLAN"
    read_cold "$DATA"
    expect_prefetched "$DATA" "$PLAN" 80 105
    run ! grep -e ' = -1' -e ', 0, POSIX_FADV' "$TRACE"
}

@test "a recycled fd starts afresh" {
    { stride 20 600 && echo "open $OTHER" && stride 31 600; } >"$PLAN"
    evict "$OTHER"
    read_cold "$DATA"
    stride 20 600 >"$PLAN"
    expect_prefetched "$DATA" "$PLAN" 80 130
    stride 31 600 >"$PLAN"
    expect_prefetched "$OTHER" "$PLAN" 80 130
}

@test "random reads are left alone" {
    blocks "map { int rand $BLOCKS } 1 .. 200" >"$PLAN"
    read_cold "$DATA"
    expect_prefetched "$DATA" "$PLAN" 0 10
}

@test "a thin ascending scan is left alone" {
    blocks 'grep { rand() < 0.005 } 1 .. 24000' >"$PLAN"
    read_cold "$DATA"
    expect_prefetched "$DATA" "$PLAN" 0 25
}

@test "short runs waste little" {
    blocks 'map { $a = int rand 24000; map { $a + 20 * $_ } 0 .. 5 } 1 .. 40' >"$PLAN"
    read_cold "$DATA"
    expect_prefetched "$DATA" "$PLAN" 0 75
}

@test "a slow disk: a random third is read through" {
    require_slow_disk
    blocks 'grep { rand() < 1 / 3 } 1 .. 15000' >"$PLAN"
    read_cold "$DATA"
    expect_prefetched "$DATA" "$PLAN" 60 450
}

@test "a slow disk: a backward scan is fetched" {
    require_slow_disk
    stride -1 8000 9000 >"$PLAN"
    read_cold "$DATA"
    expect_prefetched "$DATA" "$PLAN" 80 125
}

@test "a slow disk: dd is fetched for, and copies the same bytes" {
    require_slow_disk
    evict "$DATA"
    same_when_traced dd if="$DATA" bs=8k skip=100 count=12000 status=none
    stride 1 12000 100 >"$PLAN"
    expect_prefetched "$DATA" "$PLAN" 60 125
}

@test "cached data costs no system calls" {
    blocks 'map { $_ % 1000 * 20 } 1 .. 20000' >"$PLAN"
    "$READER" "$NEAR" "$PLAN"
    export TRACE_CALLS='!read,lseek,brk'
    traced FOREREAD_MODE=off "$READER" "$NEAR" "$PLAN"
    calls_when_off=$(wc -l <"$TRACE")
    while_cached "$NEAR" same_when_traced "$READER" "$NEAR" "$PLAN"
    expect hints "$(count_hints)" -eq 0
    # A read that is pre-empted looks slow, and is checked.
    expect "calls in 20,000 reads" $(($(wc -l <"$TRACE") - calls_when_off)) -le 400
}

@test "it wakes when the data turns cold" {
    evict "$DATA"
    stride 12 1200 >"$PLAN"
    shimmed "$READER" "$DATA" "$PLAN"
    stride 12 2000 >"$PLAN"
    same_when_traced "$EXACT" "$READER" "$DATA" "$PLAN"
    tail -n 800 "$PLAN" >"$PLAN.cold"
    expect_prefetched "$DATA" "$PLAN.cold" 80 130
}

@test "a pipe passes through" {
    same_when_traced bash -c 'for n in {1..50}; do head -c 8192 "$NEAR"; sleep 0.002; done |
        dd bs=8k status=none'
    expect "bytes copied" "$(wc -c <"$SCRATCH/plain.out")" -eq $((50 * BLOCK))
    run ! grep pipe: "$TRACE"
}

@test "tmpfs passes through" {
    [[ $(stat -f -c %T /dev/shm) == tmpfs ]] || lacking "tmpfs on /dev/shm"
    IN_MEMORY=$(mktemp /dev/shm/foreread-test.XXXXXX)
    head -c 32M "$NEAR" >"$IN_MEMORY"
    stride 8 500 >"$PLAN"
    # Tracing the reads makes each look slow.
    TRACE_CALLS=/fadvise,read same_when_traced "$READER" "$IN_MEMORY" "$PLAN"
    expect hints "$(count_hints "$IN_MEMORY")" -eq 0
}

@test "direct I/O passes through" {
    { echo direct && stride 20 60; } >"$PLAN"
    read_cold "$DATA"
    expect hints "$(count_hints "$DATA")" -eq 0
    expect "bytes cached" "$(resident_bytes "$DATA")" -eq 0
}

@test "FOREREAD_MODE: off and observe fetch nothing" {
    stride 20 100 >"$PLAN"
    for mode in off observe; do
        read_cold "$DATA" FOREREAD_MODE=$mode
        expect "hints when $mode" "$(count_hints)" -eq 0
    done
    read_cold "$DATA" FOREREAD_MODE=on
    expect_prefetched "$DATA" "$PLAN" 70 250
}

@test "FOREREAD_DEPTH and FOREREAD_WINDOW bound how far ahead it goes" {
    require_slow_disk
    stride 30 500 >"$PLAN"
    read_cold "$DATA"
    expect "bytes ahead by default" "$(bytes_ahead "$DATA")" -gt $((4 * BLOCK))
    for setting in FOREREAD_DEPTH=4 FOREREAD_WINDOW=32K; do
        read_cold "$DATA" $setting
        expect_prefetched "$DATA" "$PLAN" 80 105
        expect "bytes ahead with $setting" "$(bytes_ahead "$DATA")" -le $((4 * BLOCK))
    done
}

@test "FOREREAD_OVERREAD bounds reading through gaps" {
    require_slow_disk
    blocks 'grep { rand() < 0.1 } 1 .. 3000' >"$PLAN"
    read_cold "$DATA"
    expect_prefetched "$DATA" "$PLAN" 50 2000
    read_cold "$DATA" FOREREAD_OVERREAD=3
    expect_prefetched "$DATA" "$PLAN" 0 300
    stride 3 2000 >"$PLAN"
    read_cold "$DATA" FOREREAD_OVERREAD=1
    expect_prefetched "$DATA" "$PLAN" 80 115
}

@test "FOREREAD_RATE bounds the bytes hinted in a second" {
    require_slow_disk
    local rate=$((256 << 10)) began=$EPOCHREALTIME allowed
    stride 20 400 >"$PLAN"
    evict "$DATA"
    traced FOREREAD_RATE=$rate "$READER" "$DATA" "$PLAN" >"$SCRATCH/digest"
    # The budget may be spent 20 ms ahead, and the last hint may overdraw it.
    allowed=$(perl -e "print int $rate * ($EPOCHREALTIME - $began + 0.02) + $BLOCK")
    expect "bytes hinted" "$(hinted_bytes "$DATA")" -le "$allowed"
    expect "bytes hinted" "$(hinted_bytes "$DATA")" -ge $((rate / 2))
    read_cold "$DATA"
    cmp "$SCRATCH/digest" "$SCRATCH/plain.out"
    expect_prefetched "$DATA" "$PLAN" 85 135
}

@test "FOREREAD_INCLUDE and FOREREAD_EXCLUDE choose the files" {
    stride 20 100 >"$PLAN"
    for settings in 'FOREREAD_INCLUDE=/elsewhere/*' 'FOREREAD_EXCLUDE=/elsewhere/*:*/data' \
        "FOREREAD_INCLUDE=$SCRATCH/* FOREREAD_EXCLUDE=*/dat?"; do
        read -ra words <<<"$settings"
        read_cold "$DATA" "${words[@]}"
        expect "hints with $settings" "$(count_hints "$DATA")" -eq 0
    done
    for setting in "FOREREAD_INCLUDE=/elsewhere/*:$SCRATCH/*" 'FOREREAD_EXCLUDE=/elsewhere/*'; do
        read_cold "$DATA" "$setting"
        expect_prefetched "$DATA" "$PLAN" 70 250
    done
}
