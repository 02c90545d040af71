# Runs the checks of .ci/run, some of them side by side, and remembers which have failed.

stamps=$cache/passed
failed=()
declare -A running=()

# With job control, each job is a process group, so all that it has started can be ended with it.
set -m
trap 'for job in "${!running[@]}"; do kill -- "-$job" 2>/dev/null || true; done; rm -rf "$scratch"' EXIT

# timed NAME COMMAND...
timed() {
    local began=$SECONDS status=0
    printf '\n== %s (%d s in)\n' "$1" "$began"
    "${@:2}" </dev/null || status=$?
    printf -- '-- %s: exit status %d after %d s\n' "$1" "$status" $((SECONDS - began))
    return "$status"
}

# check NAME COMMAND...: runs the command now.
check() { timed "$@" || failed+=("$1"); }

# require NAME COMMAND...: runs a command without which nothing further can be checked.
require() { timed "$@" || { failed+=("$1") && conclude; }; }

# start NAME COMMAND...: runs the command in the background. `finish` waits for it and prints its output.
start() {
    timed "$@" >"$scratch/$1.log" 2>&1 &
    running[$!]=$1
}

finish() {
    local job
    for job in "${!running[@]}"; do
        wait "$job" || failed+=("${running[$job]}")
        cat "$scratch/${running[$job]}.log"
        unset "running[$job]"
    done
}

# start_if_changed NAME COMMAND... -- PATH...: as `start`, unless the command has passed on these files before.
start_if_changed() {
    local name=$1 command=() hash
    shift
    while [ "$1" != -- ]; do command+=("$1") && shift; done
    if ! hash=$({ echo "${command[*]}" && describe_inputs "${@:2}"; } | sha256sum | cut -c-32); then
        start "$name" "${command[@]}"
    elif [ -e "$stamps/$hash" ]; then
        printf '\n== %s: skipped, as it has passed on the same files\n' "$name"
    else
        start "$name" stamp_on_success "$stamps/$hash" "${command[@]}"
    fi
}

# describe_inputs PATH...: prints all that a check's result depends on. It fails on a path that no longer exists,
# and then the check always runs.
describe_inputs() {
    python3 --version
    g++ --version
    echo "${PYTEST_ADDOPTS:-}"
    ls ../shared/corpus 2>&1
    git ls-files -z --cached --others --exclude-standard --error-unmatch -- .ci Makefile "$@" | sort -z | xargs -0 sha256sum
}

stamp_on_success() { "${@:2}" && mkdir -p "$stamps" && touch "$1"; }

conclude() {
    finish
    if ((${#failed[@]})); then
        printf '\n== Failed, after %d s\n' "$SECONDS"
        printf '%s\n' "${failed[@]}"
        exit 1
    fi
    printf '\n== All passed, in %d s\n' "$SECONDS"
}
