#!/usr/bin/env bats
# The measuring harness: that it runs, refuses what it cannot measure, and leaves nothing behind.
# No test here judges a speed.

# bats file_tags=full
load helpers/common

setup() {
    require /usr/bin/python3
    use_real_clock
    make_scratch
    OPTIONS=(--dir "$SCRATCH" --library "$LIBRARY" --out "$SCRATCH/out")
}

teardown() {
    remove_scratch
}

bench() {
    "$ROOT/tests/bench/run" "${OPTIONS[@]}" --scale 0.02 --repeats 1 "$@"
}

# preloading CODE: builds a library that stands where the shim would.
preloading() {
    cc -shared -fPIC -x c -o "$SCRATCH/other.so" - <<<"$1"
}

nothing_left() {
    run ! grep -F "$SCRATCH" /proc/mounts
    run ! pgrep -f -- "$SCRATCH/foreread-bench"
    run ! compgen -G "$SCRATCH/foreread-bench-*/scratch-*"
}

@test "a file that the harness holds stays in the page cache, and can be evicted afterwards" {
    head -c 1M /dev/urandom >"$SCRATCH/index"
    PYTHONPATH=$ROOT/tests/bench /usr/bin/python3 -B - "$SCRATCH/index" <<'END'
import os
import sys
from pathlib import Path

from harness import cache

file = Path(sys.argv[1])
with cache.held(file), file.open("rb") as handle:
    os.posix_fadvise(handle.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    assert cache.resident_bytes(file) == file.stat().st_size
cache.evict(file)
END
}

@test "a benchmark's result reaches the CSV file and the manual" {
    run bench program/local/tac
    expect status "$status" -le 1
    grep -E '^[0-9.]+,.*,program/local/tac$' "$SCRATCH/out/bench.csv"
    mkdir "$SCRATCH/docs"
    printf 'before\n<!-- %s -->\nstale\n<!-- end -->\nafter\n' programs losses \
        >"$SCRATCH/docs/performance.md"
    "$ROOT/tests/bench/report" --results "$SCRATCH/out" --docs "$SCRATCH/docs"
    grep -E '^\| .tac. \|.* [*]*[0-9]+\.[0-9]{3}' "$SCRATCH/docs/performance.md"
    [[ $(grep -cx 'before\|stale\|after' "$SCRATCH/docs/performance.md") == 4 ]]
    cmp "$SCRATCH/out/bench.csv" "$SCRATCH/docs/charts/bench.csv"
    nothing_left
}

@test "a library that changes what is read stops the benchmark" {
    preloading '#include <sys/syscall.h>
        long syscall(long, ...);
        long read(int fd, char *to, unsigned long size) {
            long got = syscall(SYS_read, fd, to, size);
            if (got > 0) to[0] ^= 1;
            return got;
        }'
    run -2 bench --library "$SCRATCH/other.so" program/local/records-read
    [[ $output == *"WRONG RESULT"* ]]
}

@test "a library that does not load stops the benchmark" {
    echo "not a library" >"$SCRATCH/other.so"
    run -2 bench --library "$SCRATCH/other.so" program/local/tac
    [[ $output == *"cannot be preloaded"* ]]
}

@test "a folder in memory is refused, since no run there is cold" {
    memory=$(mktemp -d /dev/shm/foreread-test.XXXXXX)
    run bench --dir "$memory" program/local/tac
    rm -r "$memory"
    expect status "$status" -eq 2
    [[ $output == *"stays in memory"* ]]
}

@test "a dataset that would not fit is refused before it is made" {
    run -2 bench --scale 1e7 file/local/stride-50
    [[ $output == *"MiB are needed"* ]]
}

@test "an unknown case is named" {
    run -2 bench no-such-case
    [[ $output == *no-such-case* ]]
}

@test "an interrupt stops the server and unmounts the modelled disk" {
    require_root
    [[ -e /dev/fuse && -e /dev/loop-control ]] || lacking "FUSE and loop devices"
    "$ROOT/tests/bench/run" "${OPTIONS[@]}" --scale 0.02 --repeats 1000 postgres/cloud/limit-20 \
        >"$SCRATCH/log" 2>&1 3>&- &
    for _ in {1..1200}; do
        ! pgrep -f -- "-D $SCRATCH/.*/disk/dataset" >/dev/null || break
        sleep 0.05
    done
    mounted=$(grep -cF "$SCRATCH" /proc/mounts || true)
    kill -TERM $!
    wait $! || ended=$?
    expect "disks mounted" "$mounted" -eq 1
    expect status "${ended:-0}" -eq 143
    nothing_left
}

@test "a study writes its figures and charts" {
    /usr/bin/python3 -c 'import matplotlib' || lacking python3-matplotlib
    "$ROOT/examples/janes/run" "${OPTIONS[@]}" --quick --scale 0.0001 --repeats 1
    for series in "no shim" foreread oracle; do
        grep -E "^every third,[0-9.]+,$series,[0-9.]+," "$SCRATCH/out/janes-local.csv"
    done
    grep -q '</svg>' "$SCRATCH/out/janes-local-share.svg"
    grep -q '</svg>' "$SCRATCH/out/janes-local-patterns.svg"
}
