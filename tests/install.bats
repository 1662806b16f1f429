#!/usr/bin/env bats
# Installing from a clone, by make and as a package; other targets; man pages and completion.
# shellcheck disable=SC2016 # an inner shell expands these

# bats file_tags=full
load helpers/common
load helpers/operator

setup_file() {
    require git make
    use_real_clock
    make_operator_scratch
    # The working tree, so that what is tested is what would be committed.
    mkdir "$SCRATCH/origin"
    tar -C "$ROOT" --exclude=./.git --exclude='./build*' -c . |
        tar -C "$SCRATCH/origin" --no-same-owner -x
    git -C "$SCRATCH/origin" init --quiet
    git -C "$SCRATCH/origin" add .
    git -C "$SCRATCH/origin" -c user.name=test -c user.email=test@localhost commit --quiet -m test
}

setup() {
    enter_test_directory
    unset BUILD CFLAGS MAKEFLAGS MAKELEVEL MFLAGS
}

clone() {
    git clone --quiet "file://$SCRATCH/origin" foreread
}

# works_from PREFIX
works_from() {
    evict "$DATA"
    PRELOAD='' traced "$1/bin/foreread" run -- "$READER" "$DATA" "$PLAN" >digest
    cmp digest "$SCRATCH/digest"
    expect hints "$(count_hints "$DATA")" -gt 0
    expect library "$("$1/bin/foreread" run printenv LD_PRELOAD)" = "$1/lib/foreread/libforeread.so"
    cmp "$1/share/foreread/alerts.yml" "$ROOT/examples/deploy/monitoring/alerts.yml"
    cmp "$1/share/foreread/dashboard.json" "$ROOT/examples/deploy/monitoring/dashboard.json"
}

@test "make install works without the checkout, and uninstall removes all" {
    clone
    make -s -C foreread -j "$(nproc)" CFLAGS=-O1 install PREFIX="$HERE/prefix"
    make -s -C foreread install DESTDIR="$HERE/staged root" PREFIX=/usr
    diff -r prefix 'staged root/usr'
    expect files "$(find prefix -type f | wc -l)" -eq 7
    make -s -C foreread uninstall DESTDIR="$HERE/staged root" PREFIX=/usr
    expect "left behind" "$(find 'staged root' -name '*foreread*')" = ''
    expect "untracked files" "$(git -C foreread status --porcelain)" = ''
    rm -rf foreread
    works_from "$HERE/prefix"
}

@test "the Debian package builds, passes lintian, works, and switches nothing on" {
    require dpkg-buildpackage dh lintian
    clone
    (cd foreread && DEB_BUILD_OPTIONS=noautodbgsym dpkg-buildpackage -b -us -uc) >log 2>&1 ||
        fail "$(tail -n 30 log)"
    rm -rf foreread
    lintian --fail-on error,warning foreread_*.deb
    dpkg-deb --raw-extract foreread_*.deb root
    expect "top directories" "$(echo root/*)" = 'root/DEBIAN root/usr'
    expect "maintainer scripts" "$(find root/DEBIAN -type f -executable)" = ''
    works_from "$HERE/root/usr"
    grep -Fx "LD_PRELOAD='/usr/lib/foreread/libforeread.so'" \
        root/usr/share/doc/foreread/examples/deploy/postgres.env
}

@test "the RPM package builds, works, and switches nothing on" {
    require rpmbuild rpm2cpio cpio
    clone
    make -s -C foreread rpm >log 2>&1 || fail "$(tail -n 30 log)"
    expect "untracked files" "$(git -C foreread status --porcelain)" = ''
    cp foreread/build/rpm/RPMS/*/foreread-[0-9]*.rpm foreread.rpm
    rm -rf foreread
    expect scripts "$(rpm -qp --scripts foreread.rpm)" = ''
    expect version "foreread $(rpm -qp --queryformat '%{VERSION}' foreread.rpm)" = "$("$FOREREAD" --version)"
    mkdir root
    rpm2cpio foreread.rpm | cpio --quiet -id -D root
    expect "top directories" "$(echo root/*)" = root/usr
    works_from "$HERE/root/usr"
}

@test "it cross-compiles for aarch64, shares a state file with this architecture, and contains a fault" {
    require aarch64-linux-gnu-gcc qemu-aarch64
    clone
    make -s -C foreread -j "$(nproc)" CC=aarch64-linux-gnu-gcc CFLAGS='-O1 -Werror' NCURSES_LIBS= \
        all build/tests/faults/libforeread.so build/tests/bench/replay
    local emulator=(qemu-aarch64 -L /usr/aarch64-linux-gnu)
    "${emulator[@]}" -E LD_PRELOAD="$HERE/foreread/build/libforeread.so" \
        -E FOREREAD_STATE="$STATE" -E FOREREAD_DEPTH=7 foreread/build/foreread off
    figure '.mode == "off" and .processes[0].settings.depth == 7'
    run -1 "${emulator[@]}" foreread/build/foreread top
    says "$output" 'left out of this build'

    local replay=(foreread/build/tests/bench/replay "$DATA" pread 1)
    seq 0 25 2500 >blocks
    "${emulator[@]}" "${replay[@]}" <blocks >plain
    for kind in index pointer; do
        rm "$STATE"
        evict "$DATA"
        "${emulator[@]}" -E LD_PRELOAD="$HERE/foreread/build/tests/faults/libforeread.so" \
            -E FOREREAD_STATE="$STATE" -E TEST_FAULT=$kind "${replay[@]}" <blocks >shimmed
        expect checksum "$(cut -d ' ' -f 1 shimmed)" = "$(cut -d ' ' -f 1 plain)"
        figure '.totals.internal_faults == 1'
    done
}

@test "the man pages render without a warning" {
    require man
    local page
    for page in "$ROOT"/docs/man/*; do
        run -0 --separate-stderr env LC_ALL=C.UTF-8 MANWIDTH=80 man --warnings --local-file "$page"
        # shellcheck disable=SC2154 # bats sets it
        expect warnings "$stderr" = ''
        says "$output" FOREREAD_STATE
    done
}

# completions WORD...
completions() {
    PATH=$SCRATCH:$PATH bash -c '. /usr/share/bash-completion/bash_completion; . "$0"
        COMP_WORDS=(foreread "$@") COMP_CWORD=$# COMP_LINE="foreread $*" COMP_POINT=${#COMP_LINE}
        _foreread 2>/dev/null; echo "${COMPREPLY[*]}"' "$ROOT/cli/completion.bash" "$@"
}

@test "bash completes commands, flags, values and the command to run" {
    [[ -r /usr/share/bash-completion/bash_completion ]] || lacking bash-completion
    expect commands "$(completions o)" = 'on off observe'
    expect flags "$(completions run --r)" = '--report --rate'
    expect flags "$(completions stats --j)" = --json
    expect flags "$(completions trial --ev)" = --evict
    expect values "$(completions run --depth 8 --backend i)" = io_uring
    expect values "$(completions run --scout s)" = session
    expect flags "$(completions trial --sc)" = --scout
    expect flags "$(completions trial --scout --f)" = --for
    says "$(completions trial --scout printen)" printenv
    says "$(completions run --scout on printen)" printenv
    says "$(completions run --depth 8 -- printen)" printenv
    says "$(completions run --report printen)" printenv
}
