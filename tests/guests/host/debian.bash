# Makes Debian systems in directories, from the mirror that this machine's apt uses.

RELEASE=bookworm
BACKPORTS=$RELEASE-backports

mirror() {
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p | grep .
}

# bootstrap DIRECTORY MMDEBSTRAP_OPTION...: ZFS is in contrib, and its version 2.3 is a backport.
bootstrap() {
    local uri
    mirror >/dev/null || apt-get update
    uri=$(mirror)
    mmdebstrap --mode=root --variant=apt --dpkgopt=force-unsafe-io \
        --aptopt="$(apt-config dump | grep -E '^Acquire::(https?|Check-|Retries)' || echo '//')" \
        --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*/*.gz' \
        "${@:2}" "$RELEASE" "$1" "deb $uri $RELEASE main contrib" "deb $uri $BACKPORTS main contrib"
}

# apt_hook ARGUMENTS: an option for `bootstrap` that runs apt-get in the new system. Run from outside,
# even with that system's configuration, apt-get would install the packages on this machine.
apt_hook() {
    echo "--customize-hook=chroot \"\$1\" apt-get --yes --no-install-recommends $1"
}

# open_copy ROOT COPY: makes COPY a view of ROOT for chroot, which can be changed without changing ROOT.
# The mounts last as long as the run's own mount namespace.
open_copy() {
    local shared
    mkdir "$2" "$2.changes" "$2.scratch"
    mount -t overlay overlay -o "lowerdir=$1,upperdir=$2.changes,workdir=$2.scratch" "$2"
    for shared in dev proc sys; do
        mount --rbind "/$shared" "$2/$shared"
    done
    cp --dereference /etc/hosts /etc/resolv.conf "$2/etc"
}

# archive DIRECTORY: prints its files in the form that Linux unpacks into memory as it boots.
archive() {
    (cd "$1" && find . -mindepth 1 | cpio --create --format=newc --quiet)
}
