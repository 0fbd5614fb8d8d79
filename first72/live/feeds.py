"""The pins and estimates that responders receive, as GeoJSON that is encoded once per change."""

import asyncio
import json
import secrets
from itertools import batched
from typing import Any

from first72.dispatch.dispatcher import PIN_COLUMNS
from first72.files.write import make_point_feature

FEED_COLUMNS = ["photo", *PIN_COLUMNS, "status", "time", "text", "priority", "image", "duplicates"]
FEATURES_PER_CHUNK = 1000
MARKER_DECIMALS = 4  # of a degree: about 10 m

type Point = dict[str, Any]  # with the keys in FEED_COLUMNS
type Marker = tuple[float, float, str]  # what a map shows of a point: lat, lon and status


class Feed:
    """The current point of each photo, and a log of changed markers, so that a map can fetch only those."""

    def __init__(self) -> None:
        self.by_photo: dict[str, Point] = {}
        self.changed_photo_ids: list[str] = []  # one entry per change of a marker
        self._version, self._instance_id = 0, secrets.token_hex(8)
        self._encoded_features: dict[str, bytes] = {}
        self._cached_key: tuple[int, str] | None = None
        self._cached_body = b""

    def set_point(self, photo_id: str, point: Point | None) -> None:
        """Add or replace the `point` of `photo_id`, or remove it for None."""
        if point == (previous := self.by_photo.get(photo_id)):
            return
        if point is None:
            del self.by_photo[photo_id], self._encoded_features[photo_id]
        else:
            self.by_photo[photo_id] = point
            self._encoded_features[photo_id] = json.dumps(make_point_feature(point)).encode()
        self._version += 1
        # Any answer can change the confidence of every estimate, but it moves few markers.
        if _make_marker(previous) != _make_marker(point):
            self.changed_photo_ids.append(photo_id)

    def get_entity_tag(self) -> str:
        """Return an HTTP entity tag that changes with the feed, and at a restart."""
        return f'"{self._instance_id}-{self._version}"'

    async def encode_geojson(self, origin: str) -> bytes:
        """Return the feed with its image paths made absolute under `origin`, yielding to the event loop meanwhile."""
        if (key := (self._version, origin)) != self._cached_key:
            chunks, absolute_prefix = [], f'"image": {json.dumps(origin)[:-1]}/api/'.encode()
            for features in batched([*self._encoded_features.values()], FEATURES_PER_CHUNK, strict=False):
                chunks.append(b",\n".join(features).replace(b'"image": "/api/', absolute_prefix))
                await asyncio.sleep(0)
            self._cached_body = b'{"type": "FeatureCollection", "features": [\n%b\n]}\n' % b",\n".join(chunks)
            self._cached_key = key
        return self._cached_body

    def update_point(self, photo_id: str, **fields: Any) -> None:
        """Set `fields` on the point of `photo_id`, if it has one."""
        if photo_id in self.by_photo:
            self.set_point(photo_id, self.by_photo[photo_id] | fields)

    def list_changes(self, cursor: str) -> dict[str, Any]:
        """Return the markers that changed since `cursor`, by photo id, or all if this feed did not issue it."""
        instance_id, _, offset = cursor.partition("-")
        is_complete = instance_id != self._instance_id
        photo_ids = self.by_photo if is_complete else self.changed_photo_ids[int(offset) :]
        return {
            "cursor": f"{self._instance_id}-{len(self.changed_photo_ids)}",
            "is_complete": is_complete,
            "markers": {photo_id: _make_marker(self.by_photo.get(photo_id)) for photo_id in photo_ids},
        }


def _make_marker(point: Point | None) -> Marker | None:
    if point is None:
        return None
    return round(point["lat"], MARKER_DECIMALS), round(point["lon"], MARKER_DECIMALS), point["status"]
