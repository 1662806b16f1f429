# Takes the commands of a recipe from the page that users read, so that the tests cannot drift from it.

# commands_of PAGE HEADING: prints the blocks of shell under that heading, and fails if there is none.
commands_of() {
    awk -v heading="## $2" '
        /^## / { is_wanted = $0 == heading }
        /^```/ { is_shell = $0 == "```sh"; next }
        is_wanted && is_shell' "$1" | grep .
}
