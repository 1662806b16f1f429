#!/usr/bin/env bats
# Debian's cluster on XFS and on NFS.

load guest

EXPORTED=/srv/exported

teardown() {
    end_test
    if mountpoint -q $EXPORTED; then
        systemctl stop nfs-server
        umount $EXPORTED
    fi
}

# mount_nfs: the guest is its own NFS server, so dropping its cache makes both the client and the server cold.
mount_nfs() {
    mount_disk ext4
    mount --bind --mkdir "$DISK_MOUNT" $EXPORTED
    umount "$DISK_MOUNT"
    echo "$EXPORTED 127.0.0.1(rw,async,no_root_squash,no_subtree_check,fsid=0)" >/etc/exports
    systemctl start nfs-server
    mount -t nfs4 -o hard 127.0.0.1:/ "$DISK_MOUNT"
}

@test "XFS" {
    mount_disk xfs
    debian_recipe_gains XFS
}

@test "NFS" {
    mount_nfs
    debian_recipe_gains NFS
}

@test "scouts on NFS" {
    mount_nfs
    debian_scouts_gain 'scouts on NFS'
}
