# The files of a guest, less its kernel and our code: Debian with systemd, PostgreSQL and a small database.

SYSTEM_PACKAGES=systemd-sysv,udev,dbus,kmod,procps,e2fsprogs,postgresql,bats,jq
# Only the guests for x86-64 need these.
AMD64_PACKAGES=xfsprogs,nfs-kernel-server,patroni,python3-etcd,etcd-server,podman,crun

# make_system DIRECTORY ARCHITECTURE PACKAGES DEPENDENCIES SQL: fills the directory with system.cpio.
# DEPENDENCIES are those of our package, which the guest must be able to install without a network.
make_system() {
    local root=$1/root architecture=$2
    local options=(--architectures="$architecture" --include="$3" "$(apt_hook "satisfy '$4'")")
    # zinject empties the cache of ZFS. Installing the whole of its package would bring in a compiler.
    [[ $architecture != amd64 ]] || options+=("$(apt_hook "install -t $BACKPORTS zfsutils-linux")"
        "$(apt_hook "download zfs-test/$BACKPORTS")"
        "--customize-hook=dpkg-deb --fsys-tarfile '$root'/zfs-test_*.deb | tar -C '$root/usr' -x ./sbin/zinject")
    echo "$5" >"$1/database.sql"
    # The server that fills the database shares this machine's network, so it listens only on its own socket.
    options+=(--customize-hook="chroot \"\$1\" runuser --login postgres --command \"
        pg_ctlcluster 15 main start -o '-c listen_addresses= -c dynamic_shared_memory_type=mmap -c fsync=off' &&
        psql --set=ON_ERROR_STOP=1 && pg_ctlcluster 15 main stop\" <'$1/database.sql'")
    with_emulator "$architecture" bootstrap "$root" "${options[@]}"
    # Each test puts a copy of this on a disk of its own.
    mv "$root/var/lib/postgresql/15/main" "$root/srv/cluster"
    archive "$root" >"$1/system.cpio"
    rm -rf --one-file-system "$root"
}

# with_emulator ARCHITECTURE COMMAND...: installing Debian runs its programs, so Linux must hand those
# for arm64 to QEMU. A machine with systemd does that already; any other does so just for the command.
with_emulator() {
    local formats=/proc/sys/fs/binfmt_misc
    if arch-test "$1" >/dev/null; then
        "${@:2}"
        return
    fi
    mount -t binfmt_misc binfmt_misc $formats
    cat /usr/lib/binfmt.d/qemu-aarch64.conf >$formats/register
    "${@:2}"
    echo -1 >$formats/qemu-aarch64
    umount $formats
}

# need_system ARCHITECTURE: after need_package.
need_system() {
    local packages=$SYSTEM_PACKAGES dependencies
    [[ $1 != amd64 ]] || packages+=,$AMD64_PACKAGES
    # shellcheck disable=SC2016 # dpkg-deb expands them
    dependencies=$(dpkg-deb --show --showformat='${Depends}, ${Recommends}' "$WORK/package-$1/foreread.deb")
    cached "system-$1" make_system "$1" "$packages" "${dependencies%, }" "$(<"$HERE/host/database.sql")"
}
