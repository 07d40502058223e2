"""The one way to write: a crash or a full disk leaves what was there, whole."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

DRAFTS = ".draft-[0-9]*-" + "[0-9a-f]" * 8 + "-*"

# Each file's draft, or None if the file is to go.
_Drafts = dict[Path, Path | None]
_waiting: ContextVar[_Drafts | None] = ContextVar("waiting", default=None)


def real(path: Path) -> Path:
    """Where `path` leads, past links and "..", whether or not its folders exist yet."""
    return Path(os.path.realpath(path))


@contextmanager
def together() -> Iterator[_Drafts]:
    """What is written inside takes effect at the end, in order, and all of it or none."""
    if (outer := _waiting.get()) is not None:
        yield outer
        return
    drafts: _Drafts = {}
    token = _waiting.set(drafts)
    try:
        try:
            yield drafts
        finally:
            _waiting.reset(token)
        _put_in_place(drafts)
    finally:
        for draft in filter(None, drafts.values()):
            with suppress(OSError):
                draft.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write. Once whole and on disk, it takes the place that `path` leads to."""
    target = real(path)
    draft = target.with_name(f".draft-{os.getpid()}-{secrets.token_hex(4)}-{target.name[-50:]}")
    with together() as drafts, _naming(path):
        drafts[target] = draft
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        with draft.open("rb+") as written:
            yield draft
            os.fsync(written.fileno())
        if target.exists():
            _take_permissions(target, draft)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_file(path: Path) -> None:
    with together() as drafts:
        drafts[real(path)] = None


def previous(path: Path) -> Path:
    """Where the old file waits while several are replaced `together`.

    The last one's is made last and removed first. If it is there, they were cut short.
    """
    target = real(path)
    return target.with_name(f".wcp-previous-{target.name[-50:]}")


def restore(paths: Iterable[Path]) -> None:
    """Bring back the `previous` files."""
    for path in paths:
        if previous(path).exists():
            previous(path).replace(real(path))
            previous(path).unlink(missing_ok=True)  # renaming a file onto itself leaves both names


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise OSError(error.errno, f"Cannot write {path}: {reason}.") from error


def _put_in_place(drafts: _Drafts) -> None:
    new = [target for target in drafts if not target.exists()]
    old = [target for target in drafts if target.exists()] if len(drafts) > 1 else []
    for target in reversed(old):
        previous(target).unlink(missing_ok=True)
    try:
        for target in old:
            _keep(target)
        for target, draft in drafts.items():
            with _naming(target):
                if draft is None:
                    target.unlink(missing_ok=True)
                else:
                    draft.replace(target)
    except BaseException:
        for target in new:
            target.unlink(missing_ok=True)
        restore(old)
        raise
    for target in reversed(old):
        previous(target).unlink()


def _keep(target: Path) -> None:
    try:
        os.link(target, previous(target))
    except OSError:  # a file system without hard links
        with replacing(previous(target)) as draft:
            shutil.copy2(target, draft)


def _take_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    for owner in (-1, status.st_uid):  # anyone may keep the group, and root the owner too
        with suppress(OSError, AttributeError):
            os.chown(new, owner, status.st_gid)
    with suppress(OSError):  # some file systems have no permissions
        shutil.copymode(old, new)
