# A modelled disk, on which a cold read is certain to be slow. Load it after helpers/common.

# mount_slow_disk MIB [MODEL]: sets SLOW, a directory on that disk. Where no such disk can be had, it
# is an ordinary directory, and tests that call require_slow_disk do not run.
mount_slow_disk() {
    export SLOW=$SCRATCH/slow
    mkdir "$SLOW"
    if ((EUID == 0)) && [[ -c /dev/fuse && -c /dev/loop-control ]]; then
        "$ROOT/tests/bench/disk" mount "${2:-cloud}" "$SLOW" --mib "$1" >/dev/null 3>&- || return
        export MODELLED=$SLOW
    fi
}

unmount_slow_disk() {
    ! disk_is_slow || "$ROOT/tests/bench/disk" unmount "$SLOW"
}

disk_is_slow() {
    [[ -n ${MODELLED:-} ]]
}

require_slow_disk() {
    disk_is_slow || lacking "root, FUSE and loop devices for a modelled disk"
}
