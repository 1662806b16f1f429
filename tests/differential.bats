#!/usr/bin/env bats
# Random sequences of file calls give the same results with and without the shim.
# For a longer search: SEEDS="$(seq 1000)" bats tests/differential.bats

load helpers/common
load hosts/scenario

@test "random file calls give the same results, errno, offsets and data" {
    for seed in ${SEEDS:-1 2 3 4}; do
        echo "seed $seed"
        holds random_calls "$seed"
        expect "calls" "$(wc -l <"$BATS_TEST_TMPDIR/plain.out")" -gt 1000
    done
}

@test "the random calls themselves are prefetched" {
    require strace
    traced "$HOST" random_calls "$DATA" 1 >/dev/null
    # A hint of the shim covers whole pages. The host's own are shorter than two, and unaligned.
    expect "hints" "$(grep -v "<$DATA>" "$TRACE" | grep WILLNEED |
        awk -F', ' '$2 % 4096 == 0 || $3 >= 8192' | wc -l)" -gt 20
}
