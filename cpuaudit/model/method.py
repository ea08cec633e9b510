"""How a host was read."""

from enum import Enum


class Method(str, Enum):
    """How a host was read. Saved captures and results hold these values."""

    SSH = "ssh"
    DEBUG_POD = "debug-pod"
    LOCAL = "local"
    FOLDER = "folder"
    ARCHIVE = "archive"
    BUNDLE = "bundle"  # made by `collect` or `sos report`
    PASTE = "paste"


LIVE_METHODS = (Method.SSH, Method.DEBUG_POD, Method.LOCAL)
