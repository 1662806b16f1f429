# Boots a guest under QEMU's software emulation, which needs no support from the machine.
#
# An emulated processor is so slow that the library would find its own work too dear, and stand aside. So a
# guest's clock counts instructions, at one a nanosecond, and skips the time in which the guest is idle.
# That works only if a guest never waits for the outside, so it has no disk and no network: all its files
# are in memory, and ../inside/disk.bash models a disk there. As a result, the load on this machine does not
# change what a guest measures.

# gather_files DIRECTORY ARCHITECTURE: adds all that a guest needs of ours.
gather_files() {
    mkdir -p "$1/source/tests/guests" "$1/etc/systemd/system"
    cp -r "$ROOT/tests/helpers" "$1/source/tests"
    cp -r "$HERE/inside" "$1/source/tests/guests"
    cp -r "$WORK/package-$2" "$1/package"
    cp "$HERE/inside/init" "$1"
    cp "$HERE/inside/guest.service" "$1/etc/systemd/system"
}

# boot DIRECTORY ARCHITECTURE LINUX SUITES: prints the guest's console until it has switched itself off.
boot() {
    local kernel=$CACHE/kernel-$3-$2 machine console
    case $2 in
    amd64) machine=(qemu-system-x86_64 -cpu 'Nehalem,+rdrand') console=ttyS0 ;;
    arm64) machine=(qemu-system-aarch64 -machine virt -cpu neoverse-n1) console=ttyAMA0 ;;
    esac
    gather_files "$1/files" "$2"
    archive "$1/files" | cat "$CACHE/system-$2/system.cpio" "$kernel/modules.cpio" - >"$1/initrd"
    timeout --foreground 1h "${machine[@]}" -accel tcg -icount shift=0,sleep=off -rtc clock=vm -m 4G \
        -nodefaults -no-reboot -display none -serial stdio -kernel "$kernel/vmlinuz" -initrd "$1/initrd" \
        -append "console=$console quiet panic=-1 mitigations=off tsc=reliable systemd.show_status=no \
            systemd.unit=guest.service systemd.setenv=LINUX=$3 systemd.setenv=SUITES=${4// /,}" </dev/null
}

# run_guest NAME ARCHITECTURE LINUX SUITES: leaves the guest's console, with its results in TAP, in a file.
run_guest() {
    local directory=$WORK/$1 console=$WORK/$1.console start=$SECONDS
    mkdir -p "$directory"
    echo "# booting $1"
    boot "$directory" "${@:2}" 2>&1 |
        sed -E "s/\r//g; s/^((not )?ok [0-9]+) /\1 $1: /; s/^# gain: /&$1: /" >"$console" || true
    rm -f "$directory/initrd"
    grep -Eq '^(# all tests have passed$|not ok )' "$console" ||
        echo "not ok 0 $1: the guest runs its suites to their end" >>"$console"
    echo "# $1 has ended after $((SECONDS - start)) s"
}
