"""Network shares, on which a store is not safe: SQLite's write-ahead log needs memory that its users share."""

import ctypes
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path, PurePath

REMOTE = re.compile(
    r"nfs4?|cifs|smb(3|fs)?|afpfs|webdav|davfs|afs|ceph|lustre|gpfs|beegfs"
    r"|fuse\.(sshfs|rclone|s3fs|gcsfuse|glusterfs|ceph-fuse|gvfsd-fuse)"
)
DRIVE_REMOTE = 4  # as Windows' GetDriveTypeW answers
LINUX_MOUNTS = Path("/proc/self/mounts")


def _mounts(folder: Path) -> list[tuple[str, str]]:
    """Each mount point and its type of file system, in the order of mounting."""
    with suppress(OSError):
        if sys.platform != "darwin":
            lines = re.findall(r"^\S+ (\S+) (\S+)", LINUX_MOUNTS.read_text("utf-8", "surrogateescape"), re.MULTILINE)
            return [(re.sub(r"\\(\d{3})", lambda octal: chr(int(octal[1], 8)), at), kind) for at, kind in lines]
        if not folder.is_relative_to("/Users"):  # asking takes a process
            listed = subprocess.run(["/sbin/mount"], capture_output=True, errors="surrogateescape", check=False).stdout
            return re.findall(r" on (/.*) \((\w+)", listed)
    return []


def network_share(folder: Path) -> str | None:
    """The kind of share that a folder is on, or would be, if any."""
    if sys.platform == "win32":
        return "a network drive" if ctypes.windll.kernel32.GetDriveTypeW(folder.anchor) == DRIVE_REMOTE else None
    around = {len(at): kind for at, kind in _mounts(folder) if folder.is_relative_to(at)}
    return kind if around and REMOTE.fullmatch(kind := around[max(around)]) else None


def sqlite_uri(path: PurePath) -> str:
    """SQLite refuses a host in a URI, so that of a UNC path goes into the URI's path."""
    return re.sub(r"^file://(?!/)", "file:////", path.as_uri())
