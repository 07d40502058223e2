"""Atomic writing: a crash or a full disk leaves the old files whole."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

# This glob matches what a draft's name has before the name of its file: a process ID and a token.
DRAFT_PREFIX = ".draft-[0-9]*-" + "[0-9a-f]" * 8 + "-"
# A prefix must not push a name beyond the file system's limit, so only its end is kept.
_KEPT_NAME_LENGTH = 50
# For `os.chown`, this leaves the owner as it is.
_SAME_OWNER = -1

# Each file maps to its draft, or to None if it is to be removed.
_Drafts = dict[Path, Path | None]
_pending_drafts: ContextVar[_Drafts | None] = ContextVar("pending_drafts", default=None)


def real_path(path: Path) -> Path:
    """Resolve links and ".." in `path`, whether or not its folders exist yet."""
    return Path(os.path.realpath(path))


@contextmanager
def transaction() -> Iterator[_Drafts]:
    """Make the writes in the block one transaction.

    They take effect at its end, in order, and all of them or none. A nested block joins the outer.
    """
    outer_drafts = _pending_drafts.get()
    if outer_drafts is not None:
        yield outer_drafts
        return
    drafts: _Drafts = {}
    token = _pending_drafts.set(drafts)
    try:
        try:
            yield drafts
        finally:
            _pending_drafts.reset(token)
        _commit(drafts)
    finally:
        for draft in filter(None, drafts.values()):
            with suppress(OSError):
                draft.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write, which replaces the file at `path` once it is whole and on disk."""
    target = real_path(path)
    short_name = target.name[-_KEPT_NAME_LENGTH:]
    draft = target.with_name(f".draft-{os.getpid()}-{secrets.token_hex(4)}-{short_name}")
    with transaction() as drafts, _naming_in_errors(path):
        drafts[target] = draft
        target.parent.mkdir(parents=True, exist_ok=True)
        # The old file may be private, so its draft is too until it gets the same permissions.
        draft.touch(mode=0o600 if target.exists() else 0o666, exist_ok=False)
        with draft.open("rb+") as file:
            yield draft
            os.fsync(file.fileno())
        if target.exists():
            _copy_permissions(target, draft)


def write_file(path: Path, content: str | bytes) -> None:
    """Write a whole file atomically. Text is written as UTF-8."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_file(path: Path) -> None:
    """Remove a file, as a part of the current transaction if there is one."""
    with transaction() as drafts:
        drafts[real_path(path)] = None


def backup_path(path: Path) -> Path:
    """Give the place where the old file is kept while several are replaced in a `transaction`.

    The last file's backup is made last and removed first. If it exists, the transaction was cut
    short.
    """
    target = real_path(path)
    return target.with_name(f".wcp-previous-{target.name[-_KEPT_NAME_LENGTH:]}")


def restore(paths: Iterable[Path]) -> None:
    """Bring back the backups of those `paths` that have one."""
    for path in paths:
        backup = backup_path(path)
        if backup.exists():
            backup.replace(real_path(path))
            # Renaming a hard link onto its own file leaves both names.
            backup.unlink(missing_ok=True)


@contextmanager
def _naming_in_errors(path: Path) -> Iterator[None]:
    """Make a failure name the user's `path`, and not its draft."""
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise OSError(error.errno, f"Cannot write {path}: {reason}.") from error


def _commit(drafts: _Drafts) -> None:
    """Move the drafts into place, and roll back if that fails."""
    created = [target for target in drafts if not target.exists()]
    # One rename is atomic by itself, and needs no backup.
    backed_up = [target for target in drafts if target.exists()] if len(drafts) > 1 else []
    for target in reversed(backed_up):
        backup_path(target).unlink(missing_ok=True)
    try:
        for target in backed_up:
            _back_up(target)
        for target, draft in drafts.items():
            with _naming_in_errors(target):
                if draft is None:
                    target.unlink(missing_ok=True)
                else:
                    draft.replace(target)
    except BaseException:
        for target in created:
            target.unlink(missing_ok=True)
        restore(backed_up)
        raise
    for target in reversed(backed_up):
        backup_path(target).unlink()


def _back_up(target: Path) -> None:
    try:
        os.link(target, backup_path(target))
    except OSError:  # Some file systems have no hard links.
        with replacing(backup_path(target)) as draft:
            shutil.copy2(target, draft)


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    # Anyone may keep the group, but only root may keep the owner too. Windows has neither.
    for owner in (_SAME_OWNER, status.st_uid):
        with suppress(OSError, AttributeError):
            os.chown(new, owner, status.st_gid)
    with suppress(OSError):  # Some file systems have no permissions.
        shutil.copymode(old, new)
