#!/usr/bin/env bats
# Debian's cluster on ZFS, which has a cache of its own and counts a hit in it as input.

load guest

setup() {
    attach_disk
    # In front of its main cache, ZFS has a second one that cannot be emptied.
    modprobe zfs dbuf_cache_max_bytes=65536
    # With larger records, the table would have fewer of them than the scan has rows.
    zpool create -f -m "$DISK_MOUNT" -O recordsize=8k -O atime=off tank "$DISK"
}

teardown() {
    end_test
    zpool destroy tank
}

drop_cache() {
    zpool sync
    zinject -a
}

@test "ZFS" {
    debian_recipe_gains "ZFS $(</sys/module/zfs/version)"
}

@test "a scan that ZFS has cached gets no hints" {
    place_cluster
    start_cluster
    time_without_library
    follow 'Debian and Ubuntu'
    scan_again
    local hints reads
    hints=$(figure .totals.hints) reads=$(figure .totals.reads)
    expect answer "$(sql "$INDEX_SCAN")" = "$PLAIN_ANSWER"
    figure ".totals | .reads >= $reads + 300 and .hints == $hints and .hints > 0"
}

@test "scouts stay out on ZFS, and doctor says so" {
    place_cluster
    start_cluster
    time_without_library "$NESTED_LOOP"
    add_settings FOREREAD_SCOUT=on
    follow 'Debian and Ubuntu'
    scan_again
    expect scouts "$(figure .totals.scouts)" -eq 0
    doctor_confirms
    says "$output" 'On ZFS there are no scouts'
}
