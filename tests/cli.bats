#!/usr/bin/env bats
# foreread run, the mode commands, and mistakes on the command line.
# shellcheck disable=SC2016,SC2154 # inner shells expand these; bats sets stderr

load helpers/common
load helpers/operator

# mistake STATUS MESSAGE ARGUMENT...
mistake() {
    run "-$1" --separate-stderr "$FOREREAD" "${@:3}"
    says "$stderr" "$2"
    expect stdout "$output" = ''
}

@test "--help and --version" {
    run -0 "$FOREREAD" --version
    expect version "$output" = "foreread $(sed -En '1s/.*\((.*)\).*/\1/p' "$ROOT/debian/changelog")"
    grep -E "^## ${output#* } \([0-9]{4}-[0-9]{2}-[0-9]{2}\)$" "$ROOT/CHANGELOG.md"
    "$FOREREAD" --help >help
    run -1 grep '.\{81\}' help
    "$FOREREAD" stats --help | cmp - help
    run -1 bash -c '"$0" --help >/dev/full' "$FOREREAD"
}

@test "mistakes name their cause and fail" {
    mistake 2 'a command is needed'
    mistake 2 'did you mean "stats"' stat
    mistake 2 'foreread run -- COMMAND' psql
    mistake 2 'no option --yaml' stats --yaml
    mistake 2 'no option -x' off -x
    mistake 2 '--state needs a value' off --state
    mistake 2 'takes no value' stats --json=yes
    mistake 2 'only one of --json' stats --json --prometheus
    mistake 2 'only one of --state' stats --state a --pid 1
    mistake 2 'expected one process id' stats --pid '1 2'
    mistake 2 'takes no argument "1234"' off 1234
    mistake 2 'expected seconds' top --interval 0
    mistake 1 'no process 2147483647' stats --pid 2147483647
    mistake 1 'has not loaded the library' off --pid $$
    mistake 1 'not a foreread state file' off --state "$PLAN"
    mistake 1 'No such file' doctor /no/such
    mistake 125 'run needs a command' run --depth 8
    mistake 125 '--window "8Q": expected a size' run --window 8Q -- echo ran
    mistake 125 '--state needs a value' run --state -- echo ran
    mistake 125 'no option --dpeth' run --dpeth 8 -- echo ran
    mistake 125 'directory does not exist' run --state /no/such -- echo ran
    mistake 126 'Permission denied' run -- "$PLAN"
    mistake 127 'cannot run no-such-command' run --report -- no-such-command
}

@test "run prefetches, silently" {
    evict "$DATA"
    PRELOAD='' run -0 traced "$FOREREAD" run "$READER" "$DATA" "$PLAN"
    expect output "$output" = "$(cat "$SCRATCH/digest")"
    expect hints "$(count_hints "$DATA")" -gt 0
}

@test "each flag overrides its variable, and a relative state file holds after a cd" {
    FOREREAD_DEPTH=nonsense FOREREAD_EXCLUDE=/old "$FOREREAD" run --mode=Observe --backend io_uring \
        --postgres no --depth 7 --window '2 MB' --overread 3 --rate 1M/s --include /a \
        --exclude /b --exclude /c --scout Session --state state -- env -C / true
    figure '[.processes[] | [.settings[]]] ==
        [range(2) | ["observe", "io_uring", false, 7, 2097152, 3, 1048576, "/a", "/b:/c", "session"]]'
}

@test "run keeps LD_PRELOAD, and holds one copy of the library" {
    run -0 env LD_PRELOAD=libm.so.6 "$FOREREAD" run -- "$FOREREAD" run -- printenv LD_PRELOAD
    expect LD_PRELOAD "$output" = "libm.so.6:$LIBRARY"
}

@test "run works from a directory with a space, and says when the library is missing" {
    mkdir 'my tools'
    cp "$FOREREAD" 'my tools'
    FOREREAD='my tools/foreread' mistake 125 'cannot find libforeread.so' run true
    cp "$LIBRARY" 'my tools'
    'my tools/foreread' run grep -q 'my tools/libforeread.so' /proc/self/maps
}

@test "run points out an unknown name, and leaves a bad variable to the library" {
    run -0 env FOREREAD_WINDOWS=1M foreread_mode=off "$FOREREAD" run true
    says "$output" 'FOREREAD_WINDOWS is not a setting and is ignored; the nearest is FOREREAD_WINDOW'
    says "$output" 'the nearest is FOREREAD_MODE'
    run -0 --separate-stderr env FOREREAD_DEPTH=deep "$FOREREAD" run echo ran
    expect result "$output ${#stderr_lines[@]}" = 'ran 1'
}

@test "run passes on the exit status, death by a signal, and signal dispositions" {
    local report
    for report in --mode=on --report; do
        run -42 "$FOREREAD" run $report -- sh -c 'exit 42'
        perl -e 'system @ARGV; exit($? != 10)' "$FOREREAD" run $report -- sh -c 'kill -USR1 $$'
        local launcher=(env --ignore-signal=CHLD --ignore-signal=HUP --block-signal=USR2)
        local show=(grep '^Sig[BI]' /proc/self/status)
        expect signals "$("${launcher[@]}" "$FOREREAD" run $report "${show[@]}")" = \
            "$("${launcher[@]}" "${show[@]}")"
    done
}

@test "run --report passes a signal on, still reports, and leaves no file behind" {
    mkdir runtime
    HOST_CODE='$SIG{TERM} = sub { exit 7 }' \
        start_host XDG_RUNTIME_DIR="$HERE/runtime" "$FOREREAD" run --report --
    [[ -n $(ls runtime) ]]
    kill -TERM "$HOST"
    local status=0
    wait "$HOST" || status=$?
    expect status $status -eq 7
    says "$(cat host.err)" Reads
    [[ -z $(ls runtime) ]]
}

@test "run --report covers all the command's processes, and dd, which closes stderr" {
    run -0 --separate-stderr "$FOREREAD" run --report -- \
        dd if="$DATA" of=/dev/null bs=8k count=1000 status=none
    says "$stderr" 'Reads     1000,'
    expect stdout "$output" = ''
    # What the file held before is not this run's.
    for _ in 1 2; do
        run -0 "$FOREREAD" run --report --state "$STATE" -- sh -c \
            'for n in 100 200; do dd if="$0" of=/dev/null count=$n status=none; done' "$DATA"
        says "$output" 'Reads     300,'
    done
}

@test "run --report says so when the program cannot load the library" {
    run -0 "$FOREREAD" run --report -- /sbin/ldconfig --version
    says "$output" 'no process used the library'
}

@test "observe fetches nothing, and bounds the waiting that could be saved" {
    scan FOREREAD_STATE="$STATE" FOREREAD_MODE=observe
    expect hints "$(count_hints)" -eq 0
    figure '.totals | .hints == 0 and .estimated_savable_seconds > 0
        and .estimated_savable_seconds <= .wait_seconds'
    "$FOREREAD" stats --state "$STATE" | grep '^Savable  *at most '
}

@test "off, observe and on take effect in a running process, and override FOREREAD_MODE" {
    mkfifo orders replies
    traced FOREREAD_STATE="$STATE" FOREREAD_MODE=off perl -e 'open my $file, "<", shift or die;
        $| = 1; print "$$\n";
        while (<STDIN>) {
            sysseek $file, $_ * 57344, 0 and sysread $file, my $block, 8192 for 1 .. 400;
            print "done\n";
        }' "$DATA" <orders >replies 3>&- &
    local job=$! pid mode before orders replies
    exec {orders}>orders {replies}<replies
    read -r pid <&"$replies"
    for mode in on off on observe; do
        run -0 "$FOREREAD" $mode --pid "$pid"
        says "$output" "now $mode for 1 live process"
        before=$(count_hints)
        evict "$DATA"
        echo >&"$orders"
        read -r <&"$replies"
        expect "hints when $mode" "$(count_hints)" "$([[ $mode == on ]] && echo -gt || echo -eq)" "$before"
    done
    exec {orders}>&-
    wait $job
}

@test "root never leaves a file that the server cannot open" {
    require_root
    chown nobody .
    local command
    for command in on off observe stats; do
        mistake 1 'does not exist' $command --state "$STATE"
    done
    run -0 "$FOREREAD" doctor --state "$STATE"
    mistake 125 'run this as that user' run --state "$STATE" true
    [[ ! -e $STATE ]]
    "${AS_NOBODY[@]}" "$FOREREAD" run --state "$STATE" true
    FOREREAD_STATE=$STATE "$FOREREAD" off
    expect owner "$(stat -c '%U %a' "$STATE")" = 'nobody 600'
    figure '.mode == "off"'
}

@test "--pid serves the owner, and root also in a container or after the file's removal" {
    require_root
    chown nobody .
    start_host "${AS_NOBODY[@]}" "$FOREREAD" run --state "$STATE" --
    "${AS_NOBODY[@]}" "$FOREREAD" observe --pid "$HOST"
    rm "$STATE"
    "$FOREREAD" stats --json --pid "$HOST" | jq -e '.mode == "observe"'

    mkdir private
    start_host unshare --mount --pid --fork --kill-child --mount-proc sh -c \
        'mount -t tmpfs tmpfs private && exec "$@"' - "$FOREREAD" run --state private/state --
    local inner
    inner=$(grep -ls "^PPid:.$HOST\$" /proc/[0-9]*/status | cut -d / -f 3)
    "$FOREREAD" stats --json --pid "$inner" | jq -e ".processes[0] | .live and .pid == $inner"
}

@test "reset ends a mode set by command, and until then stats and doctor show the conflict" {
    attach_off() { start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE" FOREREAD_MODE=off; }
    attach_off
    "$FOREREAD" on --state "$STATE"
    end_hosts
    attach_off
    figure '.mode == "on" and .mode_conflict'
    says "$("$FOREREAD" stats --state "$STATE")" 'FOREREAD_MODE=off is overridden'
    says "$("$FOREREAD" doctor --state "$STATE")" '1. Run `foreread reset`'
    says "$("$FOREREAD" doctor --pid "$HOST")" 'overrides FOREREAD_MODE=off'
    "$FOREREAD" reset --state "$STATE"
    figure '.mode == "off" and (.mode_conflict or .mode_by_command | not)'
    scan FOREREAD_STATE="$STATE" FOREREAD_MODE=off
    expect hints "$(count_hints)" -eq 0
}

@test "off mode goes on counting the waits" {
    shimmed FOREREAD_STATE="$STATE" true
    "$FOREREAD" off --state "$STATE"
    scan FOREREAD_STATE="$STATE"
    expect hints "$(count_hints)" -eq 0
    figure ".totals | .waited_reads == $(wc -l <"$PLAN") and .wait_seconds > 0
        and .waited_reads_by_reason.mode == .waited_reads"
}

@test "off reaches a process whose state file was removed, or fails and says how to" {
    require_root
    mkdir -m 777 shared
    STATE=$HERE/shared/state
    local as_user=("${AS_NOBODY[@]}" env LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE")
    mode_of_host() { "$FOREREAD" stats --json --pid "$HOST" | jq -r .mode; }
    start_host "${as_user[@]}"
    rm "$STATE"
    "$FOREREAD" observe --state "$STATE"
    expect "mode with no file in its place" "$(mode_of_host)" = observe

    "${as_user[@]}" true
    run -1 "${AS_NOBODY[@]}" "$FOREREAD" off --state "$STATE"
    says "$output" "process $HOST cannot be reached"
    says "$output" 'Run this as root, or restart it'
    expect "mode after a refusal" "$(mode_of_host)" = observe
    says "$("$FOREREAD" stats --state "$STATE" 2>&1)" "process $HOST is left out"
    run -1 "$FOREREAD" doctor --state "$STATE"
    says "$output" "process $HOST still uses"

    (cd shared && "$FOREREAD" off --state ./state)
    expect mode "$(mode_of_host)" = off
    figure '.mode == "off"'

    start_host "${as_user[@]}"
    mv "$STATE" "$STATE.old"
    "${as_user[@]}" true
    says "$("$FOREREAD" off --state "$STATE" 2>&1)" "process $HOST was not switched, since it uses $STATE.old"
}

# In namespaces of its own, so that a bare command can find nothing but what this test starts.
@test "with no file named, the commands find the one in use, or name the choices" {
    require_root
    cat >script <<'END'
set -x
mount -t tmpfs tmpfs /run
host() {
    env LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$PWD/$1" perl -e 'fork; syswrite STDOUT, "up"; sleep 60' >"$1.up" &
    until [ -s "$1.up" ]; do sleep 0.02; done
}
"$FOREREAD" stats 2>none; echo $? >>statuses
mkdir /run/postgresql
env LD_PRELOAD="$PRELOAD" FOREREAD_STATE=/run/postgresql/foreread.state true
"$FOREREAD" stats >usual; echo $? >>statuses
rm -r /run/postgresql
host first
"$FOREREAD" off >one; echo $? >>statuses
setpriv --reuid=nobody --regid=nogroup --clear-groups "$FOREREAD" on; echo $? >>statuses
host second
"$FOREREAD" observe 2>several; echo $? >>statuses
END
    unshare --pid --fork --mount-proc sh script 3>&-
    expect statuses "$(xargs <statuses)" = '2 0 0 2 2'
    says "$(<none)" 'which state file'
    says "$(<usual)" /run/postgresql/foreread.state
    says "$(<one)" "$HERE/first"
    expect choices "$(grep -cE -- "--pid [0-9]+ uses $HERE/(first|second)$" several)" -eq 2
    STATE=first figure '.mode == "off"'
    STATE=second figure '.mode_by_command | not'
}
