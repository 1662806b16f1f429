#!/usr/bin/env bats
# FOREREAD_ variables, as the library takes them.
# shellcheck disable=SC2016,SC2088,SC2154 # texts that no shell expands; bats sets stderr

load helpers/common
load helpers/operator

# means NAME JSON VALUE...: the library takes each value silently, and as this.
means() {
    local name=$1 wanted=$2 value
    for value in "${@:3}"; do
        rm -f "$STATE"
        run -0 shimmed FOREREAD_STATE="$STATE" "FOREREAD_${name^^}=$value" true
        [[ -z $output ]] || fail "$output"
        expect "$name=$value" "$(figure ".processes[0].settings.$name | tojson")" = "$wanted"
    done
}

# refused NAME VALUE...: one line names the variable, the value and what is accepted.
refused() {
    local value
    for value in "${@:2}"; do
        run -0 --separate-stderr shimmed "FOREREAD_$1=$value" echo alive
        expect output "$output" = alive
        expect "lines about $value" "${#stderr_lines[@]}" -eq 1
        says "$stderr" "FOREREAD_$1=\"$value\": expected "
    done
}

@test "words are taken in any case, with blanks, quotes and a carriage return" {
    means mode '"observe"' observe OBSERVE ' Observe ' '"observe"' "' observe '" $'observe\r' \
        $'"observe"\r' $'\xe2\x80\x9cobserve\xe2\x80\x9d'
    means mode '"on"' on true YES 1 '' ' ' '""'
    means mode '"off"' Off FALSE no 0
    means scout '"session"' session SESSION ' "Session" ' $'session\r' sessions 'session # reports only'
    means scout '"on"' on yes
    means scout '"off"' off ''
    means postgres false off No 0
    means backend '"io_uring"' io_uring IO_URING io-uring
}

@test "numbers and sizes are taken as people write them" {
    means window 8388608 8M 8m '8 MB' 8MiB 8mb 8192K 8388608 $'\'8 MiB\'\r' $'8\xc2\xa0MB'
    means window 1572864 1.5M 1.50MB
    means rate 104857600 100M 100MB/s '100 MiB / s' '100 mb/sec'
    means rate null 0 none Off ''
    means depth 10 10 010 ' 10 ' '10 # for the old disks'
    means depth 1000 1000
    means include '"/disk #2"' '/disk #2'
    means overread 4 4 4x
    means exclude '"/a b:/c"' '/a b:/c' ' "/a b" : /c ' $'/a b::/c:\r' '//a b:/c'
}

@test "a value that makes no sense gets one line, and the host runs" {
    refused MODE maybe 2 onn
    refused BACKEND aio
    refused POSTGRES 15
    refused SQLITE 3 pages
    refused SCOUT role observe sess
    refused WARM 2G auto
    refused DEPTH 0 -1 1001 1.5 8K 1,000 18446744073709551617
    refused WINDOW 16 8Q M 1,5M 1.024M 2G -8M '8M 8M' 17179869184G
    refused OVERREAD 0 x
    refused RATE 100 100Mbps fast
    refused INCLUDE '~/data' '$PGDATA/base' ./data /a,/b 'pg_wal # not the WAL'
    refused STATE '~/state'
}

@test "a word for no state file makes none, and a word for on is refused" {
    for value in none NONE off ' "Off" ' 0 false no; do
        run -0 shimmed FOREREAD_STATE="$value" true
        [[ -z $output ]]
        "$FOREREAD" run --state "$value" -- true
    done
    refused STATE on 1 yes
    expect files "$(ls)" = ''
    shimmed FOREREAD_STATE=./off true
    [[ -s off ]]
}

@test "a long value or one with control characters still makes one plain line" {
    run -0 shimmed FOREREAD_MODE=$'a\nb\e[2J' true
    says "$output" 'a?b?[2J'
    run -0 shimmed FOREREAD_INCLUDE="/$(printf 'x%.0s' {1..5000})" true
    expect lines "${#lines[@]}" -eq 1
    says "$output" 'under 4096 bytes'
}

@test "after a bad value nothing is hinted" {
    scan
    expect hints "$(count_hints "$DATA")" -gt 0
    scan FOREREAD_WINDOW=big
    expect hints "$(count_hints)" -eq 0
}

@test "the complaint kills no host whose stderr is a broken pipe, closed or at its size limit" {
    perl -e 'pipe my $out, my $in; close $out; open STDERR, ">&", $in; $SIG{PIPE} = "DEFAULT";
        exec @ARGV' env LD_PRELOAD="$PRELOAD" FOREREAD_MODE=bad true
    shimmed FOREREAD_MODE=bad true 2>&-
    (ulimit -f 0 && shimmed FOREREAD_MODE=bad true 2>log)
}

@test "include and exclude choose the files" {
    local glob
    for glob in "$DATA" "$SCRATCH" "$SCRATCH/" / '*ta' data '/*/d?t[a-c]' '/no:*/[!x]at\a'; do
        scan FOREREAD_INCLUDE="$glob"
        expect "hints with $glob included" "$(count_hints "$DATA")" -gt 0
    done
    for glob in "${DATA%a}" ata /data '*/DATA' '*/[!d]ata' '*/dat[' "$DATA/x"; do
        scan FOREREAD_INCLUDE="$glob"
        expect "hints with only $glob included" "$(count_hints "$DATA")" -eq 0
    done
    scan FOREREAD_INCLUDE="$SCRATCH" FOREREAD_EXCLUDE=data
    expect "hints when excluded" "$(count_hints "$DATA")" -eq 0
}

@test "a setuid program takes no settings from its caller" {
    require_root
    [[ -z ${TEST_RUNTIME:-} ]] || skip "the sanitizer's runtime cannot be preloaded here"
    echo 'int main(void) { return 0; }' |
        cc -x c - -x none -Wl,--no-as-needed "$LIBRARY" -o linked
    run -0 "${AS_NOBODY[@]}" env FOREREAD_MODE=bad ./linked
    says "$output" FOREREAD_MODE
    chmod u+s linked
    run -0 "${AS_NOBODY[@]}" env FOREREAD_MODE=bad FOREREAD_STATE="$STATE" ./linked
    [[ -z $output && ! -e $STATE ]]
}

@test "the man pages and the manual give every setting and its default" {
    local flag variable default count=0
    while read -r flag variable default; do
        grep -qF -- "\\-\\-$flag" "$ROOT/docs/man/foreread.1" || fail "foreread.1 lacks --$flag"
        expect "$variable in foreread.7" "Default: $default." = \
            "$(sed -n "/^\\.B $variable\$/,\$p" "$ROOT/docs/man/foreread.7" | grep -m 1 ^Default)"
        grep -qE "^\\| \`$variable\` .*\\| \`?$default\`? \\|\$" "$ROOT/docs/operating.md" ||
            fail "operating.md lacks $variable with $default"
        count=$((count + 1))
    done < <("$FOREREAD" --help | sed -En 's/^  --([a-z]+) .*(FOREREAD_.*) \(default: (.*)\)/\1 \2 \3/p')
    expect settings "$count" -eq 13
}

@test "the defaults in --help are those in force" {
    local defaults
    mapfile -t defaults < <("$FOREREAD" --help |
        sed -En '/INCLUDE|EXCLUDE|STATE/!s/.*(FOREREAD_.*) \(default: (.*)\)/\1=\2/p')
    shimmed FOREREAD_STATE="$STATE" true
    shimmed FOREREAD_STATE="$STATE" "${defaults[@]}" true
    figure '.processes | length == 2 and .[0].settings == .[1].settings'
}
