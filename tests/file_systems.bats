#!/usr/bin/env bats
# File systems that count input, cache or read ahead in their own way. ZFS and CephFS are injected.
# They run the release build by the real clock, so how much is hinted is left to the simulator.
# shellcheck disable=SC2030,SC2031 # one test has a state file of its own

# bats file_tags=full
load helpers/common
load helpers/operator
load helpers/slow_disk

setup_file() {
    use_real_clock
    make_operator_scratch
}

teardown() {
    local folder
    for folder in overlay fuse; do
        ! mountpoint -q "$HERE/$folder" || umount "$HERE/$folder"
    done
    unmount_slow_disk
}

# mount_disk FILE_SYSTEM: $SLOW/data is a copy of $DATA on a modelled disk.
mount_disk() {
    mount_slow_disk 320 ssd --fs "$1" && cp "$DATA" "$SLOW/data"
}

# mount_fuse [direct_io]: fuse/disk is a copy of $DATA, of which each read takes a millisecond.
mount_fuse() {
    require_fuse
    mkdir fuse
    "$BUILD/tests/bench/slowdisk" "$HERE/fuse" "$(stat -c %s "$DATA")" 1000 32 1000 0 "$@" 3>&-
    dd if="$DATA" of=fuse/disk bs=1M conv=notrunc,nocreat status=none
}

# stride FILE [LIBRARY]: reads every seventh block, with that library preloaded after the shim.
stride() {
    local replay=("$BUILD/tests/bench/replay" "$1" pread 1)
    seq 10 7 $((BLOCKS - 1)) >blocks
    LD_PRELOAD=$PRELOAD${2:+:$2} FOREREAD_STATE=$STATE FOREREAD_OVERREAD=1 "${replay[@]}" <blocks >shimmed
    "${replay[@]}" <blocks >plain
    expect checksum "$(cut -d ' ' -f 1 shimmed)" = "$(cut -d ' ' -f 1 plain)"
}

expect_fetched() {
    expect "bytes used" "$(figure .totals.used_bytes)" -gt 0
}

@test "ZFS: hits in its own cache are no waits, and say nothing of the disk" {
    # On ZFS a slow read has waited if the thread has slept, as it can over a state file on a disk.
    STATE=$TRACES/state
    while_cached "$DATA" stride "$DATA" "$BUILD/tests/hosts/neighbours/zfs.so"
    expect reads "$(figure .totals.reads)" -ge 384
    figure '.totals.waited_reads == 0 and .totals.hints == 0 and .devices == []'
}

@test "ZFS: a cold scan is fetched, and the latency learnt is the disk's" {
    mount_disk ext4
    evict "$SLOW/data"
    stride "$SLOW/data" "$BUILD/tests/hosts/neighbours/zfs.so"
    expect_fetched
    figure '.devices[0].estimated_latency_seconds >= 0.0002'
}

@test "CephFS, which would widen each hint to megabytes, gets none" {
    mount_disk ext4
    evict "$SLOW/data"
    TEST_FILE_SYSTEM=0x00c36400 stride "$SLOW/data" "$BUILD/tests/hosts/neighbours/zfs.so"
    figure '.totals.hints == 0 and .processes != []'
}

@test "FUSE: a scan is fetched" {
    mount_fuse
    stride fuse/disk
    expect_fetched
}

@test "FUSE with direct_io: hints stop, and doctor says why" {
    mount_fuse direct_io
    stride fuse/disk
    figure '.totals | .hints > 0 and .waited_reads_by_reason.no_gain > 0'
    run -0 "$FOREREAD" doctor fuse/disk
    says "$output" direct_io
}

@test "overlayfs over FUSE: a scan is fetched" {
    mount_fuse
    mkdir overlay empty
    mount -t overlay overlay -o "lowerdir=$HERE/fuse:$HERE/empty" overlay
    stride overlay/disk
    expect_fetched
}

@test "Btrfs: a scan is fetched, and doctor shows the file system's readahead, not the disk's" {
    require mkfs.btrfs
    mount_disk btrfs
    echo 2468 >"/sys/fs/btrfs/$(blkid -p -s UUID -o value "/dev/$LOOP")/bdi/read_ahead_kb"
    run -0 "$FOREREAD" doctor "$SLOW/data"
    says "$output" 'with 2468 KiB of readahead'
    evict "$SLOW/data"
    stride "$SLOW/data"
    expect_fetched
}

# Only on a file system of its own is a test sure to get the same inode again.
@test "a new file with the inode and the name of one that was warmed starts from nothing" {
    local inode round
    mount_slow_disk 320
    install -m 755 "$BUILD/tests/virtual/libforeread.so" virtual.so
    perl -e 'srand 1; printf "%d 8192\n", 8192 * int rand 2048 for 1 .. 350' >plan
    for round in 1 2; do
        make_data "$SLOW/data" 16
        expect inode "$(stat -c %i "$SLOW/data")" -eq "${inode:=$(stat -c %i "$SLOW/data")}"
        evict "$SLOW/data"
        PRELOAD=$HERE/virtual.so same_output FOREREAD_STATE="$STATE" "$READER" "$SLOW/data" plan
        expect "bytes hinted in round $round" "$(hinted_bytes "$SLOW/data")" -ge $((12 << 20))
        rm "$SLOW/data"
    done
    figure '.warming | length == 1 and .[0].warmed_bytes <= 16777216'
}
