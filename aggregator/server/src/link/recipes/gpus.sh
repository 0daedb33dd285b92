# The part of SSH-only mode that reads GPUs. A driver can hang for good, so its
# calls run in the background, and answer on stderr when they can.
# shellcheck shell=sh

gw_slow=''
timeout 3 true 2>/dev/null && gw_slow='timeout 120'
gw_newline=$(printf '\036')
# A pattern for 900 bytes.
gw_piece='??????????????????????????????'
gw_piece=$gw_piece$gw_piece$gw_piece$gw_piece$gw_piece
gw_piece=$gw_piece$gw_piece$gw_piece$gw_piece$gw_piece$gw_piece

# POLLER VARIABLE=MARK. Runs gw_calls, which the aggregator has just defined.
gw_query() {
    { export "${2?}" && gw_calls "${2#*=}"; } </dev/null 2>&1 | gw_send "$1" >&2 &
}

# POLLER. Sends up to 1 MiB in lines of up to 900 bytes, which no other writer can split.
gw_send() {
    text='' pieces=0
    while [ $pieces -lt 1165 ] && read -r line; do
        # To cut a text is slow, so only a line that is too long by itself is cut.
        if [ $((${#text} + ${#line})) -ge 899 ] && [ $((pieces += 1)) -le 1165 ]; then
            printf '%s gpu %s %s+\n' "$M" "$1" "$text"
            text=''
        fi
        text=$text$line$gw_newline
        while [ ${#text} -ge 900 ] && [ $((pieces += 1)) -le 1165 ]; do
            printf '%s gpu %s %.900s+\n' "$M" "$1" "$text"
            # shellcheck disable=SC2295 # It is a pattern.
            text=${text#$gw_piece}
        done
    done
    printf '%s gpu %s %.900s.\n' "$M" "$1" "$text"
}

# PROGRAM ARGUMENT…
gw_tool() {
    if command -v "$1" >/dev/null; then
        $gw_slow "$@"
        gw_say status $?
    else
        gw_say status 127
    fi
}

# FILE… Every line of those that exist, each after its file's name.
gw_sysfs() {
    for file; do
        [ -e "$file" ] || continue
        grep -Hs . "$@"
        break
    done
    gw_say status 0
}

# MARK. Lasts while a call of an earlier connection is stuck in the driver.
gw_await_stuck() {
    while gw_is_stuck "$1"; do sleep 1; done
    gw_say status 0
}

# MARK. A program has it in its environment, and an agent's thread as its name.
gw_is_stuck() {
    # shellcheck disable=SC2013 # These paths hold no spaces.
    for stat in $(grep -ls ') [DZ] ' /proc/[0-9]*/stat); do
        grep -qs "$1" "${stat%/*}"/task/*/comm "${stat%/*}"/task/*/environ && return
    done
    return 1
}

# Ends whatever this shell has started, so that nothing is left holding a driver.
gw_end_calls() {
    parents=$$ all=''
    while [ -n "$parents" ]; do
        children=''
        # shellcheck disable=SC2013 # These paths hold no spaces.
        for status in $(grep -lsE "^PPid:.($parents)\$" /proc/[0-9]*/status); do
            status=${status#/proc/}
            # Once stopped, it starts no more.
            kill -STOP "${status%/*}" && children="$children|${status%/*}" all="$all ${status%/*}"
        done
        parents=${children#|}
    done
    # shellcheck disable=SC2086 # It is a list.
    [ -z "$all" ] || kill -KILL $all
} 2>/dev/null
trap gw_end_calls EXIT
trap exit HUP PIPE TERM
