# One query of Slurm: of this node and its jobs, or of the cluster and the account's jobs.
# Arguments: MARKER AS-LOGIN ONLY-OWN-JOBS KNOWN-JOBS
# shellcheck shell=sh
exec 2>&1
m=$1 as_login=$2 only_own=$3 known=$4
export SLURM_TIME_FORMAT=%s
unset SLURM_CLUSTERS SINFO_PARTITION SQUEUE_ACCOUNT SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_QOS SQUEUE_USERS

say() { printf '\nS%s %s\n' "$m" "$*"; }
ask() { answer=$("$@") || exit; }
show() { printf '%s\n' "$answer"; }

ask_nodes() {
    ask sinfo -aNh -O 'NodeList:|,StateLong:|,Gres:|,GresUsed:|' "$@"
    say nodes
    show | grep -F gpu | uniq | head -n 2000
}

# Users write some of these, so a marker ends each. Live jobs come before most that have ended.
ask_jobs() {
    fields=JobID:R$m
    for field in State SubmitTime StartTime EndTime exit_code UserName NodeList Name $1; do
        fields=$fields,$field:F$m
    done
    ask squeue -ah -S -t -t R,CG,S,ST,CD,CA,F,TO,NF,PR,BF,DL,OOM -O "$fields" "$2" "$3"
}

name=$(uname -n)
ask scontrol show aliases "${name%%.*}"
[ -n "$answer" ] || ask scontrol show aliases "$name"
node=${answer%% *}
say node "$node"

if [ -z "$node" ] || [ "$as_login" = true ]; then
    [ "$only_own" = true ] || ask_nodes
    more='BatchFlag BatchHost ArrayJobID ArrayTaskID WorkDir STDOUT STDERR Command RestartCnt'
    ask_jobs "$more" -u "$(id -u)"
    # Only recent releases have this field, and only %S in a file's name needs it.
    case $answer in
    *%S*) longer=$(ask_jobs "$more Sluid" -u "$(id -u)" 2>/dev/null && show) && answer=$longer ;;
    esac
    say own
    show | head -n 500
    # %N in a file's name is a host's name, which need not be its node's.
    if show | grep -q '%[0-9]*N'; then
        first_nodes=$(show | head -n 500 | awk -F "F$m" '$10 ~ /^[A-Za-z0-9][A-Za-z0-9._-]*$/ { print $10 }' | sort -u)
        [ -n "$first_nodes" ] && answer=$(sinfo -aNh -o '%N %n' -n "$(printf %s "$first_nodes" | tr '\n' ,)") &&
            say hosts && show | uniq
    fi
elif [ "$only_own" = false ]; then
    ask_nodes -n "$node"
fi

if [ -n "$node" ] && [ "$only_own" = false ]; then
    ask_jobs '' -w "$node"
    say jobs
    show | head -n 500
    # Only scontrol tells which GPUs a job has. They never change, so it is asked once.
    for job in $(show | sed -n "s/^\([0-9]*\)R${m}RUNNING.*/\1/p" | grep -vxE "$known" | head -n 32); do
        answer=$(scontrol -d show job "$job") && say gpus "$job" && show | grep -E '^JobId=|IDX' | head -n 16
    done
fi
say end
