"""How much input is read. Each is far above any real host; docs/files.md lists them."""

MIB, GIB = 2**20, 2**30

FILE_BYTES = 64 * MIB  # one file or section that is read whole
PASTE_BYTES = 16 * MIB  # longer text is read as a log
LISTING_BYTES = GIB  # but for kubectl's JSON or YAML
LOG_LINES = 50_000  # the newest CPU manager lines of each log file
LOG_BYTES = 16 * GIB
HOST_BYTES = 128 * MIB  # all that one host sends over SSH, or that is kept of it
MEMBER_BYTES = 16 * GIB
ARCHIVE_BYTES = 256 * GIB
ARCHIVE_MEMBERS = 1_000_000
PADDING_BYTES = 256 * MIB  # the zeros that end tars, which are searched block by block for an appended tar
ARCHIVE_DEPTH = 4
FOLDER_DEPTH = 64
ARCHIVE_HOSTS = 5_000
CAPTURE_BYTES = 2 * GIB  # one member of a saved capture
MANIFEST_BYTES = 32 * MIB  # all that `plan --apply` is given
REPLICAS = 5_000  # of one workload in a plan


def over(limit: int, what: str) -> str:
    """Say which limit some input is past, as in `over the limit of 64 MiB for one file`."""
    size = f"{limit // GIB} GiB" if limit >= GIB else f"{limit / MIB:.3g} MiB"
    return f"over the limit of {size} for {what}"
