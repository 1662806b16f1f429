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
    modprobe --remove zfs
}

# ZFS does not use the kernel's cache of files.
drop_cache() {
    zpool sync
    zinject -a
}

@test "ZFS, which fetches three hinted blocks at a time until it is allowed more" {
    local limit=/sys/module/zfs/parameters/zfs_vdev_async_read_max_active
    expect "the default limit" "$(<$limit)" -eq 3
    debian_recipe_gains "ZFS $(cut -d - -f 1 /sys/module/zfs/version)"
    doctor_confirms
    # shellcheck disable=SC2154 # bats sets it
    says "$output" "${limit##*/} to 32"
    echo 32 >$limit
    LEAST_GAIN=5 expect_gain 'ZFS with 32 reads at a time'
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
