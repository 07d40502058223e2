"""Classes as the names of folders, and wcp's record of the photos that it put into them."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from wcp.common import InputError
from wcp.data.images.decoding import digest
from wcp.storage.files import write_file

UNLABELED_FOLDERS = ("unlabeled", "unlabelled")
RECORD = ".wcp-sorted.json"

# Each alternative matches one character of a name, which is then percent-encoded.
_UNSAFE = re.compile(
    r'[\x00-\x1f<>:"/\\|?*]'  # Some system forbids these.
    r"|%(?=[0-9A-F]{2})"  # This would read back as an escape.
    r"|^[. ]|[. ]\Z"  # These are hidden or trimmed.
    r"|^(?=__MACOSX|~\$)."  # Such folders are skipped in reading.
    r"|^(?=(?i:unlabell?ed\Z))."  # This would read back as no class.
    r"|^(?=(?i:(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]) *(\.|\Z)))."  # Windows reserves these.
)
_MAX_NAME_BYTES = 200


def folder_name(name: str) -> str:
    """Escape `name` so that it is one folder on any system, and never a way out of its parent."""
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)


def fingerprint(photo: Path) -> str:
    """Give the short hash of a photo's content by which a `SortRecord` knows it."""
    return digest(photo).hex()[:24]


@dataclass
class SortRecord:
    """The record of where wcp put each photo, which shows those that a person has moved since.

    Attributes
    ----------
    classes : dict
        Each folder's class.
    photos : dict
        For each fingerprint, the folder that wcp chose and whether that was a prediction. A photo
        has two folders while it is being moved.
    """

    classes: dict[str, str] = field(default_factory=dict)
    photos: dict[str, dict[str, bool]] = field(default_factory=dict)

    @classmethod
    def read(cls, root: Path) -> Self:
        """Read the record in the folder `root`, or give an empty one if there is none."""
        path = root / RECORD
        if not path.exists():
            return cls()
        try:
            stored = json.loads(path.read_bytes())
            photos = {key: dict(folders) for key, folders in stored["photos"].items()}
            return cls(classes=dict(stored["classes"]), photos=photos)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is damaged, so guesses cannot be told from corrections. "
                "Without it, all count as labels."
            ) from error

    def write(self, root: Path) -> None:
        """Write the record into the folder `root`."""
        write_file(root / RECORD, json.dumps(vars(self)))

    def folder_for(self, name: str | None) -> str:
        """Choose and record the folder of a class. None gets the folder of unlabeled photos."""
        if name is None:
            return UNLABELED_FOLDERS[0]
        folder = folder_name(name)
        # Some file systems cannot hold "a" beside "A".
        taken = {other.casefold() for other, owner in self.classes.items() if owner != name}
        if len(folder.encode()) > _MAX_NAME_BYTES or folder.casefold() in taken:
            name_hash = hashlib.sha256(name.encode()).hexdigest()
            folder = f"{folder[:40]}~{name_hash[:8]}"
        self.classes[folder] = name
        return folder

    def class_of(self, folder: str) -> str | None:
        """Give the class that a folder stands for, or None if its photos are unlabeled."""
        if folder.lower() in ("", *UNLABELED_FOLDERS):
            return None
        if folder in self.classes:
            return self.classes[folder]
        unescaped = unquote(folder)
        return unescaped if folder_name(unescaped) == folder else folder
