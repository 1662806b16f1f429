#!/usr/bin/env bats
# The search of a backend's memory, in a host that only has PostgreSQL's name and version.

load helpers/common
load hosts/scenario

setup() {
    ORDINARY_HOST=$HOST DISGUISED_HOST=$BUILD/tests/hosts/disguised
    cp "$DISGUISED_HOST" "$BATS_TEST_TMPDIR/postgres"
    HOST=$BATS_TEST_TMPDIR/postgres
}

# looks_into_memory [NAME=VALUE...] PROGRAM: how often it opens its memory.
looks_into_memory() {
    require strace || return
    TRACE_CALLS=openat,process_vm_readv traced "$@" wild_stack "$DATA" >/dev/null 2>&1 || return
    grep -c '"/proc/self/mem", O_RDONLY|O_CLOEXEC' "$TRACE" || true
}

@test "a stack of wild, unmapped and freed pointers does no harm, and the scan on it is found" {
    holds wild_stack
}

@test "only PostgreSQL is looked into, and only if the setting is on" {
    expect "looks when on" "$(looks_into_memory "$HOST")" -gt 0
    expect "looks with pages" "$(looks_into_memory FOREREAD_POSTGRES=pages "$HOST")" -eq 0
    expect "looks when off" "$(looks_into_memory FOREREAD_POSTGRES=off "$HOST")" -eq 0
    expect "looks into another program" "$(looks_into_memory "$DISGUISED_HOST")" -eq 0
    cp "$ORDINARY_HOST" "$HOST"
    expect "looks into a program that only has the name" "$(looks_into_memory "$HOST")" -eq 0
}

@test "with no seccomp filter, memory is read without an fd" {
    require strace
    expect "opened" "$(TRACE_UNFILTERED=1 looks_into_memory "$HOST")" -eq 0
    expect "pages copied" "$(grep -c process_vm_readv "$TRACE")" -gt 0
}

@test "a server whose executable has been replaced is still known" {
    exec {program}<"$HOST"
    rm "$HOST"
    HOST=/proc/self/fd/$program gains wild_stack
}

@test "seccomp: a filter that is unseen and kills for the calls of debuggers does not matter" {
    behaves wild_stack unseen allow kill process_vm_readv,ptrace
    expect_not_said plain '^prefetched'
    # A ring that was made before the filter has left a thread, among which no file may be opened.
    all_prefetched fadvise state
    expect_said io_uring '^prefetched: rows'
}

@test "seccomp: a filter that denies or kills for the opening of memory stops the search" {
    for filter in "unseen allow deny" "prctl allow kill" "libseccomp allow kill"; do
        # shellcheck disable=SC2086
        behaves wild_stack $filter openat
        for run in "${SHIMMED_RUNS[@]}"; do
            expect_said "$run" '^prefetched: rows'
            expect_said "$run" '^missed: confined'
        done
    done
}
