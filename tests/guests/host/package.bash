# Builds our Debian package from the working tree. That happens inside a Debian of the guests' release,
# so the package suits them whatever this machine runs, and the package for arm64 is cross-built.

# make_builder DIRECTORY ARCHITECTURE CONTROL: CONTROL is the first paragraph of debian/control.
make_builder() {
    local options=(--include=build-essential)
    [[ $2 == amd64 ]] || options=(--architectures="amd64,$2" --include="build-essential,crossbuild-essential-$2")
    mkdir "$1/debian"
    echo "$3" >"$1/debian/control"
    bootstrap "$1/root" "${options[@]}" --customize-hook="copy-in '$1/debian' /srv" \
        "$(apt_hook "build-dep --host-architecture $2 /srv")"
}

# copy_source DIRECTORY
copy_source() {
    mkdir -p "$1"
    tar -C "$ROOT" --exclude=./.git --exclude='./build*' --create . | tar -C "$1" --no-same-owner --extract
}

# build_package DIRECTORY ARCHITECTURE: fills the directory with foreread.deb, and with libforeread.so,
# which is the same library with the bug of tests/faults/ linked in.
build_package() {
    local builder=$WORK/building-$2 faulty=build-debian/tests/faults/libforeread.so
    open_copy "$CACHE/builder-$2/root" "$builder"
    copy_source "$builder/build/foreread"
    DEB_BUILD_OPTIONS=noautodbgsym chroot "$builder" sh -ec "cd /build/foreread
        dpkg-buildpackage --build=binary --no-sign --host-arch $2
        make BUILD=build-debian CC=\$(dpkg-architecture --host-arch $2 --query DEB_HOST_GNU_TYPE)-gcc $faulty"
    mkdir "$1"
    cp "$builder"/build/foreread_*.deb "$1/foreread.deb"
    cp "$builder/build/foreread/$faulty" "$1"
}

# need_package ARCHITECTURE
need_package() {
    [[ ! -d $WORK/package-$1 ]] || return 0
    cached "builder-$1" make_builder "$1" "$(sed '/^$/Q' "$ROOT/debian/control")"
    step "package-$1" build_package "$WORK/package-$1" "$1"
}
