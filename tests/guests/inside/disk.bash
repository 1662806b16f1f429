# A modelled disk, with a new copy of the database on it. It is Linux's own null_blk, which keeps its data in
# memory and here answers each request after 3 ms, or LATENCY_MS, of the guest's clock, 32 at a time.

DISK=/dev/nullb0
DISK_MOUNT=/mnt

# attach_disk: it is blank.
attach_disk() {
    modprobe null_blk memory_backed=1 gb=1 irqmode=2 completion_nsec=$((${LATENCY_MS:-3} * 1000000)) hw_queue_depth=32
    wipefs --all --quiet $DISK
}

# mount_disk FILE_SYSTEM
mount_disk() {
    attach_disk
    "mkfs.$1" -q $DISK
    mount $DISK $DISK_MOUNT
}

# copy_cluster: puts the cluster on the mounted disk, as $DISK_MOUNT/data. Debian keeps its configuration
# elsewhere, so a server that is started in another way is given one.
copy_cluster() {
    cp -a /srv/cluster $DISK_MOUNT/data
    cp "$BATS_TEST_DIRNAME/postgresql.auto.conf" $DISK_MOUNT/data
    touch $DISK_MOUNT/data/{postgresql,pg_ident}.conf
    printf '%s trust\n' 'local all all' 'host all all 127.0.0.1/32' 'host replication all 127.0.0.1/32' \
        >$DISK_MOUNT/data/pg_hba.conf
    chown postgres: $DISK_MOUNT/data/*.conf
    sync
}

# drop_cache: nothing that is on the disk stays in memory.
drop_cache() {
    sync
    echo 1 >/proc/sys/vm/drop_caches
}
