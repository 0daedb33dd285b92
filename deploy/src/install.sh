# The steps of installing and removing the agent. install.rs calls them one at a time.
# shellcheck shell=sh
# shellcheck disable=SC3067 # `test -O` is not POSIX, but every shell in use has it.

umask 077
# Hosts that share a home can share a name too, such as localhost.
gw_host=$(echo "$(uname -n)-$(uname -m)" | sed 's/[^A-Za-z0-9._-]/_/g')
gw_link=agent.$(uname -m)
gw_upload=upload-$gw_host-$$

# Prints the system, the architecture, then each place for the agent, best first.
gw_describe() {
    uname -s
    uname -m
    [ -d "$HOME" ] && printf '%s\n' "$HOME/.cache/gpuwatch"
    [ -d "$XDG_RUNTIME_DIR" ] && printf '%s\n' "$XDG_RUNTIME_DIR/gpuwatch"
    uid=$(id -u)
    for base in /tmp /dev/shm "$TMPDIR" /data/local/tmp; do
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

# DIR NAME. Another aggregator may be pruning, so the mark is never seen half written.
gw_mark() {
    # For people to type: unlike the agent's own name, this stays the same through upgrades.
    [ "$(readlink "$1/$gw_link")" = "$2" ] || ln -sf "$2" "$1/$gw_link"
    if grep -qsxF "$2" "$1/used-by-$gw_host"; then
        touch "$1/used-by-$gw_host"
    else
        echo "$2" >"$1/$gw_upload.mark" && mv -f "$1/$gw_upload.mark" "$1/used-by-$gw_host"
    fi
}

# NAME. Another aggregator, of another version, may be using it.
# shellcheck disable=SC2010 # One process reads all the links.
gw_is_running() {
    ls -l /proc/[0-9]*/exe 2>/dev/null | grep -qF "/$1"
}

# DIR [TEST]. Deletes what no host is using, except the agents that pass the test.
# Ages are in days, as a host's clock can be hours from its file server's.
gw_prune() {
    find "$1" \( -name 'upload-*' -mtime +1 -o -name 'used-by-*' -mtime +30 \) \
        ! -name "used-by-$gw_host" -exec rm -f {} + 2>/dev/null
    for file in "$1/upload-$gw_host"-*; do
        pid=${file##*-}
        kill -0 "${pid%.mark}" 2>/dev/null || rm -f "$file"
    done
    for file in "$1"/agent-*; do
        name=${file##*/}
        name=${name%-nvml*}
        grep -qsxF "$name" "$1"/used-by-* || "${2:-false}" "$name" || rm -f "$file"
    done
}

# DIR NAME SIZE SHA256. Prints "ok" if the agent is there and runs.
gw_adopt() {
    gw_is_ours "$1" && gw_is_whole "$1/$2" "$3" "$4" || return
    "$1/$2" --version >/dev/null 2>&1 </dev/null || return
    { gw_mark "$1" "$2" && gw_prune "$1" gw_is_running; } 2>/dev/null
    echo ok
}

# EMPTY-FILE. Only 126 is a refusal: to run such a file, a shell may look in vain for /bin/sh.
gw_is_forbidden() {
    chmod 700 "$1" || return 0
    "$1" </dev/null
    [ $? = 126 ]
} 2>/dev/null

# DIR. Prints "ok" if a program can be put there and run, else why not.
gw_prepare() {
    if ! problem=$(mkdir -p "$1" 2>&1); then
        echo "${problem##*: }"
    elif ! gw_is_ours "$1"; then
        echo "it is not this account's own directory"
    elif ! problem=$({ chmod 700 "$1" && true >"$1/$gw_upload"; } 2>&1); then
        echo "${problem##*: }"
    elif gw_is_forbidden "$1/$gw_upload"; then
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
    upload=$1/$gw_upload
    if ! problem=$(cat 2>&1 >"$upload"); then
        problem=${problem##*: }
    elif ! gw_is_whole "$upload" "$3" "$4"; then
        problem="the upload arrived damaged"
    elif ! problem=$("$upload" --version 2>&1 </dev/null); then
        problem="the agent does not run (${problem##*: })"
    elif gw_mark "$1" "$2" && mv -f "$upload" "$1/$2"; then
        gw_prune "$1" gw_is_running
        echo ok
        return
    else
        problem="the file cannot be renamed into place"
    fi
    # First, since with the connection gone it is fatal to print.
    gw_abandon "$1"
    echo "$problem"
}

# DIR. Deletes it, and a ~/.cache that was made for it, if they are empty.
gw_tidy() {
    [ -e "$1/$gw_link" ] || rm -f "$1/$gw_link"
    rmdir "$1" && [ "$1" = "$HOME/.cache/gpuwatch" ] && rmdir "$HOME/.cache"
} 2>/dev/null

# DIR. Leaves no trace of a failed attempt.
gw_abandon() {
    rm -f "$1/$gw_upload" "$1/$gw_upload.mark"
    gw_tidy "$1"
}

# DIR. Prints only what went wrong.
gw_remove() {
    gw_is_ours "$1" || return
    rm -f "$1/used-by-$gw_host" 2>&1
    gw_prune "$1" 2>&1
    gw_tidy "$1"
}
