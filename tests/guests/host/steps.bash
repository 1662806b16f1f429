# Runs the steps of a build quietly, and keeps the results of those that do not depend on our code.
# CACHE outlasts the run, and WORK does not.

# step NAME COMMAND...: says how long it took, and shows its output only if it fails.
step() {
    local log=$WORK/$1.log start=$SECONDS
    echo "# making $1"
    # In a condition, bash would ignore the failures inside a function. In the background it does not.
    "${@:2}" >"$log" 2>&1 &
    if ! wait $!; then
        tail -n 30 "$log" | cut -c -300 >&2
        echo "Could not make $1." >&2
        exit 1
    fi
    echo "# made $1 in $((SECONDS - start)) s"
}

# cached NAME FUNCTION [ARGUMENT...]: has `FUNCTION DIRECTORY ARGUMENT...` fill $CACHE/NAME, unless the
# same function has done so with the same arguments. A result enters the cache only once it is whole.
cached() {
    local name=$1 made_by
    made_by=$(declare -f bootstrap apt_hook archive "$2" && printf '%s\n' "${@:3}")
    if [[ -f $CACHE/$name/made-by && $(<"$CACHE/$name/made-by") == "$made_by" ]]; then
        return
    fi
    mkdir "$WORK/$name"
    step "$name" "$2" "$WORK/$name" "${@:3}"
    echo "$made_by" >"$WORK/$name/made-by"
    [[ ! -e $CACHE/$name ]] || mv "$CACHE/$name" "$WORK/$name.outdated"
    mv "$WORK/$name" "$CACHE/$name"
}
