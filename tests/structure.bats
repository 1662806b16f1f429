#!/usr/bin/env bats
# The shape that docs/architecture.md describes.

load helpers/common

setup() {
    cd "$ROOT" || return
}

# includes FOLDER...: "FILE HEADER" for each of the project's own headers that a file includes.
includes() {
    grep -rH --include='*.[ch]' '^#include "' "$@" | sed -E 's/:#include "/ /; s/".*//'
}

# may_use FOLDER [PREFIX...]: it includes only itself, include/ and what starts with these.
may_use() {
    local allowed strangers
    allowed=$(IFS='|' && echo "$*")
    expect "includes in $1" "$(includes "$1" | wc -l)" -gt 0 || return
    strangers=$(includes "$1" | grep -Ev " (include/|$allowed)" || true)
    [[ -z $strangers ]] || fail "$strangers"
}

@test "each folder uses only those that it may" {
    may_use include/
    may_use policy/
    may_use policy/queue/
    may_use policy/sources/
    may_use common/
    may_use shim/ common/ policy/engine.h policy/sources/postgres/page_layout.h
    may_use shim/os/
    may_use shim/guard/ shim/os/
    may_use shim/scout/ shim/guard/ shim/os/ shim/platform/ common/ policy/sources/postgres/page_layout.h
    may_use shim/backend/ shim/guard/
    may_use shim/fd/ shim/guard/ common/
    may_use shim/state/ shim/guard/ shim/os/ common/
    may_use cli/ common/
    may_use cli/shared/ common/
}

@test "each command keeps to its own folder and to what all share" {
    local folder
    for folder in cli/*/; do
        may_use "$folder" cli/shared/ cli/commands.h common/
    done
    expect "files outside a folder" "$(echo cli/*.[ch])" = 'cli/commands.h cli/main.c'
}

@test "each file of the command opens by saying what it is for" {
    expect files "$(find cli -name '*.[ch]' -exec awk 'FNR == 1 && !/^\/\*/ { print FILENAME }' {} +)" = ''
}

@test "no units include each other in a circle" {
    includes cli common include policy shim | sed -E 's/\.[ch]( |$)/\1/g' | tsort >/dev/null
}

@test "the policy calls nothing but memory functions and the end of a failed check, and has no mutable global" {
    require nm ld
    mapfile -t objects < <(find policy -name '*.c' | sed -E "s|(.*)\.c|$BUILD/\1.o|")
    ld -r -o "$BATS_TEST_TMPDIR/policy.o" "${objects[@]}"
    run -1 grep -vE ' (check_failed|_*mem\w+|__u?(div|mod)ti3|__stack_chk_\w+|_GLOBAL_OFFSET_TABLE_|__aarch64_\w+)$' \
        <(nm --undefined-only "$BATS_TEST_TMPDIR/policy.o")
    # The sources and their table hold addresses, so they are written once, at load.
    run -1 grep -E ' [bBdDcC] ' <(nm "$BATS_TEST_TMPDIR/policy.o" | grep -Ev ' (sources|\w+_source)$')
}

@test "link-time optimisation, as distributions ask for it, leaves the checks of bounds in" {
    local object=$BATS_TEST_TMPDIR/policy/engine.o
    make -s BUILD="$BATS_TEST_TMPDIR" CFLAGS='-O2 -flto' "$object"
    readelf --relocs --wide "$object" | grep -q __ubsan_handle_out_of_bounds
}

@test "only shim/os/ enters the kernel or reads a clock" {
    run -1 grep -rnE '\bsyscall[^.]|\bsvc\b|clock_gettime\(|rdtsc' common include policy shim \
        --exclude-dir=os --exclude=os.h
}

@test "the library copies and fills memory only through the checked type" {
    run -1 grep -rnE '\b(mem(cpy|move|set)|st[rp]n?(cpy|cat))\(' common include policy shim \
        --exclude=checked.h --exclude=string.c
}

@test "the library maps memory only between fences, and opens files only where nobody meets the fd" {
    # A scout maps what it needs in its own copy of the process.
    expect mappers "$(grep -rl 'OS_CALL(mmap' common shim --exclude-dir=scout)" = shim/guard/stacks.c
    # The first two serve the command too. The library calls the others through guard/own_fd.c.
    diff <(grep -rlzP 'OS_CALL\(\s*openat' common shim | sort) \
        <(printf '%s\n' common/proc.c common/state_file.c shim/guard/own_fd.c shim/scout/loans.c)
}

@test "neither the engine nor the queue names a format" {
    run -1 grep -rniE 'postgres|\bpg_|b-?tree|sqlite' policy/engine.[ch] policy/queue
}

@test "the pages for users come to 6,000 words at most, with none of the developers' own" {
    local pages=(README.md docs/operating.md docs/postgres.md examples/deploy/README.md docs/man/*)
    expect words "$(cat "${pages[@]}" | tr -s '[:space:]' '\n' | grep -c '[[:alnum:]]')" -le 6000
    run -1 grep -inwE 'shim|hosts?|foret[eo]l[a-z]*|aged|thin|annex|trees' "${pages[@]}"
}

@test "each link in the docs leads to a file, and to a heading in it" {
    local page link file
    for page in README.md CHANGELOG.md docs/*.md examples/deploy/{,monitoring/}README.md; do
        while read -r link; do
            file=$(dirname "$page")/${link%#*}
            [[ $link != '#'* ]] || file=$page
            [[ -e $file ]] || fail "$page: no $link"
            [[ $link != *'#'* ]] || sed -n 's/^##* //p' "$file" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-' |
                grep -qxF -- "${link#*#}" || fail "$page: no $link"
        done < <(grep -oP '\]\(\K[^)]+' "$page")
    done
}
