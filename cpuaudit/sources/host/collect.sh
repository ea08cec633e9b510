# What a scan runs on a host. It only reads. The evidence list is appended, as calls of these functions.
# Paths are relative to the host's root. Output is `+PATH` for each file, and grep's own lines. `announce` then
# takes a path back with `-PATH` if it is absent, or `?PATH` if it is not a regular file. Denials show on standard error.
# Starting a process costs more than reading a hundred files, and each printf is a packet, so there are few of either.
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

# A glob that matches nothing is printed as it is.
listing() {
    printf '+%s\n' "$@"
}

announce() {
    listing "$@"
    found='' irregular='' absent=''
    for path; do
        if [ -f "$path" ]; then
            found=yes
        elif [ -e "$path" ]; then
            printf '?%s\n' "$path" && irregular=yes
        else
            absent="$absent-$path
"
        fi
    done
    printf %s "$absent"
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

# logs MOST_LINES PATH... The function search_log is appended too.
logs() {
    most=$1
    shift
    for path; do
        [ -f "$path" ] || continue
        printf '+%s\n' "$path"
        case $path in
            *.gz) gzip -dc "$path" | search_log | tail -n "$most" ;;
            *) search_log "$path" | tail -n "$most" ;;
        esac
    done
}

# cgroups TREE_TESTS NAME_TESTS MEMBERS_FILE. The first two are tests for find.
cgroups() {
    hierarchies=./sys/fs/cgroup/
    # find does not follow the links among these, such as cpu for cpu,cpuacct.
    [ ! -d ./sys/fs/cgroup/cpuset ] || hierarchies=$(echo ./sys/fs/cgroup/cpu*)
    set -f
    # busybox's find never runs an `-exec {} +` that is inside parentheses.
    find $hierarchies -name "$3" \( $1 \) -type f -exec grep -Hc . {} + \
        -o \( $2 \) \( $1 \) -type f -exec grep -H . {} +
    set +f
}

# processes STATUS_KEYS KUBELET_NAMES
processes() {
    [ -r ./proc/1/cgroup ] || [ ! -e ./proc/self ] || echo "grep: ./proc/1: Permission denied" >&2
    search -n "^0::|cpuset|name=systemd|$1" ./proc/[0-9]*/cgroup ./proc/[0-9]*/status
    search -n '^Cpus_allowed_list:' ./proc/[0-9]*/task/*/status
    for path in $(search -l "^Name:[[:space:]]($2)\$" ./proc/[0-9]*/status); do
        search -n '^' "${path%/*}/cmdline"
    done
}
