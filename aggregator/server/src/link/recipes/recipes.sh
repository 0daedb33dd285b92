# What SSH-only mode runs on a host. It reads, and writes nothing.
#
# Each function prints sections: a line of "$M KIND WORDS…", then any bytes.
# M is a random marker that the aggregator sets.
# shellcheck shell=sh
# shellcheck disable=SC3067 # `test -O` is not POSIX, but every shell in use has it.

export LC_ALL=C
cd / || exit

gw_say() {
    printf '\n%s %s\n' "$M" "$*"
}

# CGROUPS PID-NAMESPACE GPU-DEVICE… What stays the same.
gw_login() {
    gw_say login "$(id -u)" $$ "$(cat /proc/sys/kernel/random/boot_id)"
    printf %s "$HOME"
    gw_say host
    cat /proc/sys/kernel/hostname
    gw_say cgroups
    cat "$1"
    gw_say namespace "$(readlink "$2")"
    shift 2
    for device; do
        [ -e "$device" ] && gw_say device
    done
    # The search for a program can hang on a dead mount in PATH, so it is made only now.
    hash cat date dd df grep head ls perl readlink sed sleep stat tail timeout
} 2>/dev/null

# PROGRAM
gw_has_slurm() {
    if command -v "$1" >/dev/null 2>&1; then gw_say slurm; fi
}

# MOUNTS. The clock, and the mounts if they have changed.
gw_surroundings() {
    gw_say date "$(date '+%s %z')"
    mounts=$(cat "$1" 2>/dev/null)
    [ "$mounts" = "$gw_mounts" ] && return
    gw_mounts=$mounts
    gw_say mounts
    printf %s "$mounts"
}

# FILE… Every line of the files, each after its file's name.
gw_files() {
    gw_say files
    grep -Hv '^intr ' "$@" 2>/dev/null
}

# FILE… The same, with the stat file of each of the account's processes.
gw_poll() {
    jobs >/dev/null 2>&1
    stats=
    for process in /proc/[0-9]*; do
        [ -O "$process" ] && stats="$stats $process/stat"
    done
    # shellcheck disable=SC2086 # These paths hold no spaces.
    gw_files "$@" $stats
}

# TAG COMMAND… For what can hang. Its output comes on stderr, in whole tagged lines.
gw_background() {
    tag=$1
    shift
    { "$@" 2>&1; gw_say end; } </dev/null |
        while IFS= read -r line; do printf '%s\n' "$M $tag $line"; done >&2 &
}
