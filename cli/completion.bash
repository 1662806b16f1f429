# Bash completion for foreread(1).
# shellcheck shell=bash

_foreread_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# Where the command of `foreread run` or `trial` begins, if that is at or before the cursor.
_foreread_command_start() {
    local at
    for ((at = 2; at <= COMP_CWORD; at++)); do
        case ${COMP_WORDS[at]} in
        --) ((at < COMP_CWORD)) && echo $((at + 1)) && return ;;
        --report | --json | --help) ;;
        --scout) [[ ${COMP_WORDS[1]} == trial ]] || { [[ ${COMP_WORDS[++at]-} == = ]] && ((at++)); } ;;
        -*) [[ ${COMP_WORDS[++at]-} == = ]] && ((at++)) ;;
        *) echo "$at" && return ;;
        esac
    done
    return 1
}

_foreread() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split start
    _init_completion -s || return

    if ((cword == 1)); then
        _foreread_offer 'run stats top on off observe reset doctor trial --help --version'
        return
    fi
    if [[ ${words[1]} == run || ${words[1]} == trial ]] && start=$(_foreread_command_start); then
        _command_offset "$start"
        return
    fi

    # Only the --scout of run takes a value.
    [[ ${words[1]} == run || $prev != --scout ]] || prev=
    case $prev in
    --mode) _foreread_offer 'on observe off' ;;
    --backend) _foreread_offer 'fadvise io_uring' ;;
    --postgres) [[ ${words[1]} != run ]] || _foreread_offer 'on pages off' ;;
    --sqlite | --warm) _foreread_offer 'on off' ;;
    --scout) _foreread_offer 'on session off' ;;
    --state | --include | --exclude | --evict) _filedir ;;
    --pid) _pids ;;
    --depth | --window | --overread | --rate | --interval | --for) ;;
    *)
        case ${words[1]} in
        run)
            _foreread_offer "--report --help $("${words[0]}" --help |
                sed -n 's/^  \(--[a-z]*\) .*/\1/p')"
            ;;
        stats) _foreread_offer '--state --pid --all --json --prometheus --postgres --help' ;;
        trial) _foreread_offer '--evict --for --postgres --scout --json --state --pid --help' ;;
        top) _foreread_offer '--state --pid --interval --postgres --help' ;;
        on | off | observe | reset) _foreread_offer '--state --pid --help' ;;
        doctor) if [[ $cur == -* ]]; then _foreread_offer '--state --pid --postgres --for --help'; else _filedir; fi ;;
        esac
        ;;
    esac
}

complete -F _foreread foreread
