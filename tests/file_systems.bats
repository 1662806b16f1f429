#!/usr/bin/env bats
# File systems that count input, cache or read ahead in their own way. ZFS is injected.

load helpers/common
load helpers/operator

teardown() {
    local folder
    for folder in overlay fuse; do
        ! mountpoint -q "$HERE/$folder" || umount "$HERE/$folder"
    done
    ! mountpoint -q "$HERE/disk" || "$ROOT/tests/bench/disk" unmount "$HERE/disk"
}

require_fuse() {
    require_root
    [[ -c /dev/fuse && -c /dev/loop-control ]] || lacking "FUSE and loop devices"
}

# mount_disk FILE_SYSTEM: disk/data is a copy of $DATA on a modelled disk.
mount_disk() {
    require_fuse
    "$ROOT/tests/bench/disk" mount ssd "$HERE/disk" --fs "$1" --mib 320 >loop 3>&-
    cp "$DATA" disk/data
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
    NEEDED=$(($(wc -l <blocks) * BLOCK))
}

expect_fetched() {
    expect "bytes used" "$(figure .totals.used_bytes)" -ge $((NEEDED * 85 / 100))
}

@test "ZFS: hits in its own cache are no waits, and say nothing of the disk" {
    while_cached "$DATA" stride "$DATA" "$BUILD/tests/hosts/neighbours/zfs.so"
    expect reads "$(figure .totals.reads)" -ge 384
    figure '.totals.waited_reads == 0 and .totals.hints == 0 and .devices == []'
}

@test "ZFS: a cold scan is fetched, and the latency learnt is the disk's" {
    mount_disk ext4
    evict disk/data
    stride disk/data "$BUILD/tests/hosts/neighbours/zfs.so"
    expect_fetched
    figure '.devices[0].estimated_latency_seconds >= 0.0002'
}

@test "FUSE: a scan is fetched" {
    mount_fuse
    stride fuse/disk
    expect_fetched
}

@test "FUSE with direct_io: hints stop, and do not count as used" {
    mount_fuse direct_io
    stride fuse/disk
    expect "bytes hinted" "$(figure .totals.hinted_bytes)" -gt 0
    expect "bytes hinted" "$(figure .totals.hinted_bytes)" -le $((NEEDED / 4))
    expect "bytes used" "$(figure .totals.used_bytes)" -le $((NEEDED / 20))
    figure '.totals.waited_reads_by_reason.no_gain > .totals.waited_reads / 2'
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
    echo 2468 >"/sys/fs/btrfs/$(blkid -p -s UUID -o value "/dev/$(<loop)")/bdi/read_ahead_kb"
    run -0 "$FOREREAD" doctor disk/data
    says "$output" 'with 2468 KiB of readahead'
    evict disk/data
    stride disk/data
    expect_fetched
}

@test "FUSE with direct_io: warming gives up, and does not blame memory" {
    mount_fuse direct_io
    perl -e 'srand 1; print int(rand $ARGV[0]), "\n" for 1 .. 600' "$BLOCKS" >blocks
    local replay=("$BUILD/tests/bench/replay" fuse/disk pread 1)
    LD_PRELOAD=$PRELOAD FOREREAD_STATE=$STATE "${replay[@]}" <blocks >shimmed
    "${replay[@]}" <blocks >plain
    expect checksum "$(cut -d ' ' -f 1 shimmed)" = "$(cut -d ' ' -f 1 plain)"
    figure '.totals.waited_reads_by_reason | .memory == 0 and .no_gain > 200'
}
