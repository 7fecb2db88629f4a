"""Writing a file so that readers see the old one or the whole new one, never a part."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def is_stream(path: Path) -> bool:
    """Whether this is a device or a pipe, or a name such as /dev/stdout for a file that is already open."""
    if path.parent in (Path("/dev/fd"), Path("/proc/self/fd")) or path in (Path("/dev/stdout"), Path("/dev/stderr")):
        return True
    try:
        mode = path.stat().st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


@contextmanager
def atomic_write(path: Path, *, durable: bool = True, follow_link: bool = True) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path`, with its permissions, once the block ends without an error.

    `durable` also waits for the disk, so the file survives a power cut. Skip it for what can be made again.
    A device or a pipe is written to, not replaced.
    """
    target = Path(os.path.realpath(path)) if follow_link and path.is_symlink() else path
    partial = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        if is_stream(path):
            with path.open("ab") as file:
                yield file
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            _copy_permissions(target, partial)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)  # A full disk names no file, and the partial one means nothing to a user.
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def _copy_permissions(old: Path, new: Path) -> None:
    """As far as the disk and the user's rights allow: only root may give a file away, but its group may be kept."""
    with suppress(OSError):
        status = old.stat()
        new.chmod(stat.S_IMODE(status.st_mode) & 0o777)
        if hasattr(os, "chown"):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
