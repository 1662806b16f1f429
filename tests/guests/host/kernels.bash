# Debian's stock kernels. Each is a directory with vmlinuz and modules.cpio.

# make_kernel DIRECTORY ARCHITECTURE SUITE [zfs]: the kernel that this suite installs by default.
make_kernel() {
    local target=$1 architecture=$2 suite=$3 root=$1/root version
    local options=(--architectures="$architecture" --variant=extract)
    # Installing zfs-dkms compiles the module, here and so at the machine's full speed.
    [[ ${4:-} != zfs ]] ||
        options=("$(apt_hook "install -t $suite linux-headers-$architecture zfs-dkms")")
    # The kernel's package is only unpacked, which takes no emulator for another architecture.
    bootstrap "$root" "${options[@]}" --extract-hook="cd '$target' &&
        export APT_CONFIG=\$MMDEBSTRAP_APT_CONFIG &&
        apt-get download \$(apt-cache depends linux-image-$architecture/$suite |
            sed -n 's|.*Depends: \(linux-image-.*\)|\1/$suite|p')"
    dpkg-deb --extract "$target"/linux-image-*.deb "$root/kernel"
    mv "$root"/kernel/boot/vmlinuz-* "$target/vmlinuz"

    # A guest has no devices, and holds all its files in memory, so most drivers are left out.
    local unpacked modules
    unpacked=$(find "$root/kernel" -type d -path '*/lib/modules/*' -prune)
    version=$(basename "$unpacked")
    modules=$root/wanted/usr/lib/modules/$version
    mkdir -p "$modules"
    (cd "$unpacked" && cp -a --parents modules.* kernel/{arch,crypto,fs,lib,net,drivers/block} "$modules")
    [[ ${4:-} != zfs ]] || cp -a "$root/lib/modules/$version/updates" "$modules"
    # A guest would take long to decompress a module.
    find "$modules" -name '*.xz' -exec unxz {} +
    depmod --basedir "$root/wanted/usr" "$version"
    archive "$root/wanted" >"$target/modules.cpio"
    rm -rf --one-file-system "$root" "$target"/*.deb
}

# need_kernel ARCHITECTURE VERSION: Debian 12 has Linux 6.1, and its backports have 6.12.
need_kernel() {
    case $2 in
    6.1) cached "kernel-$2-$1" make_kernel "$1" "$RELEASE" ;;
    6.12) cached "kernel-$2-$1" make_kernel "$1" "$BACKPORTS" zfs ;;
    esac
}
