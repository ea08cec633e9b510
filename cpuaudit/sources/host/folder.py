"""A folder of a host's files, from which no link leads out."""

from __future__ import annotations

import errno
import os
import stat


class Folder:
    """Opens paths under a root as if it were `/`."""

    def __init__(self, root: str) -> None:
        self._given = root
        self.refresh()

    def refresh(self) -> None:
        """Forget which links were checked, since they may have changed since the last sample."""
        self.root = os.path.realpath(self._given).rstrip("/")
        self._inside = {""}  # the paths that are known not to lead out

    def _confine(self, path: str) -> None:
        if path in self._inside or not self.root:
            return
        self._confine(path.rpartition("/")[0])
        full = self.root + path
        if os.path.islink(full) and not (os.path.realpath(full) + "/").startswith(self.root + "/"):
            raise OSError(errno.EXDEV, "it is behind a link that leaves the folder")
        self._inside.add(path)

    def open(self, path: str) -> int:
        flags = os.O_RDONLY | os.O_NONBLOCK  # a pipe in place of a file must not hang the scan
        if not self.root:
            return os.open(path, flags)
        self._confine(path.rpartition("/")[0])
        try:
            return os.open(self.root + path, flags | os.O_NOFOLLOW)
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
        self._confine(path)
        return os.open(self.root + path, flags)

    def stat(self, path: str) -> os.stat_result:
        self._confine(path.rpartition("/")[0])
        status = os.lstat(self.root + path)
        if stat.S_ISLNK(status.st_mode):
            self._confine(path)
            return os.stat(self.root + path)
        return status

    def read(self, path: str) -> bytes:
        """Read a whole file. A file object would make twice the system calls, and a host has hundreds of files."""
        descriptor = self.open(path)
        try:
            return b"".join(iter(lambda: os.read(descriptor, 2**16), b""))
        finally:
            os.close(descriptor)

    def read_small(self, path: str) -> str:
        """Read one of the kernel's own files, which a single read gives whole."""
        descriptor = self.open(path)
        try:
            return os.read(descriptor, 16384).decode(errors="replace")
        finally:
            os.close(descriptor)

    def entries(self, path: str) -> list[os.DirEntry[str]]:
        self._confine(path)
        with os.scandir(self.root + path or "/") as listing:
            found = list(listing)
        if self.root:  # the listing already says which are no links, which saves asking again
            self._inside.update([f"{path}/{entry.name}" for entry in found if entry.is_dir(follow_symlinks=False)])
        return found
