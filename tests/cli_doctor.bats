#!/usr/bin/env bats
# foreread doctor, on real processes, programs and paths.
# shellcheck disable=SC2016,SC2153 # perl expands these, and start_host sets HOST
# shellcheck disable=SC2030,SC2031 # each test has its own HOSTS

load helpers/common
load helpers/operator

# finds STATUS TEXT ARGUMENT...: and every finding that is not ok is followed by what to do.
finds() {
    run "-$1" "$FOREREAD" doctor "${@:3}"
    says "$output" "$2"
    expect remedies "$(grep -c '^ *-> ' <<<"$output")" -eq "$(grep -cE '^(note|PROBLEM)' <<<"$output")"
}

@test "it shows the library, io_uring, and a path's file system and readahead" {
    finds 0 "the library is $LIBRARY" "$DATA"
    says "$output" "$DATA is on $(findmnt -n -o FSTYPE -T "$DATA" | tail -n 1)"
    local readahead
    readahead=/sys/class/bdi/$(stat -c %Hd:%Ld "$DATA")/read_ahead_kb
    [[ ! -r $readahead ]] || says "$output" "with $(<"$readahead") KiB of readahead"
    finds 1 'is on tmpfs, in memory' /dev/shm
}

@test "its word on io_uring agrees with what the library does" {
    evict "$DATA"
    strace -f -qq -o calls -e trace=io_uring_enter env LD_PRELOAD="$PRELOAD" \
        FOREREAD_BACKEND=io_uring "$READER" "$DATA" "$PLAN"
    if grep -q io_uring_enter calls; then
        finds 0 'io_uring is usable'
    else
        finds 0 'io_uring is not usable'
    fi
    run -0 strace -f -o /dev/null -e inject=io_uring_setup:error=EPERM \
        env FOREREAD_BACKEND=io_uring "$FOREREAD" doctor
    says "$output" 'fadvise is being used in its place'
}

@test "it finds mistakes in the settings" {
    FOREREAD_DEPHT=8 finds 1 'the nearest setting is FOREREAD_DEPTH'
    FOREREAD_WINDOW=huge finds 1 'Give a size'
    FOREREAD_EXCLUDE=data finds 1 'left out by the path settings' "$DATA"
    ln -s "$SCRATCH" link
    FOREREAD_INCLUDE=$HERE/link finds 1 "it leads to $SCRATCH"
    FOREREAD_STATE=$PLAN finds 1 'not a foreread state file'
    finds 1 'cannot be made' --state /no/such/state
}

@test "it shows where scouts may go, with a state file and without" {
    local state
    for state in "$STATE" none; do
        start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$state" FOREREAD_SCOUT=session
        run -0 "$FOREREAD" doctor --pid "$HOST"
        says "$output" 'settings: scout=session'
        says "$output" 'in a session where foreread.scout is on'
    done
    FOREREAD_SCOUT=session FOREREAD_POSTGRES=off run -1 "$FOREREAD" doctor
    says "$output" 'no scout can go'
}

@test "it finds programs that cannot load the library" {
    finds 0 'can load the library' dd
    finds 1 'statically linked' /sbin/ldconfig
    finds 0 'is a script' "$READER"
    install -m 4755 /bin/true setuid
    finds 1 'is setuid' setuid
    install -m 755 /bin/true foreign
    poke foreign 18 S 8
    finds 1 'another architecture' foreign
    require_root
    require setcap
    install -m 755 /bin/true capable
    setcap cap_net_bind_service+p capable
    finds 1 'file capabilities' capable
}

@test "it knows the settings of a process that has overwritten its environment" {
    require_root
    local file
    for file in "$STATE" ''; do
        HOST_CODE='$0 = "x" x 100000' start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$file" \
            FOREREAD_DEPTH=7 FOREREAD_WINDOW='1536 kb' FOREREAD_EXCLUDE=wal FOREREAD_RAET=1M
        run -1 grep -q FOREREAD "/proc/$HOST/environ"
        finds 1 "has loaded $LIBRARY" --pid "$HOST"
        says "$output" 'depth=7 window=1536K'
        says "$output" 'exclude=wal'
        says "$output" 'FOREREAD_RAET is not a setting'
    done
    says "$output" 'it has no state file'
}

@test "it says why a process is not prefetching" {
    start_host
    finds 1 'has not loaded the library' --pid "$HOST"
    start_host LD_PRELOAD=/wrong/libforeread.so
    finds 1 '/wrong/libforeread.so, which cannot be read' --pid "$HOST"
    start_host LD_PRELOAD="$PRELOAD" FOREREAD_DEPTH=deep
    finds 1 'FOREREAD_DEPTH="deep" makes no sense' --pid "$HOST"
    start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$PLAN"
    finds 1 'not a foreread state file' --pid "$HOST"
    HOST_CODE='use Fcntl qw(O_RDONLY O_DIRECT); sysopen FILE, $ENV{DATA}, O_RDONLY | O_DIRECT or die' \
        start_host LD_PRELOAD="$PRELOAD"
    finds 1 "it reads $DATA with direct I/O" --pid "$HOST"
    start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE"
    "$FOREREAD" off --pid "$HOST"
    finds 0 'the mode is off, by a command' --pid "$HOST"
    rm "$STATE"
    finds 1 'has been removed' --pid "$HOST"
}

@test "it does not advise /run for a state file that is there, nor where that is on a disk too" {
    require_root
    mkdir run
    # shellcheck disable=SC2016
    local script='mount "$@" /run && LD_PRELOAD=$PRELOAD FOREREAD_STATE=$0 /bin/true &&
        "$FOREREAD" doctor --state "$0" | grep -A 1 "state file is on a disk"'
    says "$(unshare --mount sh -c "$script" /run/state --bind run)" 'mount a tmpfs'
    says "$(unshare --mount sh -c "$script" "$STATE" --bind run)" 'mount a tmpfs'
    says "$(unshare --mount sh -c "$script" "$STATE" -t tmpfs tmpfs)" 'keep it under /run'
    finds 1 '-> Make that directory' --state /run/no-such-directory/state
}

@test "doctor, stats and the metrics give the version that is loaded, and say when it is not the installed one" {
    local installed version_at=$(((576 << 10) + 252))
    installed=$("$FOREREAD" --version | cut -d ' ' -f 2)
    start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE"
    finds 0 "it runs version $installed, which is the installed one" --pid "$HOST"
    says "$("$FOREREAD" stats --state "$STATE")" "version $installed"
    figure ".loaded_versions == [\"$installed\"] and .installed_version == \"$installed\""

    # The first release recorded no version.
    poke "$STATE" $version_at L 0
    finds 0 "it runs version 0.1.0, but $installed is installed" --pid "$HOST"
    says "$("$FOREREAD" stats --state "$STATE")" "0.1.0 is loaded in 1 process, but $installed is installed"
    figure '.loaded_versions == ["0.1.0"] and .processes[0].version == "0.1.0"'
    "$FOREREAD" stats --prometheus --state "$STATE" >metrics
    grep -Fx "foreread_build_info{state=\"$STATE\",component=\"library\",version=\"0.1.0\"} 1" metrics
    grep -Fx "foreread_build_info{state=\"$STATE\",component=\"command\",version=\"$installed\"} 1" metrics
}

@test "it tells root in a container, who may not trace, to run as the process's user" {
    require_root
    start_host "${AS_NOBODY[@]}" env LD_PRELOAD="$PRELOAD"
    run -1 setpriv --bounding-set=-sys_ptrace,-sys_admin,-perfmon "$FOREREAD" doctor --pid "$HOST"
    says "$output" "docker exec -u $(id -u nobody)"
    run -0 "${AS_NOBODY[@]}" "$FOREREAD" doctor --pid "$HOST"
}

@test "it knows a program for musl from one for glibc" {
    require musl-gcc
    musl-gcc -x c -o for-musl - <<<'int main(void) { return 0; }'
    finds 1 'make musl' ./for-musl
}

@test "it takes a line of a cluster's environment file exactly if pg_ctlcluster does" {
    require pg_ctlcluster
    local line taken=0
    for line in 'FOREREAD_MODE="off"' 'FOREREAD_WINDOW=8 MB' 'FOREREAD_STATE=/run/state' \
        "export FOREREAD_MODE='off'" "FOREREAD_MODE='off" 'FOREREAD_MODE=' $'\xef\xbb\xbf# note' \
        "FOREREAD_MODE=‘off’" 'FOREREAD_MODE=off' "FOREREAD_WINDOW = '8 MB' # it's" \
        $'FOREREAD_DEPTH 8\r' "OTHER='it''s \\' x'" $'  # caf\xe9' ''; do
        printf '%s\n' "$line" >environment
        if perl -MPgCommon -e 'PgCommon::read_conf_file("environment")' 2>/dev/null; then
            finds 0 'pg_ctlcluster can read' environment
            taken=$((taken + 1))
        else
            finds 1 "line 1 of $HERE/environment would keep the server from starting" environment
        fi
    done
    expect "lines taken" $taken -eq 6
    printf '%s\n' "FOREREAD_DEPTH='deep'" "FOREREAD_DEPTH='7'" "FOREREAD_WINDOW='8 MB'" >environment
    finds 0 'depth=7 window=8M' environment
    echo "FOREREAD_MODE='of'" >>environment
    install -D environment etc/15/main/environment
    PG_CLUSTER_CONF_ROOT=$HERE/etc finds 1 'FOREREAD_MODE="of" makes no sense'
}

@test "in an environment file it finds a state file that cannot be made, or none" {
    echo "LD_PRELOAD='$LIBRARY'" >environment
    finds 0 'no off switch' environment
    echo "FOREREAD_STATE='$HERE/gone/state'" >>environment
    finds 1 "state file $HERE/gone/state is in a missing directory" environment
    mkdir -m 755 gone
    finds 0 'Nothing needs doing' environment
    [[ $output != *'off switch'* ]]
    require_root
    chown nobody .
    finds 1 "the server's user cannot make" environment
}

@test "it follows the includes of an environment file as pg_ctlcluster does" {
    require pg_ctlcluster
    mkdir parts
    printf '%s\n' "FOREREAD_DEPTH='5'" "Include = 'parts/ours' # why" "include_if_exists 'nothing'" >environment
    printf '%s\r\n' "FOREREAD_DEPTH='6'" "include'deeper'" >parts/ours
    echo "FOREREAD_DEPTH='7'" >parts/deeper
    finds 0 "depth=$(perl -MPgCommon -e '%set = PgCommon::read_conf_file(shift); print $set{FOREREAD_DEPTH}' \
        "$HERE/environment") " environment
    echo 'FOREREAD_MODE="off"' >parts/deeper
    finds 1 "line 1 of $HERE/parts/deeper would keep the server from starting" environment
    echo "include 'ours'" >parts/deeper
    finds 1 'no file includes itself' environment
    rm parts/deeper
    finds 1 'parts/deeper, which is passed over' environment
    echo "include_dir 'parts'" >environment
    echo "FOREREAD_DEPTH='7'" >parts/ours.conf
    finds 1 "FOREREAD_DEPTH in $HERE/parts/ours.conf has no effect" environment
    says "$output" 'depth=128'
}

@test "a FIFO in the place of a server's environment or options does not hold it up" {
    cp "$(command -v perl)" postgres
    mkfifo environment postmaster.opts
    ./postgres -e 'syswrite STDOUT, "ready"; sleep 100' >ready 3>&- &
    HOSTS+=($!)
    eventually test -s ready
    run -1 timeout 10 "$FOREREAD" doctor --pid "${HOSTS[0]}"
    rm postmaster.opts
    echo "postgres \"-c\" \"config_file=$HERE/postgresql.conf\"" >postmaster.opts
    run -1 timeout 10 "$FOREREAD" doctor --pid "${HOSTS[0]}"
    says "$output" "$HERE/environment is not a regular file"
}

@test "where the library has recorded no verdict on a server, doctor claims only what PG_VERSION shows" {
    cp "$(command -v perl)" postgres
    LD_PRELOAD=$PRELOAD ./postgres -e 'syswrite STDOUT, "ready"; sleep 100' >ready 3>&- &
    HOSTS+=($!)
    eventually test -s ready
    echo 17 >PG_VERSION
    run "$FOREREAD" doctor --pid "${HOSTS[0]}"
    says "$output" 'can be followed in a default build of version 17'
    echo 20 >PG_VERSION
    run "$FOREREAD" doctor --pid "${HOSTS[0]}"
    says "$output" 'not of a known version (13 to 19)'
    [[ $output != *'can be followed'* && $output != *'stays out'* ]]
}

@test "with SIGCHLD ignored, its word on io_uring is the same" {
    diff <("$FOREREAD" doctor "$DATA") <(env --ignore-signal=CHLD "$FOREREAD" doctor "$DATA")
}

@test "it ends with the two things most worth doing, problems first" {
    FOREREAD_DEPHT=8 FOREREAD_RAET=1 FOREREAD_WINDOW=huge finds 1 'Most worth doing' "$DATA"
    expect things "$(grep -cE '^  [0-9]\. ' <<<"$output")" -eq 2
    finds 0 'Nothing needs doing' "$DATA"
}
