"""Writing a file so that a failure leaves the old one as it was."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

from ..errors import DataError


def write_file(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Replace the file at `path` in one step, or write to a pipe or device. Text is UTF-8."""
    data = content.encode() if isinstance(content, str) else content
    target = Path(os.path.expanduser(path))
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(target)), data)
    except OSError as error:
        if isinstance(error, FileNotFoundError):
            cure = f"Create the folder {os.path.realpath(target.parent)!r} first."
        elif isinstance(error, PermissionError):
            cure = "Close the file if another program has it open, or save it elsewhere."
        else:
            cure = "Save it elsewhere."
        raise DataError(f"Cannot write {os.fspath(path)!r}: {error.strerror}. {cure}") from error


def _replace(target: Path, data: bytes) -> None:
    with tempfile.TemporaryDirectory(prefix=".pseudor2-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        draft.write_bytes(data)
        if target.exists():
            if not os.access(target, os.W_OK):
                raise PermissionError(errno.EACCES, "The file is read-only")
            shutil.copymode(target, draft)
        draft.replace(target)
