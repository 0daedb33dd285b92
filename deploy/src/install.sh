# The steps of installing and removing the agent. install.rs calls them one at a time.
# shellcheck shell=sh
# shellcheck disable=SC3067 # `test -O` is not POSIX, but every shell in use has it.

umask 077
gw_host=$(uname -n | tr -c 'A-Za-z0-9.\n-' _)

# Prints the system, the architecture, then each place for the agent, best first.
gw_describe() {
    uname -s
    uname -m
    [ -d "$HOME" ] && printf '%s\n' "$HOME/.cache/gpuwatch"
    [ -d "$XDG_RUNTIME_DIR" ] && printf '%s\n' "$XDG_RUNTIME_DIR/gpuwatch"
    uid=$(id -u)
    for base in /tmp /dev/shm; do
        [ -d "$base" ] && printf '%s\n' "$base/gpuwatch-$uid"
    done
}

# DIR. In a shared place, someone else may have made it first.
gw_is_ours() {
    [ -d "$1" ] && [ ! -L "$1" ] && [ -O "$1" ]
}

# FILE SIZE SHA256
gw_is_whole() {
    [ -f "$1" ] && [ "$(($(wc -c <"$1")))" = "$2" ] || return 1
    command -v sha256sum >/dev/null || return 0
    sum=$(sha256sum <"$1")
    [ "${sum%% *}" = "$3" ]
}

# DIR NAME. On a full disk, writing it again would only empty it.
gw_mark() {
    grep -qsxF "$2" "$1/used-by-$gw_host" || echo "$2" >"$1/used-by-$gw_host"
}

# DIR. Deletes the agents that no host is using; one home can serve many hosts.
gw_prune() {
    for file in "$1"/agent-*; do
        name=${file##*/}
        grep -qsxF "${name%-nvml*}" "$1"/used-by-* || rm -f "$file"
    done
    find "$1" -name 'upload-*' -mmin +60 -exec rm -f {} + 2>/dev/null
}

# DIR NAME SIZE SHA256. Prints "ok" if the agent is there and runs.
gw_adopt() {
    gw_is_ours "$1" && gw_is_whole "$1/$2" "$3" "$4" || return
    "$1/$2" --version >/dev/null 2>&1 </dev/null || return
    gw_mark "$1" "$2" 2>/dev/null && gw_prune "$1"
    echo ok
}

# DIR. Prints "ok" if a program can be put there and run, else why not.
gw_prepare() {
    if ! problem=$(mkdir -p "$1" 2>&1); then
        echo "${problem##*: }"
    elif ! gw_is_ours "$1"; then
        echo "it is not this account's own directory"
    elif ! problem=$({ chmod 700 "$1" && true >"$1/upload-$gw_host-$$"; } 2>&1); then
        echo "${problem##*: }"
    elif ! { chmod 700 "$1/upload-$gw_host-$$" && "$1/upload-$gw_host-$$"; } 2>/dev/null; then
        echo "nothing may execute there (noexec)"
        gw_abandon "$1"
    elif [ "$(echo ab | head -c 1 2>/dev/null)" != a ]; then
        echo "there is no 'head -c' to receive the file with"
        gw_abandon "$1"
    else
        echo ok
    fi
}

# DIR NAME SIZE SHA256, with the agent on stdin. Prints "ok", or why not.
gw_receive() {
    upload=$1/upload-$gw_host-$$
    if ! problem=$(cat 2>&1 >"$upload"); then
        echo "${problem##*: }"
    elif ! gw_is_whole "$upload" "$3" "$4"; then
        echo "the upload arrived damaged"
    elif ! problem=$("$upload" --version 2>&1 </dev/null); then
        echo "the agent does not run (${problem##*: })"
    elif gw_mark "$1" "$2" && mv -f "$upload" "$1/$2"; then
        gw_prune "$1"
        echo ok
        return
    else
        echo "the file cannot be renamed into place"
    fi
    gw_abandon "$1"
}

# DIR. Deletes it, and a ~/.cache that was made for it, if they are empty.
gw_tidy() {
    rmdir "$1" && [ "$1" = "$HOME/.cache/gpuwatch" ] && rmdir "$HOME/.cache"
} 2>/dev/null

# DIR. Leaves no trace of a failed attempt.
gw_abandon() {
    rm -f "$1/upload-$gw_host-$$"
    gw_tidy "$1"
}

# DIR. Prints only what went wrong.
gw_remove() {
    gw_is_ours "$1" || return
    rm -f "$1/used-by-$gw_host" "$1/upload-$gw_host"-* 2>&1
    gw_prune "$1" 2>&1
    gw_tidy "$1"
}
