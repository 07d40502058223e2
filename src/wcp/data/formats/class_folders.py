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

# What some system forbids, hides or trims, and what would read back as something else.
_UNSAFE = re.compile(
    r'[\x00-\x1f<>:"/\\|?*]|%(?=[0-9A-F]{2})|^[. ]|[. ]\Z|^(?=__MACOSX|~\$).'
    r"|^(?=(?i:unlabell?ed\Z|(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]) *(\.|\Z)))."
)
_LONGEST_NAME = 200  # bytes


def folder_name(name: str) -> str:
    """One folder's name on any system, and never a way out of its parent."""
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)


def fingerprint(photo: Path) -> str:
    return digest(photo).hex()[:24]


@dataclass
class SortRecord:
    """By this a photo that a person moved is told from one that still lies where wcp guessed."""

    classes: dict[str, str] = field(default_factory=dict)  # by folder
    # By fingerprint: the folder that wcp chose, and whether that was a guess. Two, in mid-move.
    photos: dict[str, dict[str, bool]] = field(default_factory=dict)

    @classmethod
    def read(cls, root: Path) -> Self:
        if not (path := root / RECORD).exists():
            return cls()
        try:
            stored = json.loads(path.read_bytes())
            return cls(dict(stored["classes"]), {k: dict(v) for k, v in stored["photos"].items()})
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            harm = "so guesses cannot be told from corrections. Without it, all count as labels"
            raise InputError(f"{path} is damaged, {harm}.") from error

    def write(self, root: Path) -> None:
        write_file(root / RECORD, json.dumps(vars(self)))

    def folder_for(self, name: str | None) -> str:
        if name is None:
            return UNLABELED_FOLDERS[0]
        folder = folder_name(name)
        taken = {other.casefold() for other, its in self.classes.items() if its != name}
        if len(folder.encode()) > _LONGEST_NAME or folder.casefold() in taken:  # "a" beside "A"
            folder = f"{folder[:40]}~{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        self.classes[folder] = name
        return folder

    def class_of(self, folder: str) -> str | None:
        if folder.lower() in ("", *UNLABELED_FOLDERS):
            return None
        escaped = folder_name(unquote(folder)) == folder
        return self.classes.get(folder, unquote(folder) if escaped else folder)
