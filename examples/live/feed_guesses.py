"""Sends a model's guess for each open photo to a running service: feed_guesses.py URL COORDINATOR_KEY."""

import json
import sys
import time
from urllib.request import Request, urlopen


def guess_position(photo):
    """Return lat, lon and confidence for `photo`, or None. Replace this with your model; it has `text` and `image`."""
    return {"lat": 44.42, "lon": 11.91, "confidence": 0.4} if "Lugo" in photo["text"] else None


def call_api(path, body=None):
    headers = {"Authorization": f"Bearer {sys.argv[2]}"}
    with urlopen(Request(f"{sys.argv[1]}/api/{path}", body and json.dumps(body).encode(), headers)) as response:
        return json.load(response)


seen_ids = set()
while True:
    page = {"next": 0}
    while page["next"] is not None:
        page = call_api(f"photos?status=open&limit=200&offset={page['next']}")
        for photo in page["photos"]:
            if photo["photo"] not in seen_ids and (guess := guess_position(photo)):
                call_api("guess", {"photo": photo["photo"], **guess})
            seen_ids.add(photo["photo"])
    time.sleep(10)
