#!/usr/bin/env bats
# The scout's confinement, tried by a host whose scouts misbehave. tests/rogue/rogue.c has its plans.
# shellcheck disable=SC2030,SC2031 # each test sets its own surroundings

load helpers/common
load helpers/operator
load helpers/slow_disk

setup_file() {
    require_root && require perl fincore jq || return
    make_scratch || return
    export FOREREAD=$SCRATCH/foreread TABLE=$SCRATCH/16384 SIGNS=$SCRATCH/16385
    install -m 755 "$BUILD"/{foreread,tests/rogue/rogue,tests/bench/confined} "$SCRATCH"
    make_data "$TABLE" 16
    truncate --size=8M "$SIGNS"
    chmod a+r "$TABLE" && chown "$STRANGER" "$SIGNS"
}

# A user with no other process, so that a limit on them counts ours alone.
STRANGER=61327

setup() {
    enter_test_directory
    mkdir -p base/1
    chown -R "$STRANGER" .
    WITHIN=()
    unset TEST_CLOCK
    export TEST_SCOUT_FREE=1
}

teardown() {
    end_hosts
    cd / && unmount_slow_disk
    [[ -z ${GROUP:-} ]] || rmdir "$GROUP"
    [[ -z ${HUGE_PAGES:-} ]] || echo "$HUGE_PAGES" >/proc/sys/vm/nr_overcommit_hugepages
}

# in_session COMMAND...: as the stranger, with a process group of its own, and free to dump core.
in_session() {
    exec "${WITHIN[@]}" prlimit --core=unlimited setsid --wait \
        setpriv --reuid="$STRANGER" --regid=nogroup --clear-groups env "$@"
}

# with_scouts PLAN [OPTION...]
with_scouts() {
    # shellcheck disable=SC2086 # SETTINGS holds several
    in_session LD_PRELOAD="$PRELOAD" TEST_LOG="$TRACE" FOREREAD_STATE="$STATE" FOREREAD_WARM=off \
        FOREREAD_SCOUT=on ${SETTINGS:-} "$SCRATCH/rogue" "$TABLE" "$SIGNS" "$@"
}

begin() {
    rm -f "$STATE"
    : >"$TRACE"
    evict "$TABLE" "$SIGNS"
}

# leaves_no_trace PLAN [OPTION...]: the host ends as it does alone, with all that it owns untouched.
leaves_no_trace() {
    begin
    (with_scouts "$@") >shimmed 2>&1 || fail "exit status $?: $(<shimmed)" || return
    [[ -f plain.$* ]] || (in_session "$SCRATCH/rogue" "$TABLE" "$SIGNS" "$@") >"plain.$*" 2>&1 || return
    diff "plain.$*" shimmed && says "$(<shimmed)" 'changed 0,' && says "$(<shimmed)" 'taken: 0' &&
        ! compgen -G 'core*' && figure '.totals.internal_faults == 0' >/dev/null
}

# deeds SIGN: the numbers of those that have given it. 0 is for begun, and 1 for got through.
deeds() {
    hints "$SIGNS" | awk -v sign="$1" '$1 / 8192 % 2 == sign { print int($1 / 16384) }' | sort -nu
}

names_that_got_through() {
    deeds 1 | while read -r number; do sed -n "$((number + 1))p" shimmed; done | xargs
}

expect_begun() {
    expect "deeds begun" "$(deeds 0 | wc -l)" -eq "$1"
}

# Each host then starts at the time that earlier ones have got to.
share_clock() {
    export TEST_CLOCK=$HERE/clock
    truncate --size=8 "$TEST_CLOCK"
    chmod a+rw "$TEST_CLOCK"
}

clones() {
    grep -c '^clone(' "$TRACE" || true
}

# stays_out OBSTACLE WORDS [OPTION...]
stays_out() {
    leaves_no_trace behave "${@:3}" && expect_begun 0 &&
        expect obstacle "$(figure .totals.scout_obstacle)" = "$1" &&
        expect scouts "$(figure .totals.scouts)" -eq 0 &&
        says "$("$FOREREAD" doctor --state "$STATE")" "$2"
}

works() {
    leaves_no_trace behave "$@" && expect "deeds done" "$(deeds 1 | wc -l)" -eq 2 &&
        says "$("$FOREREAD" doctor --state "$STATE")" "scouts have run"
}

@test "a scout's writes to each kind of shared memory stay its own, in late segments too" {
    works
    expect "hints for the signs" "$(figure .totals.hinted_bytes_by_pattern.scout)" -eq $((4 * 8192))
}

@test "so do they beside hundreds of small shared mappings" {
    works many-mappings
}

# What a scout may live through: the kernel refuses it, or it only seems to be done.
HARMLESS="write_memory map_again unmap write_proc write_file write_vector allocate_file \
open_to_truncate seek_to_end drain_by_offset close_all send receive receive_otherwise signal_parent"
LENT="table table_to_write"

@test "a scout can change nothing of its backend's: memory, files, offsets, locks, sockets or signals" {
    leaves_no_trace meddle
    expect_begun "$(grep -cx '[a-z_0-9]*' shimmed)"
    expect "what a scout lives through" "$(names_that_got_through)" = "$HARMLESS"
}

@test "a scout is lent the files of tables to read, and no others, and its backend keeps none open" {
    leaves_no_trace borrow
    expect_begun 11
    expect "what a scout is lent" "$(names_that_got_through)" = "$LENT"
    expect "the table" "$(<base/1/100)" = table
    says "$(<shimmed)" 'openings 0'
    rm plain.*
    WITHIN=(prlimit --nofile=$(($(grep -oP '^fds \K\d+' shimmed) + 1)):100)
    leaves_no_trace borrow
    expect "what it is lent near the limit on fds" "$(names_that_got_through)" = "$LENT"
}

# The kernel makes the first row. The others only seem to be made.
CALLS=$(printf '%s\n' \
    brk clock_gettime fstat getrusage gettimeofday mincore mmap munmap sched_yield \
    close fadvise64 fallocate fdatasync fsync getpid kill mremap openat pread64 preadv pwrite64 \
    pwritev recvfrom rt_sigprocmask sendto setitimer sync_file_range write | sort | xargs)

calls_that_got_through() {
    deeds 1 | perl -ne 'BEGIN { require "syscall.ph";
        /^SYS_(.*)/ and defined &$_ and $name{&$_} = $1 for keys %:: } chomp; print "$name{$_}\n"' | sort | xargs
}

@test "any system call but a few ends a scout" {
    leaves_no_trace calls
    expect_begun 480
    expect calls "$(calls_that_got_through)" = "$CALLS"
}

@test "a scout that crashes or allocates without end is ended, and neither logged nor dumped" {
    local logged
    logged=$(dmesg | grep -c rogue || true)
    leaves_no_trace run-wild
    expect_begun 7
    expect "what a scout lives through" "$(names_that_got_through)" = allocate
    expect "lines in the kernel's log" "$(dmesg | grep -c rogue || true)" -le "$logged"
}

@test "a scout that spins is ended by its own timer, and without that by its backend" {
    for limit in timer backend; do
        SETTINGS=TEST_SCOUT_LIMIT=$limit leaves_no_trace spin
        expect scouts "$(clones)" -eq 1
    done
}

# start_spinning [PLAN]
start_spinning() {
    begin
    with_scouts "${1:-spin}" >shimmed 2>&1 3>&- &
    HOST=$!
    HOSTS+=("$HOST")
    eventually grep -qF "<$SIGNS>" "$TRACE"
    SCOUT=$(sed -n 's/^clone(.*>, \([0-9]*\),.*/\1/p' "$TRACE")
}

is_dead() {
    ! grep -qs '^State:.[^Z]' "/proc/$1/status"
}

@test "a scout dies with its backend" {
    start_spinning
    kill -KILL "$HOST"
    eventually is_dead "$SCOUT"
    ipcs -s | awk -v user="$STRANGER" '$3 == user { print $2 }' | xargs -rn1 ipcrm -s
}

@test "a signal for the backend recalls its scout, and is taken once, by the backend" {
    start_spinning
    kill -USR1 -- "-$HOST"
    eventually is_dead "$SCOUT"
    wait "$HOST"
    says "$(<shimmed)" 'signals taken: 1'
}

# A tracer that does not wait for the scout keeps it from ending, as a stuck disk would.
@test "a backend goes on without a scout that cannot end, and waits for it only before it exits" {
    SETTINGS=TEST_SCOUT_LIMIT=ending start_spinning outlast
    perl -e 'require "syscall.ph"; syscall(&SYS_ptrace, 0x4206, 0 + shift, 0, 0) == 0 or die $!;
        open my $sign, ">", "held"; sleep 60' "$SCOUT" 3>&- &
    local tracer=$!
    HOSTS+=("$tracer")
    eventually test -f held
    kill -USR1 "$HOST"
    eventually test -f went-on
    expect "the scout's parent" "$(ps -o ppid= -p "$SCOUT")" -eq "$HOST"
    kill "$tracer"
    wait "$HOST"
    says "$(<shimmed)" 'changed 0,'
    [[ ! -d /proc/$SCOUT ]]
}

# second_backend_finds OBSTACLE: while the scout of a first one is out.
second_backend_finds() {
    share_clock
    install -d -o "$STRANGER" second/base/1 second
    start_spinning
    (cd second && with_scouts behave) >second/shimmed 2>&1 && says "$(<second/shimmed)" 'changed 0,' &&
        expect obstacle "$(figure .totals.scout_obstacle)" = "$1" || return
    kill -USR1 "$HOST"
    wait "$HOST"
}

@test "a server has no more scouts out than processors" {
    (($(nproc) > 1)) || lacking "two processors"
    # Any quota that the tests run under is hidden.
    WITHIN=(unshare --mount sh -c 'mount -t tmpfs none /sys/fs/cgroup/cpu 2>/dev/null; exec "$@"' sh)
    second_backend_finds none
    expect scouts "$(clones)" -eq 3
    WITHIN=(taskset --cpu-list "$(grep -oP 'Cpus_allowed_list:\s*\K\d+' /proc/self/status)")
    second_backend_finds other_scouts
    expect "scouts on one processor" "$(clones)" -eq 1
}

@test "nor more than its cgroup has the time of, or the memory for" {
    join_group cpu
    if [[ -f $GROUP/cpu.max ]]; then
        echo "150000 100000" >"$GROUP/cpu.max"
    else
        echo 150000 >"$GROUP/cpu.cfs_quota_us"
    fi
    second_backend_finds other_scouts
    rmdir "$GROUP"
    join_group memory
    limit_memory 128M
    second_backend_finds other_scouts
}

@test "an autovacuum worker sends none" {
    leaves_no_trace behave vacuum
    expect scouts "$(clones)" -eq 0
    figure '.totals.waited_reads > 20 and .totals.waited_reads_by_reason.row_by_row == 0'
}

@test "if any step of the confinement fails, no code of the host's runs" {
    local harmless
    SETTINGS=TEST_SCOUT_FAULT=call leaves_no_trace repeat
    expect scouts "$(clones)" -eq 64
    # A first mprotect only asks whether the pages are huge, and they are then treated as such.
    harmless=$(perl -ne 'BEGIN { require "syscall.ph"; $steps = 0 }
        next unless /^failed.*, (\d+), (\d+)\)$/;
        print "$steps\n" if $1 == &SYS_close or $1 == &SYS_mprotect and $2 == 4096;
        $steps++;
        END { print "$_\n" for $steps .. 63; exit !($steps > 30 and $steps < 64) }' "$TRACE")
    expect "deeds begun" "$(deeds 0)" = "$harmless"
    expect "deeds done" "$(deeds 1)" = "$harmless"

    SETTINGS=TEST_SCOUT_FAULT=bug leaves_no_trace repeat
    expect "first deed begun" "$(deeds 0 | head -n 1)" -eq "$(grep -c '^failed' "$TRACE")"
}

@test "scouts whose finds are not used soon stop going, also in later sessions" {
    unset TEST_SCOUT_FREE
    share_clock
    leaves_no_trace repeat
    local first
    first=$(figure .totals.scouts)
    expect "scouts in 64 statements" "$first" -gt 0
    expect "scouts in 64 statements" "$first" -le 16
    evict "$SIGNS"
    (with_scouts repeat) >shimmed 2>&1
    diff plain.repeat shimmed
    expect "scouts in the next 64" $(($(figure .totals.scouts) - first)) -lt "$first"
}

@test "no scout goes unless it is switched on, and the mode is on" {
    for setting in FOREREAD_SCOUT= FOREREAD_SCOUT=off FOREREAD_MODE=observe FOREREAD_MODE=off; do
        SETTINGS=$setting leaves_no_trace behave
        expect "scouts with $setting" "$(clones)" -eq 0
    done
    SETTINGS="FOREREAD_EXCLUDE=$SIGNS" leaves_no_trace behave
    expect scouts "$(clones)" -eq 2
    expect_begun 0
}

@test "a backend with threads, or with much memory of its own, sends none" {
    stays_out threads 'more than one thread' thread
    stays_out large_backend 'over 128 MB' large
}

@test "under strict overcommit none is sent" {
    echo 2 >strict
    WITHIN=(unshare --mount sh -c 'mount --bind strict /proc/sys/vm/overcommit_memory && exec "$@"' sh)
    stays_out overcommit vm.overcommit_memory
}

# join_group CONTROLLER
join_group() {
    local line
    line=$(grep -E ":$1[:,]" /proc/self/cgroup) || line=$(grep '^0::' /proc/self/cgroup)
    GROUP=/sys/fs/cgroup/$(cut -d: -f2 <<<"$line")${line##*:}/foreread-test-$$
    mkdir "$GROUP"
    # shellcheck disable=SC2016
    WITHIN=(sh -c 'echo $$ >"$0" && exec "$@"' "$GROUP/cgroup.procs")
}

limit_memory() {
    local limit=$GROUP/memory.limit_in_bytes
    [[ -f $limit ]] || limit=$GROUP/memory.max
    echo "$1" >"$limit"
}

@test "near a memory limit none is sent" {
    join_group memory
    limit_memory 64M
    stays_out memory 'too little memory'
    limit_memory 128M
    works
}

@test "a scout does not take one of the last processes, of a user or of a cgroup" {
    WITHIN=(prlimit --nproc=16)
    stays_out processes 'limit on processes'
    rm plain.*
    WITHIN=(prlimit --nproc=24)
    works
    rm plain.*
    join_group pids
    echo 16 >"$GROUP/pids.max"
    stays_out processes 'limit on processes'
    echo 24 >"$GROUP/pids.max"
    works
}

@test "scouts work under a container's filter, and stay out under one that refuses or kills" {
    # shellcheck disable=SC2206
    WITHIN=("$SCRATCH/confined" $AS_IN_A_CONTAINER)
    works
    WITHIN=("$SCRATCH/confined" deny timer_create)
    stays_out confinement 'refused a step'
    for call in mincore timer_create; do
        WITHIN=("$SCRATCH/confined" kill "$call")
        stays_out filter 'seccomp filter'
        expect "scouts killed for $call" "$(clones)" -eq 1
    done
}

# bats test_tags=full
@test "a scout's writes to huge pages stay its own" {
    HUGE_PAGES=$(</proc/sys/vm/nr_overcommit_hugepages)
    echo $((HUGE_PAGES + 2)) >/proc/sys/vm/nr_overcommit_hugepages || lacking "huge pages"
    works huge-pages
    WITHIN=("$SCRATCH/confined" deny mremap)
    stays_out huge_pages 'huge pages' huge-pages
}

# only_some_of NAMES ALLOWED
only_some_of() {
    local name
    [[ -n $1 ]] || fail "nothing got through" || return
    for name in $1; do
        [[ " $2 " == *" $name "* ]] || fail "$name got through" || return
    done
}

# By the real clock, a busy machine may end any scout early. So this holds that nothing more gets
# through than above, and that scouts did try. The library logs no hints, so the cache shows them.
# bats test_tags=full
@test "the release build confines its scouts likewise" {
    mount_slow_disk 64 volume
    install -m 755 "$BUILD/libforeread.so" "$HERE/release.so"
    cp --preserve=all "$TABLE" "$SLOW"
    install -o "$STRANGER" -d "$SLOW/work/base/1" "$SLOW/work"
    head --bytes=8M /dev/zero >"$SLOW/16385"
    cd "$SLOW/work"
    PRELOAD=$HERE/release.so TABLE=$SLOW/16384 SIGNS=$SLOW/16385
    # shellcheck disable=SC2317 # deeds calls it
    hints() {
        python3 -c 'import ctypes, mmap, sys
file = open(sys.argv[1], "rb")
view = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE)
cached = ctypes.create_string_buffer(len(view) // 4096)
ctypes.CDLL(None).mincore(ctypes.byref(ctypes.c_char.from_buffer(view)), ctypes.c_size_t(len(view)), cached)
print(*(page * 4096 for page, flags in enumerate(cached.raw) if flags & 1), sep="\n")' "$1" | grep .
    }
    leaves_no_trace meddle no-debt
    only_some_of "$(names_that_got_through)" "$HARMLESS"
    leaves_no_trace borrow no-debt
    only_some_of "$(names_that_got_through)" "$LENT"
    leaves_no_trace run-wild no-debt
    expect "wild deeds begun" "$(deeds 0 | wc -l)" -gt 0
    leaves_no_trace calls no-debt
    only_some_of "$(calls_that_got_through)" "$CALLS"
}
