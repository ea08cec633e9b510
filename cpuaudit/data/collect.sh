# What a scan runs on a host. It only reads. The wanted list is appended, as calls of these functions.
# Paths are relative to the host's root. Output is `+PATH` for a file that exists, `?PATH` for one that is
# not a regular file, and grep's own lines. Denials show on standard error.
# Starting a process costs more than reading a hundred files, so few are started.
export LC_ALL=C

# search OPTIONS PATTERN PATH...
search() {
    options=$1 pattern=$2
    shift 2
    if [ $# -le 2000 ]; then
        grep -aHE "$options" -e "$pattern" "$@"
    else
        printf '%s\0' "$@" | xargs -0 grep -aHE "$options" -e "$pattern"
    fi
}

announce() {
    found='' irregular=''
    for path; do
        if [ -f "$path" ]; then
            printf '+%s\n' "$path" && found=yes
        elif [ -e "$path" ]; then
            printf '?%s\n' "$path" && irregular=yes
        fi
    done
}

# A path that cannot be seen goes to grep too, which says why. One that is a pipe would hang it.
files() {
    announce "$@"
    [ -n "$irregular" ] || { search -a '^' "$@"; return; }
    for path; do
        [ -e "$path" ] && [ ! -f "$path" ] || search -a '^' "$path"
    done
}

# matches PATTERN PATH...
matches() {
    wanted=$1
    shift
    announce "$@"
    [ -z "$found" ] || search -o "$wanted" "$@"
}

listing() {
    for path; do
        if [ -L "$path" ] || [ -e "$path" ]; then printf '+%s\n' "$path"; fi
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
            *.gz) gzip -dc "$path" | grep -anF -e "$needles" | tail -n "$most" ;;
            *) grep -anF -e "$needles" "$path" | tail -n "$most" ;;
        esac
    done
}

cgroups() {
    base=./sys/fs/cgroup
    [ ! -d $base/cpuset ] || base=$base/cpuset
    find $base/ \( -path '*kubepods*' -o -path '*k8s*infra*' \) -type f \( \
        \( -name cpuset.cpus.effective -o -name cpuset.effective_cpus -o -name cpuset.cpus \) -exec grep -H . {} + \
        -o -name cgroup.procs -exec grep -Hc . {} + \)
}

# processes STATUS_KEYS KUBELET_NAMES
processes() {
    [ -r ./proc/1/cgroup ] || [ ! -e ./proc/self ] || echo "grep: ./proc/1: Permission denied" >&2
    search -n "^0::|cpuset|$1" ./proc/[0-9]*/cgroup ./proc/[0-9]*/status
    search -n '^Cpus_allowed_list:' ./proc/[0-9]*/task/*/status
    for path in $(search -l "^Name:[[:space:]]($2)\$" ./proc/[0-9]*/status); do
        search -n '^' "${path%/*}/cmdline"
    done
}
