#!/usr/bin/env bats
# Warming: a file that keeps missing is fetched, once, and only where memory has room.
# shellcheck disable=SC2030,SC2031 # one test has data of its own

load helpers/common
load helpers/operator

MIB=1048576

setup_file() {
    make_operator_scratch && make_data "$DATA" 16
}

setup() {
    enter_test_directory
    PLAN=$HERE/plan
    plan_lookups 350 0 16
}

teardown() {
    end_hosts
    [[ -z ${GROUP:-} ]] || find "$GROUP" -depth -type d -delete
}

# plan_lookups COUNT FROM_MIB MIBS [SEED]
plan_lookups() {
    perl -e 'srand $ARGV[3]; printf "%d 8192\n", 8192 * int 128 * ($ARGV[1] + rand $ARGV[2])
        for 1 .. $ARGV[0]' "$1" "$2" "$3" "${4:-1}" >"$PLAN"
}

# look_up [NAME=VALUE...] [WRAPPER...]: cold, under the shim, with the right answer.
look_up() {
    [[ -n ${SAME_STATE:-} ]] || rm -f "$STATE"
    evict "$DATA"
    env FOREREAD_STATE="$STATE" "$@" env LD_PRELOAD="$PRELOAD" "$READER" "$DATA" "$PLAN" >digest || return
    "$READER" "$DATA" "$PLAN" | cmp - digest
}

is_cached() {
    (($(resident_bytes "$DATA") >= $1 * MIB))
}

# The last hints may still be on their way.
expect_warmed() {
    eventually is_cached 12 &&
        expect "bytes warmed" "$(figure .totals.hinted_bytes_by_pattern.warm)" -le $((16 * MIB))
}

expect_held_back() {
    expect "bytes warmed" "$(figure .totals.hinted_bytes_by_pattern.warm)" -eq 0 &&
        expect "bytes cached" "$(resident_bytes "$DATA")" -lt $((5 * MIB)) &&
        expect reason "$(figure '.warming[0].held_back')" = "$1"
}

# The script of a wrapper under which the shim sees the files in ./system for the kernel's own.
# shellcheck disable=SC2016
PRETEND='mount --bind system/cgroups /sys/fs/cgroup && mount --bind system/cgroup /proc/$$/cgroup &&
    mount --bind system/mm /sys/kernel/mm && { [ ! -f system/vmstat ] || mount --bind system/vmstat /proc/vmstat; } &&
    { [ ! -f system/meminfo ] || mount --bind system/meminfo /proc/meminfo; } && exec "$@"'

# look_up_on_system CGROUP_LINES [FILE=TEXT...]
look_up_on_system() {
    local file
    rm -rf system
    mkdir -p system/{cgroups,mm}
    printf '%b\n' "$1" >system/cgroup
    for file in "${@:2}"; do
        mkdir -p "$(dirname "system/${file%%=*}")"
        printf '%b\n' "${file#*=}" >"system/${file%%=*}"
    done
    look_up unshare --mount sh -c "$PRETEND" sh
}

@test "a file that keeps missing is warmed, and stats shows how far" {
    look_up
    expect_warmed
    figure '.warming[0] | .name == env.DATA and .file_bytes == 16777216 and .warmed_bytes > 12e6'
    figure '.totals | .waited_reads < 250 and .used_bytes > 0'
    "$FOREREAD" stats --all --state "$STATE" >table
    grep -E "^$DATA +[0-9]+ +16" table
    grep -E '^(Patterns)? +warm ' table
}

@test "it is left alone when warming is off, when no extra byte is allowed, and after few reads" {
    look_up FOREREAD_WARM=off
    expect "bytes cached" "$(resident_bytes "$DATA")" -lt $((5 * MIB))
    figure '.warming == []'
    look_up FOREREAD_OVERREAD=1
    expect_held_back too_thin
    plan_lookups 100 0 16
    look_up
    expect_held_back unproven
}

@test "observe mode fetches nothing and estimates the gain, and switching on then warms" {
    look_up FOREREAD_MODE=observe
    expect_held_back mode
    figure '.totals | .hints == 0 and .estimated_savable_seconds > .wait_seconds / 4'
    evict "$DATA"
    shimmed FOREREAD_STATE="$STATE" "$READER" "$DATA" "$PLAN" | cmp - digest
    eventually is_cached 12
}

@test "200 short-lived children warm a file once, with a state file and without" {
    # shellcheck disable=SC2016
    local children='for my $child (1 .. 200) { wait if $child > 4; next if fork;
            srand $child; open my $file, "<", shift or die;
            sysseek $file, 8192 * int rand 2048, 0 and sysread $file, my $block, 8192 or die for 1 .. 3;
            exit }
        while (wait > 0) { die if $? }' shared
    for shared in "$STATE" ''; do
        evict "$DATA"
        logged FOREREAD_STATE="$shared" perl -e "$children" "$DATA"
        eventually is_cached 12
        expect "pieces asked for" "$(grep -c ' 262144, POSIX_FADV_WILLNEED' "$TRACE")" -le 64
    done
}

@test "holes and cached pages are not asked for" {
    DATA=$SCRATCH/sparse
    perl -e 'open my $file, ">", shift or die;
        seek $file, $_ << 20, 0 and print $file "x" x (3 << 18) for 0 .. 15' "$DATA"
    fallocate --offset $((MIB - MIB / 4)) --length $((MIB / 4)) "$DATA"
    perl -e 'srand 1; printf "%d 8192\n", (int(rand 12) << 20) + 8192 * int rand 96 for 1 .. 600' >"$PLAN"
    evict "$DATA"
    dd if="$DATA" of=/dev/null bs=1M skip=12 status=none
    CACHED_PART=12M- while_cached "$DATA" same_output "$READER" "$DATA" "$PLAN"
    hints "$DATA" | awk '$2 == 262144' >pieces
    expect "pieces" "$(wc -l <pieces)" -ge 24
    expect "pieces in holes" "$(awk '$1 % 1048576 == 786432' pieces | wc -l)" -eq 0
    expect "pieces that were cached" "$(awk '$1 >= 12 * 1048576' pieces | wc -l)" -eq 0

    # Under a seccomp filter the holes cannot be found.
    evict "$DATA"
    WATCHED=traced same_output FOREREAD_STATE="$STATE" "$READER" "$DATA" "$PLAN"
    figure '.totals.hinted_bytes_by_pattern.warm == 0'
    figure '.warming[0] | .warmed_bytes == 0 and .held_back == "no_room"'

    rm "$STATE"
    look_up
    figure '.warming[0].warmed_bytes == .totals.hinted_bytes_by_pattern.warm
        and .warming[0].warmed_bytes > 6e6'
}

@test "a file that is evicted again and again is not fetched again and again" {
    evict "$DATA"
    for seed in 1 2 3 4 5 6; do
        plan_lookups 300 0 16 $seed
        shimmed FOREREAD_STATE="$STATE" "$READER" "$DATA" "$PLAN" >digest
        "$READER" "$DATA" "$PLAN" | cmp - digest
        evict "$DATA"
    done
    # It gets one more try, after four times the demand.
    figure '.totals.hinted_bytes_by_pattern.warm | . > 12e6 and . <= 2 * 16777216'
    figure '.totals.waited_reads_by_reason.memory > 300'
}

@test "a real cgroup's limit counts, also one further up" {
    local line limit=memory.limit_in_bytes size
    line=$(grep ':memory:' /proc/self/cgroup) || skip "memory is under version 2, which the next test covers"
    GROUP=/sys/fs/cgroup/memory${line##*:}/foreread-test-$$
    mkdir -p "$GROUP/inner"
    # shellcheck disable=SC2016
    local within=(sh -c 'echo $$ >"$0" && exec "$@"' "$GROUP/inner/cgroup.procs")
    [[ -z ${TEST_RUNTIME:-} ]] || skip "a sanitizer's runtime is in the way"
    for size in 16:"expect_held_back no_room" 64:expect_warmed; do
        echo $((${size%%:*} * MIB)) >"$GROUP/$limit"
        look_up "${within[@]}"
        ${size#*:}
    done
}

# fill_group MIB: sets GROUP, and fills it with $SCRATCH/stale, which is read once. WITHIN runs a command there.
fill_group() {
    local line
    [[ -z ${TEST_RUNTIME:-} ]] || skip "a sanitizer's runtime is in the way"
    line=$(grep ':memory:' /proc/self/cgroup) || skip "memory is under version 2, which other tests cover"
    GROUP=/sys/fs/cgroup/memory${line##*:}/foreread-test-$$
    mkdir "$GROUP"
    echo $(($1 * MIB)) >"$GROUP/memory.limit_in_bytes"
    # shellcheck disable=SC2016
    WITHIN=(sh -c 'echo $$ >"$0" && exec "$@"' "$GROUP/cgroup.procs")
    [[ -f $SCRATCH/stale ]] || make_data "$SCRATCH/stale" 64
    [[ -f $SCRATCH/hot ]] || make_data "$SCRATCH/hot" 16
    evict "$SCRATCH/stale" "$SCRATCH/hot"
    "${WITHIN[@]}" cat "$SCRATCH"/{hot,hot,hot,stale} >/dev/null
    expect "bytes in use" "$(<"$GROUP/memory.usage_in_bytes")" -gt $(($1 * MIB * 9 / 10))
}

@test "cache that was read once gives way, and a neighbour's hot pages stay" {
    fill_group 64
    "${WITHIN[@]}" cat "$SCRATCH/hot" >/dev/null
    look_up "${WITHIN[@]}"
    expect_warmed
    expect "the neighbour's bytes" "$(resident_bytes "$SCRATCH/hot")" -ge $((15 * MIB))
}

@test "in a full group, a file that does not fit beside the hot pages is left alone" {
    fill_group 32
    "${WITHIN[@]}" cat "$SCRATCH"/{hot,hot} >/dev/null
    look_up "${WITHIN[@]}"
    expect_held_back no_room
    expect "the neighbour's bytes" "$(resident_bytes "$SCRATCH/hot")" -ge $((15 * MIB))
}

@test "version 2 and the machine: only clean, inactive cache is room" {
    local full=(cgroups/cgroup.controllers=memory cgroups/memory.{max,current}"=1000000000")
    look_up_on_system 0::/ "${full[@]}" 'cgroups/memory.stat=file_dirty 0\ninactive_file 300000000'
    expect_warmed
    look_up_on_system 0::/ "${full[@]}" 'cgroups/memory.stat=file_dirty 250000000\ninactive_file 300000000'
    expect_held_back no_room
    look_up_on_system 0::/ cgroups/cgroup.controllers=memory \
        'meminfo=MemTotal: 8000000 kB\nMemFree: 100000 kB\nInactive(file): 2000000 kB\nDirty: 0 kB'
    expect_warmed
}

# look_up_in_full_group LRU_GEN EVICTED_PAGES REFAULTED_PAGES: nearly a third of it is inactive cache.
look_up_in_full_group() {
    look_up_on_system 0::/ "mm/lru_gen/enabled=$1" cgroups/cgroup.controllers=memory \
        cgroups/memory.{max,current}"=1000000000" \
        "cgroups/memory.stat=file_dirty 0\ninactive_file 300000000\npgsteal $2\nworkingset_refault_file $3"
}

@test "under the multi-generation LRU, inactive cache is room only if what was evicted has stayed away" {
    look_up_in_full_group 0x0007 0 0
    expect_held_back no_room
    look_up_in_full_group 0x0007 1000000 200000
    expect_held_back no_room
    look_up_in_full_group 0x0007 1000000 100
    expect_warmed
    look_up_in_full_group 0x0000 0 0
    expect_warmed

    local machine=(mm/lru_gen/enabled=0x0007 cgroups/cgroup.controllers=memory
        'meminfo=MemTotal: 8000000 kB\nMemFree: 100000 kB\nInactive(file): 2000000 kB\nDirty: 0 kB')
    look_up_on_system 0::/ "${machine[@]}" 'vmstat=pgsteal_file 0\nworkingset_refault_file 0'
    expect_held_back no_room
    look_up_on_system 0::/ "${machine[@]}" 'vmstat=pgsteal_file 1000000\nworkingset_refault_file 0'
    expect_warmed
}

@test "once evicted cache is being read again, no more is taken, however idle it used to be" {
    local refaulted
    for refaulted in 1:expect_warmed "100000:expect_held_back no_room"; do
        look_up_in_full_group 0x0007 0 0
        SAME_STATE=yes look_up_in_full_group 0x0007 1000000000 "${refaulted%:*}"
        ${refaulted#*:}
    done
}

@test "a small container on a large machine leaves a margin of its own size" {
    look_up_on_system 0::/ cgroups/cgroup.controllers=memory cgroups/memory.max=1000000000 \
        cgroups/memory.current=1000 'meminfo=MemTotal: 500000000 kB\nMemFree: 2000000 kB'
    expect_warmed
}

@test "version 2: memory.max and memory.high count at every level" {
    local own=(cgroups/a/b/cgroup.controllers=memory cgroups/a/b/memory.max=max
        cgroups/a/b/memory.high=max cgroups/a/{,b/}memory.current=1000000000)
    look_up_on_system 0::/a/b "${own[@]}" cgroups/a/memory.max=2000000000
    expect_warmed
    # Room for the file, but not for the margin too.
    look_up_on_system 0::/a/b "${own[@]}" cgroups/a/memory.max=1100000000
    expect_held_back no_room
    look_up_on_system 0::/a/b "${own[@]}" cgroups/a/b/memory.high=1000000000
    expect_held_back no_room
}

@test "in a container, the group that is mounted counts" {
    local own=(cgroups/memory/memory.limit_in_bytes=2000000000 cgroups/memory/memory.usage_in_bytes=1000)
    look_up_on_system '4:memory:/docker/1\n0::/' "${own[@]}" 'cgroups/memory/memory.stat=hierarchical_memory_limit 2000000000'
    expect_warmed
    # A tighter one lies above it, whose use cannot be seen.
    look_up_on_system '4:memory:/docker/1\n0::/' "${own[@]}" 'cgroups/memory/memory.stat=hierarchical_memory_limit 1000000000'
    expect_held_back no_room
}

@test "memory that is only available, or that cannot be seen, is no room" {
    look_up_on_system 0::/ cgroups/cgroup.controllers=memory \
        'meminfo=MemTotal: 8000000 kB\nMemFree: 300000 kB\nMemAvailable: 7000000 kB\nActive(file): 7000000 kB\nInactive(file): 0 kB\nDirty: 0 kB'
    expect_held_back no_room
    look_up_on_system 0::/a
    expect_held_back no_room
}
