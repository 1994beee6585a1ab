"""This machine's files, as the classifier sees them."""

import os
from itertools import islice


class LocalDisk:
    """It uses `os.path`, since pathlib costs more than the rest of a decision on a file."""

    def __init__(self, home: str | None = None) -> None:
        self.home = home or os.path.expanduser("~")  # noqa: PTH111

    def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    def is_dir(self, path: str) -> bool:
        return os.path.isdir(path)  # noqa: PTH112

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def names(self, folder: str, limit: int) -> list[str]:
        try:
            with os.scandir(folder) as entries:
                return [entry.name for entry in islice(entries, limit)]
        except (OSError, ValueError):
            return []
