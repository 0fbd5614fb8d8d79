"""The coordinator's list of photos, indexed by status and by text."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, get_args

import numpy as np

from first72.live.text_index import TextIndex

PhotoStatus = Literal["waiting", "estimated", "pinned", "given_up", "irrelevant", "withdrawn", "known", "merged"]
STATUSES: tuple[PhotoStatus, ...] = get_args(PhotoStatus)
OPEN_STATUSES: tuple[PhotoStatus, ...] = ("waiting", "estimated")


class PhotoIndex:
    """The status and the searchable text of each photo, by its index on the Board."""

    def __init__(self) -> None:
        self.counts: Counter[PhotoStatus] = Counter(dict.fromkeys(STATUSES, 0))
        self._status_codes = bytearray()  # indexes into STATUSES
        self._text_index = TextIndex()

    def add_photo(self, photo_id: str, caption: str) -> None:
        """Append a waiting photo that `photo_id` and `caption` find."""
        self._text_index.add_text(f"{photo_id}\n{caption}".casefold())
        self._status_codes.append(STATUSES.index("waiting"))
        self.counts["waiting"] += 1

    def get_status(self, index: int) -> PhotoStatus:
        return STATUSES[self._status_codes[index]]

    def set_status(self, index: int, status: PhotoStatus) -> None:
        if status != (previous_status := self.get_status(index)):
            self.counts[previous_status] -= 1
            self.counts[status] += 1
            self._status_codes[index] = STATUSES.index(status)

    def find_photos(
        self, statuses: Collection[PhotoStatus], text: str = "", among: Iterable[int] | None = None
    ) -> Iterator[int]:
        """Yield the indexes, newest first, of the photos in `among` that have one of `statuses` and contain `text`."""
        text, texts = text.strip().casefold(), self._text_index.texts
        flags = self._status_codes.translate(bytes(status in statuses for status in STATUSES).ljust(256))
        if text:
            np.frombuffer(flags, np.uint8)[:] &= self._text_index.find_candidates(text)
        candidates = _scan_flags(flags) if among is None else filter(flags.__getitem__, sorted(among, reverse=True))
        return (index for index in candidates if text in texts[index])


def _scan_flags(flags: bytearray) -> Iterator[int]:
    """Yield the indexes at which `flags` is 1, in descending order."""
    index = len(flags)
    while (index := flags.rfind(1, 0, index)) >= 0:
        yield index
