# The questions about processes and files. Any of them can hang on a dead mount.
# shellcheck shell=sh
# shellcheck disable=SC2154 # The aggregator sets M and gw_hung.

gw_quick=''
timeout 3 true 2>/dev/null && gw_quick='timeout 3'

if readlink -z /proc/self >/dev/null 2>&1; then
    gw_links() { readlink -z "$@"; }
else
    gw_links() { for link; do printf '%s\0' "$(readlink "$link")"; done; }
fi

# TAG SECONDS. Runs gw_questions, and fails if that takes longer. Its output passes through
# a `cat`, which can always be killed. Cut off, it ends at its next word, and then says so.
gw_ask() {
    gw_read_clock
    # What is asked later than this might be cut off though it is only slow.
    last_start=$((now + 19))
    sleep "$2" &
    timer=$!
    {
        (gw_questions 2>/dev/null; gw_say finished) && kill -9 $timer
        echo "$M $1 $M end" >&2
    } </dev/null | cat &
    relay=$!
    if wait $timer 2>/dev/null; then
        kill -9 $relay
        gw_say cut
        return 1
    fi
    wait $relay
    return 0
}

# Sets `now`, in tenths of a second. Where the file is denied, time stands still.
gw_read_clock() {
    read -r now _ </proc/uptime || now=0.00
    now=${now%?}
    now=${now%.*}${now#*.}
} 2>/dev/null

# Ends an answer, and fails if the other questions must wait for the next round trip.
gw_next() {
    gw_say answered
    gw_may_go_on
}

gw_may_go_on() {
    gw_read_clock
    [ "$now" -lt "$last_start" ]
}

# PLACE. gw_hung lists where a call is stuck, as "$M/a/$M/b/$M".
gw_is_hung() {
    case $gw_hung in *"$M$1/$M"*) ;; *) false ;; esac
}

gw_leads_to_hung() {
    case $gw_hung in *"$M$1/"*) ;; *) false ;; esac
}

# PLACE. Says where the next call goes, in case it hangs, or fails if one is stuck there.
gw_at() {
    ! gw_is_hung "$1" && printf '\n%s at\n%s' "$M" "$1"
}

# PID
gw_stat() {
    gw_at "/proc/$1" && gw_say stat && cat "/proc/$1/stat"
}

# PID LIMIT VARIABLES, a regular expression. No other variable leaves the host.
gw_identity() {
    gw_at "/proc/$1" || return
    gw_say status
    tr '\n\0' ' \n' <"/proc/$1/environ" |
        grep -ahE "^(Uid:|[0-9]+:|($3)=)" "/proc/$1/status" "/proc/$1/cgroup" -
    gw_say cmdline
    head -c "$2" "/proc/$1/cmdline"
}

# PID DEVICES, a regular expression.
# shellcheck disable=SC2010 # Unlike `test`, ls touches none of the files that are open.
gw_opens() {
    gw_at "/proc/$1" && ls -ln "/proc/$1/fd" | grep -qE " -> ($2)\$" && gw_say uses
}

# PID DEVICES. Whether it has one of them mapped.
gw_maps() {
    gw_at "/proc/$1" && grep -qE " ($2)\$" "/proc/$1/maps" && gw_say uses
}

# PID. The working directory, descriptors 0 to 2, and the files that are open for writing.
# shellcheck disable=SC2012,SC2086,SC3013 # As above; these words hold no spaces; and all shells have -ef.
gw_open_files() {
    gw_at "/proc/$1" && [ -r "/proc/$1/fd" ] || return
    fds=$(ls -ln "/proc/$1/fd" | sed -n -e 's,^l[^/]* \([012]\) -> .*,\1,p' \
        -e '/ -> \/dev\/[^s]/d' -e 's,^l.w[^/]* \([0-9]*\) -> /.*,\1,p')
    links=/proc/$1/cwd words=open
    for fd in $fds; do
        links="$links /proc/$1/fd/$fd" words="$words $fd"
    done
    gw_say "$words"
    gw_links $links
    # In a container, the same paths may name other files.
    if ! [ "/proc/$1/ns/mnt" -ef /proc/self/ns/mnt ] && [ -e "/proc/$1/ns/mnt" ]; then
        gw_say namespace "$(readlink "/proc/$1/ns/mnt")"
        (cd "/proc/$1/fdinfo" && grep -H '^mnt_id:' /dev/null $fds)
    fi
}

# PATH. Sets `real`. It follows links a name at a time, since any may lead into a hung mount.
gw_resolve() {
    # Only the kernel can follow /proc/PID/root, which is `/` to the links below it.
    top=${1#/proc/} && top=/proc/${top%%/*}/root
    case $1/ in "$top"/*) ;; *) top='' ;; esac
    real=$top rest=${1#"$top"}/ links=0
    gw_is_hung '' && return 1
    while [ -n "$rest" ]; do
        name=${rest%%/*} rest=${rest#*/}
        case $name in
        '' | .) continue ;;
        ..) { [ "$real" = "$top" ] || real=${real%/*}; } && continue ;;
        esac
        gw_at "$real/$name" || return
        if [ -L "$real/$name" ]; then
            # The dot keeps a name's own trailing newlines.
            target=$(readlink "$real/$name" && echo .) && [ $((links += 1)) -le 40 ] || return
            case $target in /*) real=$top ;; esac
            rest=${target%?.}/$rest
        else
            real=$real/$name
        fi
    done
}

# ROOT DEPTH LIMIT FIND-EXPRESSION…
gw_list() {
    gw_resolve "$1" || return
    depth=$2 limit=$3
    shift 3
    gw_say root
    printf %s "$real"
    # Some versions of stat know no %W, and the "=" keeps its place.
    format="
$M file %i %s %Y %u =%W %y
%n"
    if [ -f "$real" ]; then
        stat -c "$format" "$real"
    elif [ -d "$real/" ] && [ "$depth" -gt 0 ] && gw_at "$real/."; then
        gw_walk "$real" "$depth" "$@" -exec stat -c "$format" {} + | head -n $((limit * 3))
    fi
}

# DIRECTORY DEPTH FIND-EXPRESSION… `find` touches every entry, so above a hung mount
# it is given the other entries instead of the directory.
gw_walk() {
    directory=$1 depth=$2
    shift 2
    if ! gw_leads_to_hung "$directory"; then
        $gw_quick find "${directory:-/}" -mindepth 1 -maxdepth "$depth" "$@"
        return
    fi
    for entry in "$directory"/*; do
        if [ "$depth" -gt 1 ] && gw_leads_to_hung "$entry" && ! gw_is_hung "$entry"; then
            (gw_walk "$entry" $((depth - 1)) "$@")
        fi
    done
    set -- /dev/null -maxdepth $((depth - 1)) "$@"
    for entry in "$directory"/*; do
        gw_leads_to_hung "$entry" || [ $# -gt 500 ] || set -- "$entry" "$@"
    done
    $gw_quick find "$@"
}

# COMMAND… Prints nothing if it cannot be run, or runs out of time.
gw_output() {
    gw_at "$1" || return
    output=$($gw_quick "$@")
    [ $? -lt 124 ] && gw_say output && printf '%s\n' "$output"
}
