# What every bats suite needs. `load helpers/common`, then call make_scratch from setup (or
# setup_file) and remove_scratch from the matching teardown.
#
#   BUILD         the build directory, from the root or absolute      (build)
#   TEST_LIBRARY  the library under test                              (that with a virtual clock)
#   TEST_RUNTIME  a sanitizer's runtime, preloaded before the library (none)
#   TEST_DIR      where scratch directories go; must be a real disk   (/var/tmp)

bats_require_minimum_version 1.5.0

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD=${BUILD:-build}
[[ $BUILD == /* ]] || BUILD=$ROOT/$BUILD
export ROOT BUILD LC_ALL=C

# A developer's own settings must not change what the tests see.
unset "${!FOREREAD_@}"

fail() {
    echo "$*" >&2
    return 1
}

# lacking WHAT: skips the test, or fails it in CI, where nothing may be left out.
lacking() {
    if [[ ${CI:-} == true ]]; then
        fail "CI needs $1"
    else
        skip "needs $1"
    fi
}

# require TOOL...
require() {
    local tool
    for tool; do
        command -v "$tool" >/dev/null || lacking "$tool" || return
    done
}

require_root() {
    ((EUID == 0)) || lacking root
}

# Sets SCRATCH, a new directory that any user may enter; LIBRARY, a copy of the library in it that
# any user may load; PRELOAD, the value for LD_PRELOAD; and TRACE, where `traced` writes.
make_scratch() {
    SCRATCH=$(mktemp -d "${TEST_DIR:-/var/tmp}/foreread-test.XXXXXX")
    SCRATCH=$(realpath "$SCRATCH")
    chmod 755 "$SCRATCH"
    LIBRARY=$SCRATCH/libforeread.so
    PRELOAD=${TEST_RUNTIME:+$TEST_RUNTIME:}$LIBRARY
    TRACES=$(mktemp -d /dev/shm/foreread-test.XXXXXX)
    TRACE=$TRACES/trace
    TEST_CLOCK=$TRACES/clock
    export SCRATCH LIBRARY PRELOAD TRACES TRACE TEST_CLOCK
    truncate --size=8 "$TEST_CLOCK" && touch "$TRACE" && chmod a+rwX "$TEST_CLOCK" "$TRACE" &&
        chmod 755 "$TRACES" || return
    [[ $(stat -f -c %T "$SCRATCH") != tmpfs ]] || fail "$SCRATCH is in memory: set TEST_DIR" || return
    install -m 755 "${TEST_LIBRARY:-$BUILD/tests/virtual/libforeread.so}" "$LIBRARY"
}

# For the few suites that run the release build, by the real clock. Call it before make_scratch.
use_real_clock() {
    export TEST_LIBRARY=$BUILD/libforeread.so
}

remove_scratch() {
    [[ -z ${SCRATCH:-} ]] || rm -rf --one-file-system "$SCRATCH" "$TRACES"
}

# make_data FILE MIB: every 16 bytes hold their own number, so no two reads return the same.
make_data() {
    perl -e 'printf "%015d\n" x 4096, $_ * 4096 .. $_ * 4096 + 4095 for 0 .. $ARGV[0] * 16 - 1' \
        "$2" >"$1"
}

# resident_bytes PATH...: how much of these files, or of all under these directories, is cached.
resident_bytes() {
    find "$@" -type f -exec fincore --bytes --noheadings --output RES {} + |
        awk '{ sum += $1 } END { printf "%.0f\n", sum }'
}

# evict PATH...: drops these files, or all under these directories, from the page cache. Pages that
# are dirty or still being read cannot be dropped, hence the retries. A sync is dear even if none is.
evict() {
    local attempt
    for attempt in {1..50}; do
        find "$@" -type f -exec perl -MIO::Handle -e '
            require "syscall.ph";
            my $fadvise = defined &SYS_fadvise64 ? &SYS_fadvise64 : &SYS_fadvise64_64;
            my $attempt = shift;
            for (@ARGV) {
                open my $file, "<", $_ or die "$_: $!";
                $file->sync if $attempt > 1;
                syscall($fadvise, fileno $file, 0, 0, 4) == 0 or die "$_: $!";
            }' "$attempt" {} + || return
        (($(resident_bytes "$@") > 0)) || return 0
        ((attempt == 1)) || sleep 0.05
    done
    fail "still cached after $attempt attempts: $*"
}

# while_cached PATH COMMAND...: runs it with that file locked in the page cache. Some machines
# reclaim idle pages even with memory to spare. CACHED_PART may name a range, as vmtouch -p takes it.
while_cached() {
    local status=0 pid_file=$SCRATCH/vmtouch.pid
    require_root && require vmtouch || return
    vmtouch -qldw -m 1G ${CACHED_PART:+-p "$CACHED_PART"} -P "$pid_file" "$1" 3>&- || return
    "${@:2}" || status=$?
    kill "$(<"$pid_file")"
    return "$status"
}

# What a container runtime's filter refuses, of the calls that matter here.
export AS_IN_A_CONTAINER="deny io_uring_setup,userfaultfd,unshare,bpf"

# confined COMMAND...: under the seccomp filter in FILTER, if any. tests/bench/confined.c has its words.
confined() {
    # shellcheck disable=SC2086
    ${FILTER:+"$BUILD/tests/bench/confined" $FILTER} "$@"
}

# shimmed [NAME=VALUE...] COMMAND...
shimmed() {
    confined env LD_PRELOAD="$PRELOAD" "$@"
}

# logged [NAME=VALUE...] COMMAND...: as shimmed, and all its processes add their reads, hints and
# copies of pages to $TRACE.
logged() {
    : >"$TRACE"
    shimmed TEST_LOG="$TRACE" "$@"
}

# traced [NAME=VALUE...] COMMAND...: likewise by strace, for the hints or the calls in TRACE_CALLS.
# That puts it under a seccomp filter; TRACE_UNFILTERED does without, and is slow.
traced() {
    local filter=(--seccomp-bpf)
    [[ -z ${TRACE_UNFILTERED:-} ]] || filter=()
    : >"$TRACE" # appended to, so that a test may empty it again
    strace -f -qq -y "${filter[@]}" -e signal=none -e trace="${TRACE_CALLS:-/fadvise}" \
        -A -o "$TRACE" env LD_PRELOAD="$PRELOAD" "$@"
}

# hints [PATH]: "OFFSET LENGTH" of each WILLNEED in $TRACE, for one file or for all.
hints() {
    perl -ne 'BEGIN { $path = shift }
        print "$2 $3\n" if /fadvise\w*\(\d+<(.*)>, (\d+), (\d+), POSIX_FADV_WILLNEED/
            and ($path eq "" or $path eq $1)' "${1:-}" "$TRACE"
}

# count_hints [PATH]
count_hints() {
    local list
    list=$(hints "$@") || return
    grep -c . <<<"$list" || true
}

# The distinct 4 KiB pages in lines of "OFFSET LENGTH". Other lines are passed over.
pages_of() {
    perl -ne 'next unless /^(\d+) ([1-9]\d*)$/;
        $seen{$_}++ or print "$_\n" for $1 >> 12 .. ($1 + $2 - 1) >> 12' | sort
}

# hinted_bytes PATH: the size of all the distinct pages that were hinted.
hinted_bytes() {
    local list
    list=$(hints "$1") || return
    echo $((4096 * $(pages_of <<<"$list" | wc -l)))
}

# eventually COMMAND...
eventually() {
    local deadline=$((SECONDS + 20))
    until "$@"; do
        ((SECONDS < deadline)) || fail "never came true: $*" || return
        sleep 0.05
    done
}

# expect WHAT ACTUAL OPERATOR BOUND: compares numbers as `test` does, and says what was wrong.
expect() {
    test "$2" "$3" "$4" || fail "$1: got $2, wanted $3 $4"
}

# says TEXT PART
says() {
    [[ $1 == *"$2"* ]] || fail "no \"$2\" in: $1"
}

# expect_prefetched PATH RANGES LEAST MOST: RANGES is a file of "OFFSET LENGTH" that the host needed.
# At least LEAST percent of those pages were hinted, and all hints come to at most MOST percent.
expect_prefetched() {
    local needed hinted useful least=$3
    expect "the lower bound, which an idle library would meet" "$least" -gt 0 || return
    hints "$1" >"$TRACE.hints" || return
    needed=$(pages_of <"$2" | tee "$TRACE.needed" | wc -l)
    hinted=$(pages_of <"$TRACE.hints" | tee "$TRACE.hinted" | wc -l)
    useful=$(comm -12 "$TRACE.needed" "$TRACE.hinted" | wc -l)
    echo "pages: $needed needed, $hinted hinted, $useful both"
    expect "pages needed" "$needed" -gt 0 || return
    expect "percent of needed pages hinted" $((100 * useful / needed)) -ge "$least" || return
    expect "hinted pages as percent of needed" $((100 * hinted / needed)) -le "$4"
}

# expect_left_alone PATH RANGES MOST: all hints come to at most MOST percent of the pages needed. The
# same run must also show that the library was at work.
expect_left_alone() {
    local needed
    needed=$(pages_of <"$2" | wc -l)
    expect "pages needed" "$needed" -gt 0 &&
        expect "hinted pages as percent of needed" $((100 * $(hinted_bytes "$1") / 4096 / needed)) -le "$3"
}

# same_output [NAME=VALUE...] COMMAND...: runs it `logged`, or as WATCHED says, and then with no shim.
# Both must succeed and print the same, on standard error too. That is left in $SCRATCH/plain.out.
same_output() {
    "${WATCHED:-logged}" "$@" >"$SCRATCH/shimmed.out" 2>"$SCRATCH/shimmed.err" ||
        fail "exit status $? under the shim: $(cat "$SCRATCH/shimmed.err")" || return
    env "$@" >"$SCRATCH/plain.out" 2>"$SCRATCH/plain.err" || return
    diff "$SCRATCH/plain.err" "$SCRATCH/shimmed.err" || return
    cmp "$SCRATCH/plain.out" "$SCRATCH/shimmed.out"
}
