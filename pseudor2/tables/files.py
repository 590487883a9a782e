"""Writing a file so that a failure leaves the old one as it was."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

from ..errors import DataError


def write_file(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Replace the file at `path` in one step. Text is written as UTF-8."""
    data = content.encode() if isinstance(content, str) else content
    target = Path(os.path.realpath(os.path.expanduser(path)))
    try:
        with tempfile.TemporaryDirectory(prefix=".pseudor2-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            draft.write_bytes(data)
            if target.exists():
                if not os.access(target, os.W_OK):
                    raise PermissionError(errno.EACCES, "The file is read-only")
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        cure = (
            f"Create the folder {str(target.parent)!r} first."
            if isinstance(error, FileNotFoundError)
            else "Close the file if another program has it open, or save it elsewhere."
        )
        raise DataError(f"Cannot write {os.fspath(path)!r}: {error.strerror}. {cure}") from error
