"""Finding columns by their names."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from wcp.common.errors import InputError, nearest_hint


def _name_key(name: object) -> str:
    return re.sub(r"[\s_-]+", "", str(name).casefold())


def find_column(name: object, names: Iterable[Any], role: str = "column") -> Any:
    """The one of `names` that is `name`, apart from case and spacing."""
    names = list(names)
    if name in names:
        return name
    alike = [other for other in names if _name_key(other) == _name_key(name)]
    if len(alike) != 1:
        raise InputError(f"The data has no {role} {name!r}. {nearest_hint(name, names)}")
    return alike[0]


def aligned(table: pd.DataFrame, names: Iterable[Any]) -> pd.DataFrame:
    """The columns of `table` that go by `names`, in that order and spelling."""
    names = list(names)
    found = [name if name in table else find_column(name, table.columns) for name in names]
    return table[found].set_axis(names, axis=1)
