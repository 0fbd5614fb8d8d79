"""Groups of photos that show the same picture. The original of a group holds its answers and its pin."""

from copy import copy
from typing import Any

from first72.policies.board import Photo


class DuplicateGroups:
    """Combines the priority, caption, hint and guess of each group in its original, reversibly."""

    def __init__(self) -> None:
        self.originals: dict[Photo, Photo] = {}  # by merged duplicate
        self.duplicates: dict[Photo, list[Photo]] = {}  # by original, in posting order
        self._parents: dict[Photo, Photo] = {}  # the photo that each duplicate was posted as a copy of
        self._unmerged_copies: dict[Photo, Photo] = {}  # of each original, before a duplicate changed it

    def get_original(self, photo: Photo) -> Photo:
        """Return the photo that `photo` is merged into, or `photo` itself."""
        return self.originals.get(photo, photo)

    def add_duplicate(self, duplicate: Photo, parent: Photo) -> bool:
        """Merge `duplicate` into the original of `parent`. Return whether that changed the original's fields."""
        self._parents[duplicate] = parent
        original = self.originals[duplicate] = self.originals.get(parent, parent)
        self.duplicates.setdefault(original, []).append(duplicate)
        is_new_caption = duplicate.text and f"\n{duplicate.text}\n" not in f"\n{original.text}\n"
        if not (
            duplicate.priority > original.priority
            or is_new_caption
            or (duplicate.hint and not original.hint)
            or (duplicate.guess and not original.guess)
        ):
            return False
        self._save_unmerged_copy(original)
        original.priority = max(original.priority, duplicate.priority)
        original.hint, original.guess = original.hint or duplicate.hint, original.guess or duplicate.guess
        if is_new_caption:
            original.text = f"{original.text}\n{duplicate.text}".lstrip("\n")
        return True

    def set_field(self, photo: Photo, name: str, value: Any) -> None:
        """Set the field `name` of `photo` and of its original to `value`. After a split only `photo` has it."""
        original = self.get_original(photo)
        if original is not photo:
            self._save_unmerged_copy(original)
        setattr(self._unmerged_copies.get(photo, photo), name, value)
        setattr(original, name, value)

    def split_duplicate(self, duplicate: Photo) -> None:
        """Make `duplicate` the original of its own reposts, and recompute the fields of both groups."""
        original = self.originals.pop(duplicate)
        if unmerged := self._unmerged_copies.pop(original, None):
            for name in ("priority", "text", "hint", "guess"):
                setattr(original, name, getattr(unmerged, name))
        for other in self.duplicates.pop(original):
            if other is not duplicate:
                self.add_duplicate(other, self._parents[other])

    def _save_unmerged_copy(self, original: Photo) -> None:
        if original not in self._unmerged_copies:
            self._unmerged_copies[original] = copy(original)
