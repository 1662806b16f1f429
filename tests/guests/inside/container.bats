#!/usr/bin/env bats
# The image of examples/deploy/container under podman, with its default seccomp profile and a limit on memory.
# ../image/build has run the recipe's `docker build`, and the rest of its commands run here.

load guest

# shellcheck disable=SC2034 # for as_server_user
SERVER_USER=(podman exec --user postgres db)

setup() {
    mount_disk ext4
    copy_cluster
}

teardown() {
    show_logs
    podman rm --force db
    umount "$DISK_MOUNT"
}

# docker ARGUMENT...: podman takes Docker's place in the recipe. A container has no network, so it shares
# its socket with the guest. RUN_OPTIONS are added to `docker run`.
docker() {
    case "$1 $2" in
    build*) podman image exists postgres-foreread ;;
    run*)
        # shellcheck disable=SC2086 # they are several words
        podman run --network=none --volume=$DISK_MOUNT/data:/var/lib/postgresql/data \
            --volume=/run/postgresql:/run/postgresql $RUN_OPTIONS "${@:2}" 3>&-
        eventually pg_isready
        ;;
    # This is `foreread top`, which a user would look at and then quit.
    'exec -it') (sleep 3 && echo q) | podman "$@" >"$BATS_TEST_TMPDIR/screen" ;;
    *) podman "$@" ;;
    esac
}

# follow_after_baseline QUERY: times it in the base image, and then follows the recipe.
follow_after_baseline() {
    docker run --detach --name db postgres-debian
    time_without_library "$1"
    podman rm --force db
    export DISK_MOUNT RUN_OPTIONS
    export -f docker eventually fail
    run -0 follow Container
    says "$output" 'has loaded /usr/lib/foreread/libforeread.so'
    grep READS "$BATS_TEST_TMPDIR/screen"
    as_server_user grep -x 'Seccomp:.2' /proc/1/status
}

@test "the recipe for a container, with less memory than the table would take" {
    RUN_OPTIONS=--memory=48m
    follow_after_baseline "$INDEX_SCAN"
    expect limit "$(as_server_user cat /sys/fs/cgroup/memory.max)" -eq $((48 << 20))
    expect_gain 'container of 48 MiB'
    as_server_user grep -x 'oom_kill 0' /sys/fs/cgroup/memory.events
}

@test "scouts run in a container that has memory to spare" {
    RUN_OPTIONS="--memory=256m ${SCOUT_SETTINGS[*]/#/--env=}"
    follow_after_baseline "$NESTED_LOOP"
    expect_scouts_gain 'scouts in a container of 256 MiB'
}
