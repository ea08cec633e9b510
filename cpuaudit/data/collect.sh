# What a scan runs on a host. It only reads. The wanted list is appended, as calls of these functions.
# Paths are relative to the host's root. Output is `+PATH` for a file that exists, `?PATH` for one that is
# not a regular file, and grep's own lines. Denials show on standard error.
export LC_ALL=C

each() { [ $# = 0 ] || printf '%s\0' "$@"; }

# Prints `+PATH` or `?PATH` for each that exists.
announce() {
    for path; do
        if [ -f "$path" ]; then printf '+%s\n' "$path"; elif [ -e "$path" ]; then printf '?%s\n' "$path"; fi
    done
}

# files GREP_OPTIONS PATTERN PATH...   A path that cannot be seen goes to grep too, which says why.
files() {
    options=$1 pattern=$2
    shift 2
    announce "$@"
    for path; do
        if [ -f "$path" ] || [ ! -e "$path" ]; then printf '%s\0' "$path"; fi
    done | xargs -0 -r grep -aH "$options" -e "$pattern"
}

listing() {
    for path; do
        if [ -e "$path" ] || [ -L "$path" ]; then printf '+%s\n' "$path"; fi
    done
}

# logs NEEDLES MOST_LINES PATH...
logs() {
    needles=$1 most=$2
    shift 2
    for path; do
        [ -f "$path" ] || continue
        printf '+%s\n' "$path"
        case $path in
            *.gz) gzip -dc "$path" | grep -anF -e "$needles" ;;
            *) grep -anF -e "$needles" "$path" ;;
        esac | tail -n "$most"
    done
}

cgroups() {
    base=./sys/fs/cgroup
    [ ! -d $base/cpuset ] || base=$base/cpuset
    find $base/ -path '*kubepods*' -type f \( \
        \( -name cpuset.cpus.effective -o -name cpuset.effective_cpus -o -name cpuset.cpus \) -exec grep -H . {} + \
        -o -name cgroup.procs -exec grep -Hc . {} + \)
}

# processes STATUS_KEYS KUBELET_NAMES
processes() {
    [ -r ./proc/1/cgroup ] || [ ! -e ./proc/self ] || echo "grep: ./proc/1: Permission denied" >&2
    each ./proc/[0-9]*/cgroup | xargs -0 grep -sHnE -e '^0::|cpuset'
    each ./proc/[0-9]*/status | xargs -0 grep -asHnE -e "$1"
    each ./proc/[0-9]*/cgroup | xargs -0 grep -sl kubepods | while read -r path; do
        each "${path%/*}"/task/*/status
    done | xargs -0 -r grep -asHn -e '^Cpus_allowed_list:'
    each ./proc/[0-9]*/status | xargs -0 grep -aslE -e "^Name:[[:space:]]($2)\$" | while read -r path; do
        grep -asHn -e '' "${path%/*}/cmdline"
    done
}
