#!/usr/bin/env bats
# Debian's own cluster on ext4, with the parts of the library that depend most on the kernel and the processor.

load guest

setup() {
    mount_disk ext4
}

teardown() {
    end_test
    sysctl vm.nr_hugepages=0
    modprobe --remove null_blk
}

@test "the recipe for Debian" {
    debian_recipe_gains "Debian's cluster on ext4"
    run -0 as_server_user foreread stats --postgres dbname=postgres
    says "$output" public.orders
}

# On a faster disk, the waits for the catalogs earn less time for watching them.
@test "a new session's first scan is fetched for, though the catalogs are cold too" {
    umount "$DISK_MOUNT"
    modprobe --remove null_blk
    LATENCY_MS=1 mount_disk ext4
    place_cluster
    start_cluster
    local answer_without_library
    answer_without_library=$(sql "$INDEX_SCAN")
    follow 'Debian and Ubuntu'
    drop_cache
    expect answer "$(sql "$INDEX_SCAN")" = "$answer_without_library"
    expect "blocks used, of 400" "$(figure '.totals.used_bytes / 8192 | floor')" -ge 360
}

@test "scouts fetch for a nested loop" {
    debian_scouts_gain scouts
}

@test "scouts fetch where shared memory is in huge pages" {
    sysctl vm.nr_hugepages=16
    debian_scouts_gain 'scouts in huge pages'
    grep -q anon_hugepage "/proc/$(server_pid)/maps"
}

@test "hints go by io_uring from Linux 6.5, and by fadvise before" {
    add_settings FOREREAD_BACKEND=io_uring
    debian_recipe_gains 'io_uring asked for'
    if dpkg --compare-versions "$LINUX" ge 6.5; then
        figure '.totals.fallback_hints == 0'
    else
        figure '.totals | .fallback_hints == .hints'
    fi
}

@test "a failed check or a wild pointer in the library leaves the answer right, and is reported" {
    place_cluster
    start_cluster
    time_without_library
    local kind
    for kind in index pointer; do
        cp "$RECIPES/postgres.env" "$PG_CONFIGURATION/environment"
        add_settings LD_PRELOAD=/package/libforeread.so TEST_FAULT=$kind
        systemctl stop postgresql@15-main
        rm -f /run/postgresql/foreread.state
        start_cluster
        expect "internal faults before the scan" "$(figure .totals.internal_faults)" -eq 0
        drop_cache
        expect answer "$(sql "$INDEX_SCAN")" = "$PLAIN_ANSWER"
        expect "internal faults" "$(figure .totals.internal_faults)" -eq 1
        run -1 foreread doctor --pid "$(server_pid)"
        says "$output" 'a fault of its own in 1 process'
    done
    run -1 grep 'terminated by signal' /var/log/postgresql/postgresql-15-main.log
}
