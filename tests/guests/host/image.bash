# Builds the image of examples/deploy/container with podman. The Dockerfile installs a compiler and runs it,
# which needs a network and a fast processor, so that happens here and a guest only runs the result.
#
# No image registry is used. In place of the official postgres image, the base is made from Debian's packages.

# make_base DIRECTORY: fills it with base.tar, and with a system that has the guests' version of podman.
make_base() {
    # The official image has gnupg and less too, and with them the ncurses that `foreread top` needs.
    bootstrap "$1/base.tar" --variant=minbase --include=postgresql,gnupg,less
    bootstrap "$1/root" --include=podman,crun
}

# build_image DIRECTORY: puts podman's store of images in that directory, which holds a guest's files.
build_image() {
    local builder=$WORK/building-image store=var/lib/containers
    open_copy "$CACHE/podman/root" "$builder"
    copy_source "$builder/source"
    mkdir -p "$1/$store" "$builder/$store"
    mount --bind "$1/$store" "$builder/$store"
    mount --bind -o ro "$CACHE/podman" "$builder/mnt"
    chroot "$builder" /source/tests/guests/image/build /mnt/base.tar
}

# need_image DIRECTORY
need_image() {
    cached podman make_base
    step image build_image "$1"
}
