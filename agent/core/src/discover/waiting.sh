# PID. Prints "person" if a debugger has the process or it reads its terminal, and "requests" if it listens.
# shellcheck shell=sh
cd "/proc/$1" || exit
grep -q '^TracerPid:.[1-9]' status && echo person

# Only the terminal's foreground group can read it. A line editor first leaves canonical mode.
stat=$(cat stat)
# shellcheck disable=SC2086 # These fields hold no spaces.
set -- ${stat##*) }
if [ "$3" = "$6" ]; then
    case $(readlink fd/0):$(cat wchan) in
    /dev/[pt]t*:n_tty_read | /dev/[pt]t*:wait_woken) echo person ;;
    /dev/[pt]t*) stty -a -F fd/0 | grep -q -e -icanon && echo person ;;
    esac
fi

# The ranks of torch.distributed listen for one another.
grep -qs -e '^pt_tcpstore' -e '^pt_nccl' -e gloo task/*/comm && exit
# shellcheck disable=SC2012 # Unlike `test`, ls touches none of the files that are open.
sockets=$(ls -ln fd | sed -n 's/.* -> socket:\[\([0-9]*\)\]$/ \1 /p')
[ -n "$sockets" ] && grep -h ' 0A ' net/tcp net/tcp6 | grep -qF "$sockets" && echo requests
