# The question that each poll asks of each log. Its cost is that of starting processes.
# shellcheck shell=sh
# shellcheck disable=SC2154 # The aggregator sets M.

# PLACE READ… Answers each, or fails if the rest must wait. A READ is the five words of gw_read.
gw_reads() {
    gw_stamps "$@"
    shift
    while [ $# -gt 0 ]; do
        gw_read "$@"
        gw_next || return
        shift 5
    done
}

# PLACE READ… One process for all the logs on a mount, so that only those that changed cost more.
gw_stamps() {
    stamps='' place=$1
    shift
    words=$#
    while [ $((words -= 5)) -ge 0 ]; do
        [ "$5" = none ] || set -- "$@" "$1"
        shift 5
    done
    [ $# -gt 0 ] && gw_at "$place" && stamps=$(stat -L -c '<%i %s %Y %n>' "$@")
}

# PATH OWNER OFFSET LIMIT STAMP. OWNER is a pattern for the file's uid.
gw_read() {
    case $stamps in *"<$5 $1>"*) gw_say read unchanged && return ;; esac
    gw_at "$1" || return
    if [ ! -e "$1" ]; then
        case $(ls -dL "$1" 2>&1) in
        *denied*) gw_say read denied ;;
        *) gw_say read missing ;;
        esac
    elif [ ! -f "$1" ]; then
        gw_say read irregular
    elif [ ! -r "$1" ]; then
        gw_say read denied
    else
        gw_read_open "$2" "$3" "$4" <"$1"
    fi
}

# OWNER OFFSET LIMIT, with the file on stdin: what is checked is what was opened.
gw_read_open() {
    about=$(stat -L -c '%f %u %i %s %Y' /proc/self/fd/0) || return
    # shellcheck disable=SC2254 # OWNER is a pattern.
    case $about in
    8???\ $1\ *)
        gw_say read bytes "${about#* * }"
        gw_part "$2" "$3"
        ;;
    8???\ *) gw_say read owner ;;
    *) gw_say read irregular ;;
    esac
}

# OFFSET LIMIT, of stdin. dd seeks, where BusyBox's and toybox's `tail` read all that comes before.
if command -v dd >/dev/null; then
    gw_part() { dd bs=1 skip="$1" count=0 && head -c "$2"; }
else
    gw_part() { tail -c "+$(($1 + 1))" | head -c "$2"; }
fi

# With Perl, one process does all of that for all of the logs.
# shellcheck disable=SC2016 # These are Perl's variables.
if perl -e1 </dev/null >/dev/null 2>&1; then
    gw_reads() {
        shift
        PERL5OPT='' PERL_UNICODE=0 PERLIO='' perl -e '
            sub answer {
                my ($path, $owner, $offset, $limit, $known) = @_;
                stat $path or return $! == 13 ? "denied\n" : "missing\n";
                -f _ or return "irregular\n";
                return "unchanged\n" if $known eq join " ", (stat _)[1, 7, 9];
                open my $log, "<", $path or return $! == 13 ? "denied\n" : "failed\n";
                my ($uid, @stamp) = (stat $log)[4, 1, 7, 9];
                -f _ or return "irregular\n";
                $owner eq "*" or $owner == $uid or return "owner\n";
                my $bytes;
                sysseek $log, $offset, 0 and sysread $log, $bytes, $limit;
                "bytes @stamp\n$bytes";
            }
            $| = 1;
            $m = shift;
            while (@read = splice @ARGV, 0, 5) {
                print "\n$m at\n$read[0]";
                print "\n$m read " . answer(@read) . "\n$m answered\n";
                exit 1 if time > $^T + 1;
            }' "$M" "$@" && gw_may_go_on
    }
fi
