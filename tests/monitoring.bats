#!/usr/bin/env bats
# The alert rules and the dashboard of examples/deploy/monitoring. A real Prometheus scrapes the
# command's output from a real node exporter. Both listen on loopback, on ports that the kernel picks.
# shellcheck disable=SC2016 # jq and Grafana expand these

# bats file_tags=full
load helpers/common
load helpers/operator

MONITORING=$ROOT/examples/deploy/monitoring

# start_daemon COMMAND...: sets ADDRESS to where it listens. teardown ends it.
start_daemon() {
    local log=$HERE/$1.log
    "$@" --web.listen-address=127.0.0.1:0 >"$log" 2>&1 3>&- &
    HOSTS+=($!)
    eventually grep -q 'msg="Listening on" address=' "$log"
    ADDRESS=$(grep -m 1 -oP 'msg="Listening on" address=\K\S+' "$log")
}

start_monitoring() {
    mkdir textfiles
    start_daemon prometheus-node-exporter --collector.disable-defaults --collector.textfile \
        --collector.textfile.directory="$HERE/textfiles"
    cat >prometheus.yml <<END
global: {scrape_interval: 500ms, evaluation_interval: 500ms}
rule_files: ["$MONITORING/alerts.yml"]
scrape_configs: [{job_name: node, static_configs: [{targets: ["$ADDRESS"]}]}]
END
    start_daemon prometheus --config.file=prometheus.yml --storage.tsdb.path="$TRACES/tsdb"
    PROMETHEUS=http://$ADDRESS
}

# ask PATH [NAME=VALUE]
ask() {
    curl --silent --show-error --noproxy '*' --get ${2:+--data-urlencode "$2"} "$PROMETHEUS/api/v1/$1"
}

# has_data QUERY: it parses, and gives at least one sample that is a number.
has_data() {
    ask query "query=$1" | jq --exit-status 'any(.data.result[]?.value[1]; test("^-?[0-9]"))' >/dev/null 2>&1
}

# Writes the metrics as the recipe does, and waits until Prometheus has them.
publish() {
    "$FOREREAD" stats --prometheus --state "$STATE" >textfiles/foreread.new
    mv textfiles/foreread.new textfiles/foreread.prom
    eventually has_data "foreread_reads_total == $(figure .totals.reads)"
}

# dashboard JQ_FILTER: with Grafana's variables filled in.
dashboard() {
    jq --raw-output "$1" "$MONITORING/dashboard.json" |
        sed "s|\\\$instance|.+|g; s|\\\$state|$STATE|g; s|\\\$__rate_interval|5m|g"
}

# rules JQ_FILTER
rules() {
    ask rules | jq --raw-output --exit-status "[.data.groups[].rules[]] | $1"
}

@test "each alert has a unit test, and fires and stays quiet as that says" {
    require promtool
    promtool test rules "$MONITORING/alerts_test.yml"
    diff <(grep -oP 'alert: \K\w+' "$MONITORING/alerts.yml" | sort) \
        <(grep -oP -- '- alertname: \K\w+' "$MONITORING/alerts_test.yml" | sort -u)
}

@test "each query of the dashboard returns data, and the alerts see the real metrics" {
    require prometheus prometheus-node-exporter curl
    local queries query
    start_monitoring
    start_host LD_PRELOAD="$PRELOAD" FOREREAD_STATE="$STATE"
    # A rate needs two samples that differ.
    for _ in 1 2; do
        scan FOREREAD_STATE="$STATE"
        publish
    done
    run -1 has_data node_textfile_scrape_error==1

    mapfile -t queries < <(dashboard '.panels[].targets[].expr')
    expect queries "${#queries[@]}" -ge "$(dashboard '.panels | length')"
    for query in "${queries[@]}"; do
        has_data "$query" || fail "$query: $(ask query "query=$query")"
    done
    mapfile -t queries < <(dashboard '.templating.list[] | select(.type == "query").query')
    expect variables "${#queries[@]}" -eq 2
    for query in "${queries[@]}"; do
        [[ $query =~ ^label_values\((.*),\ ([a-z]+)\)$ ]]
        ask "label/${BASH_REMATCH[2]}/values" "match[]=${BASH_REMATCH[1]}" | jq --exit-status '.data[0]'
    done

    # The rules' own tests make up their series, so they would not notice a change of name or label.
    mapfile -t queries < <(rules '.[].query' | grep -oP '\b(foreread|node)_\w+(\{.*?\})?' | sort -u)
    expect series "${#queries[@]}" -ge "$(rules length)"
    for query in "${queries[@]}"; do
        has_data "$query" || fail "no series $query"
    done
    eventually rules 'all(.health == "ok" and .state == "inactive")'

    "$FOREREAD" off --state "$STATE"
    poke "$STATE" 112 Q 1                        # an internal fault
    poke "$STATE" $(((576 << 10) + 192 + 60)) L 1 # the version of the first process's library
    publish
    touch --date='1 hour ago' textfiles/foreread.prom
    eventually rules '[.[] | select(.state != "inactive").name]
        == ["ForereadInternalFault", "ForereadModeLeftOff", "ForereadLibraryOutdated", "ForereadMetricsStale"]'
}
