"""The state of an activation, as a fold over the events of its journal."""

from collections import defaultdict
from itertools import islice
from math import isfinite
from typing import Any

from first72.dispatch.dispatcher import Dispatcher, Task
from first72.dispatch.journal_replay import PIN_UNCERTAINTY_FIELDS, JournalEvent, apply_event, to_position
from first72.errors import InputError
from first72.estimators.beliefs import Estimate
from first72.files.activation import is_drill
from first72.geo import Extent
from first72.live.catalogue import PhotoCatalogue, compute_padded_extent
from first72.live.clock import format_clock_time
from first72.live.duplicates import DuplicateIndex
from first72.live.feeds import Feed, Point
from first72.live.gazetteer import load_gazetteer
from first72.live.journal import Journal
from first72.live.photo_index import OPEN_STATUSES, PhotoIndex, PhotoStatus
from first72.policies.board import Photo, Position
from first72.scenarios.footprint import expand_extent

DISPATCHER_SETTINGS = ("policy", "area", "hours", "radius_km", "budget", "forecast", "fresh_hours")
DEFAULT_PRIORITY = 1
PLAUSIBLE_MARGIN_KM = 100  # assumed: a position further outside the area is questioned
MAX_PINS_FOR_AREA = 1000
UNPLACED_STATUSES = ("given_up", "irrelevant")


class ActivationState:
    """A Dispatcher with the settings of `journal`, and the data that only the service keeps.

    Volunteers and tasks are identified by their numbers, which start at 1.
    """

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.dispatcher = Dispatcher(**{name: journal.settings[name] for name in DISPATCHER_SETTINGS})
        self.board = self.dispatcher.board
        self.catalogue, self.photo_index = PhotoCatalogue(), PhotoIndex()
        self.duplicate_index = DuplicateIndex(journal.directory)
        self.feed, self.estimate_feed = Feed(), Feed()
        self.stale_estimate_ids: set[str] = set()  # the photos whose entry in `estimate_feed` is out of date
        self.geotagged_ids: set[str] = set()  # posted with a position to publish
        self.urgent_unplaced_ids: set[str] = set()
        self.posting_hours: list[float] = []  # of photos that need volunteers
        self.closing_hours: list[float] = []  # of those photos, when the policy released or gave up on them
        self.backlog_start_hour = 0.0  # of the last event that found no photo waiting
        self.stated_positions: set[tuple[str, Position]] = set()  # every true position ever given, with its photo id
        self._has_real_work = False  # a priority was set, or a photo without a position came after the first task
        self.event_count = 0
        self.volunteer_names: list[str] = []
        self.volunteer_by_token_hash: dict[str, int] = {}
        self.tasks: list[Task] = []
        self.unanswered_task_numbers: dict[tuple[str, int], int] = {}  # by photo id and volunteer
        self.clicks_by_volunteer: defaultdict[int, dict[int, Position | None]] = defaultdict(dict)  # by task number
        self.last_answered_tasks: dict[int, int] = {}  # by volunteer: the only task whose answer they can undo
        self._irrelevant_votes: defaultdict[str, set[int]] = defaultdict(set)  # volunteers, by photo id

    @property
    def answer_count(self) -> int:
        return len(self.tasks) - len(self.unanswered_task_numbers)

    @property
    def backlog(self) -> int:
        return sum(self.photo_index.counts[status] for status in OPEN_STATUSES)

    @property
    def is_drill(self) -> bool:
        """Whether most photos have a position, and the coordinator has not shown that the activation is real."""
        original_count = len(self.board.photos) - self.photo_index.counts["merged"]
        return is_drill(self.journal.settings, self._has_real_work, len(self.catalogue.known_ids), original_count)

    @property
    def scenario_area(self) -> Extent | None:
        return self.board.area if self.journal.settings["scenario"] else None

    @property
    def has_area(self) -> bool:
        """Whether a scenario, a hint or a known position gives the area."""
        return bool(self.scenario_area or self.catalogue.grid_cells)

    def get_plausible_area(self) -> Extent | None:
        return expand_extent(self.board.area, PLAUSIBLE_MARGIN_KM) if self.has_area else None

    def get_map_area(self) -> Extent:
        """Return the area if one is given, else the extent of the latest pins, else the world."""
        if self.has_area or not self.feed.by_photo:
            return self.board.area
        pins = [*islice(reversed(self.feed.by_photo.values()), MAX_PINS_FOR_AREA)]
        return compute_padded_extent([(pin["lat"], pin["lon"]) for pin in pins])

    def get_photo(self, photo_id: str) -> Photo:
        """Return the Board's photo with `photo_id`, or raise InputError."""
        if photo_id not in self.catalogue.images:
            raise InputError(f"There is no photo {photo_id!r:.60}.")
        return self.dispatcher.photos_by_id[photo_id]

    def get_original_id(self, photo_id: str) -> str:
        """Return the id of the photo that `photo_id` is merged into, or itself. Raise InputError if it is unknown."""
        self.get_photo(photo_id)
        return self.dispatcher.get_original(photo_id)

    def get_related_ids(self, photo_id: str) -> list[str]:
        """Return the id of the original of `photo_id`, followed by those of all its duplicates."""
        return [self.get_original_id(photo_id), *self.dispatcher.get_duplicates(photo_id)]

    def get_image_url(self, photo_id: str) -> str | None:
        """Return the image link of the original `photo_id`, or else of the first of its duplicates that has one."""
        get_url = self.catalogue.get_image_url
        return get_url(photo_id) or next(filter(None, map(get_url, self.dispatcher.get_duplicates(photo_id))), None)

    def get_status(self, photo_id: str) -> PhotoStatus:
        return self.photo_index.get_status(self.get_photo(photo_id).index)

    def get_answered_ids(self, volunteer: int) -> list[str]:
        """Return the ids of the photos that `volunteer` has answered."""
        return [self.tasks[number - 1].photo for number in self.clicks_by_volunteer.get(volunteer, ())]

    def find_discarded_answers(self) -> set[tuple[str, int]]:
        """Return the photo id and volunteer of each answer that reopening its photo discarded."""
        board, volunteer_ids = self.board, self.dispatcher.volunteer_ids
        kept_volunteers = {
            entry.photo.id: {volunteer_ids[answer.volunteer] for answer in board.get_all_answers(entry.photo)}
            for entry in board.reopened
        }
        tasks = (task for task in self.tasks if task.photo in kept_volunteers)
        absent_pairs = {task[:2] for task in tasks if task.volunteer not in kept_volunteers[task.photo]}
        return absent_pairs - self.unanswered_task_numbers.keys()

    def refresh_estimate(self, photo_id: str) -> None:
        """Recompute the entry of the stale `photo_id` in `estimate_feed`."""
        self.stale_estimate_ids.remove(photo_id)
        answers, estimate = self.get_photo(photo_id).answers, self.dispatcher.get_estimate(photo_id)
        point = estimate and self._make_point(photo_id, estimate, answers[-1].hour, len(answers), "unconfirmed")
        self.estimate_feed.set_point(photo_id, point)

    def _make_point(self, photo_id: str, estimate: Estimate, hour: float, answer_count: int, status: str) -> Point:
        """Return the feed entry of `photo_id` for `estimate`, made at `hour` from `answer_count` answers."""
        return {
            "photo": photo_id,
            "lat": estimate.lat,
            "lon": estimate.lon,
            **get_uncertainty(estimate),
            "answers": answer_count,
            "hour": hour,
            "status": status,
            "time": format_clock_time(self.journal.settings, hour),
            **self._describe_photo(photo_id),
        }

    def register_task(self, task: Task) -> None:
        """Give `task` the next task number, and mark it as unanswered."""
        self.tasks.append(task)
        self.unanswered_task_numbers[task[:2]] = len(self.tasks)

    def apply_event(self, event: JournalEvent, is_decision: bool = False) -> None:
        """Apply `event` to the service's data and to the Dispatcher, unless it `is_decision` of the latter."""
        self.event_count += 1
        self._update_records(event)
        # The relatives of a photo are read first, because a split separates them.
        affected_ids = self.get_related_ids(event.photo) if event.kind == "split" else []
        if not is_decision and (task := apply_event(self.dispatcher, event)):
            self.register_task(task)
        elif event.kind == "answer":
            self._refresh_status(event.photo)
        elif event.kind == "pin":
            self._publish_pin(event.photo, event)
            self._refresh_status(event.photo)
        elif event.kind == "set_aside":
            affected_ids = self.get_answered_ids(event.volunteer)
        elif event.photo is not None:
            original_id = self.dispatcher.get_original(event.photo)
            self._publish_pin(original_id, event)
            affected_ids += {event.photo, original_id}
        for photo_id in affected_ids:
            self._refresh_pin(photo_id)
            self._refresh_status(photo_id)

    def _update_records(self, event: JournalEvent) -> None:
        """Apply `event` to the records that do not depend on the Dispatcher's response."""
        kind, hour, photo_id, volunteer, position, details = event
        if not self.backlog:
            self.backlog_start_hour = hour
        if position and kind in ("photo", "verify", "place"):
            self.stated_positions.add((photo_id, position))
        match kind:
            case "answer":
                task_number = self.unanswered_task_numbers.pop((photo_id, volunteer))
                self.last_answered_tasks[volunteer] = task_number
                self.clicks_by_volunteer[volunteer][task_number] = position
                if details.get("irrelevant"):
                    self._irrelevant_votes[photo_id].add(volunteer)
            case "undo":
                task_number = self.last_answered_tasks.pop(volunteer)
                self.unanswered_task_numbers[photo_id, volunteer] = task_number
                del self.clicks_by_volunteer[volunteer][task_number]
                self._irrelevant_votes[photo_id].discard(volunteer)
            case "photo":
                hint = to_position(details.get("hint_lat"), details.get("hint_lon"))
                self.catalogue.add_photo(photo_id, position, hint, details)
                self.photo_index.add_photo(photo_id, details.get("text", ""))
                self.duplicate_index.add_photo(photo_id, position, details)
                if details.get("text") and not hint:
                    load_gazetteer()  # in the background, so that it is ready for this photo's task
                if position and not details.get("known", True):
                    self.geotagged_ids.add(photo_id)
                if not (position or "duplicate_of" in details):
                    self.posting_hours.append(hour)
                    self._has_real_work |= bool(self.tasks)
            case "priority":
                self._has_real_work = True
            case "pin" | "give_up" if photo_id not in self.catalogue.known_ids:
                self.closing_hours.append(hour)
            case "reopen" if not details:
                self._irrelevant_votes.pop(photo_id, None)
            case "split":
                self.duplicate_index.split_photo(photo_id)
            case "join":
                self.volunteer_names.append(details["name"])
                self.volunteer_by_token_hash[details["token_hash"]] = volunteer

    def _publish_pin(self, photo_id: str, event: JournalEvent) -> None:
        """Add or amend the pin of `photo_id` if `event` releases, places, moves or confirms it."""
        kind, hour, _, _, position, details = event
        match kind, position:
            case "pin", (lat, lon) if details["is_sent"]:
                point = self._make_point(photo_id, Estimate(lat, lon), hour, details["answers"], "released")
                self.feed.set_point(photo_id, point | {name: details.get(name) for name in PIN_UNCERTAINTY_FIELDS})
            case "place", (lat, lon):
                self._publish_placement(photo_id, details["status"])
            case "verify", (lat, lon):
                self.catalogue.id_series.has_known_photo |= self.get_photo(photo_id).is_open
                self.feed.update_point(photo_id, lat=lat, lon=lon, radius90_km=0.0, p_within=1.0, status="verified")
            case "confirm", _:
                self.feed.update_point(photo_id, status="confirmed")

    def _publish_placement(self, photo_id: str, status: str) -> None:
        """Publish the position at which the Dispatcher has placed `photo_id`, with `status`."""
        pin, photo = self.dispatcher.get_pin(photo_id), self.get_photo(photo_id)
        self.feed.set_point(
            photo_id, pin and self._make_point(photo_id, pin, self.board.hour, len(photo.answers), status)
        )

    def _refresh_pin(self, photo_id: str) -> None:
        """Make the feed agree with the Dispatcher on whether `photo_id` has a pin, and on its description."""
        status, pin = self.dispatcher.get_status(photo_id), self.feed.by_photo.get(photo_id)
        index = self.get_photo(photo_id).index
        if status == "placed" and (pin is None or (pin["lat"], pin["lon"]) != self.board.placed[index].position):
            self._publish_placement(photo_id, "geotagged")
        elif status not in ("placed", "released"):
            self.feed.set_point(photo_id, None)
        elif pin:
            self.feed.update_point(photo_id, **self._describe_photo(photo_id))

    def _refresh_status(self, photo_id: str) -> None:
        """Recompute the status of `photo_id`, and its membership of the sets that depend on it."""
        photo = self.dispatcher.photos_by_id[photo_id]
        status = self._compute_status(photo_id, photo)
        self.photo_index.set_status(photo.index, status)
        if photo.clicks or photo_id in self.estimate_feed.by_photo:
            self.stale_estimate_ids.add(photo_id)
        if status == "known" or (status == "pinned" and photo.known and photo.index in self.board.placed):
            self.catalogue.known_ids[photo_id] = None
        else:
            self.catalogue.known_ids.pop(photo_id, None)
        if status in UNPLACED_STATUSES and photo.priority > DEFAULT_PRIORITY:
            self.urgent_unplaced_ids.add(photo_id)
        else:
            self.urgent_unplaced_ids.discard(photo_id)

    def _compute_status(self, photo_id: str, photo: Photo) -> PhotoStatus:
        if photo_id in self.feed.by_photo:
            return "pinned"
        dispatcher_status = "open" if photo.is_open else self.dispatcher.get_status(photo_id)
        if dispatcher_status == "merged":
            return "merged"
        if dispatcher_status == "withdrawn":
            return "withdrawn"
        if photo.known:
            return "known"
        if dispatcher_status == "given_up":
            is_irrelevant = 2 * len(self._irrelevant_votes.get(photo_id, ())) > len(photo.answers)
            return "irrelevant" if is_irrelevant else "given_up"
        return "estimated" if photo.clicks else "waiting"

    def _describe_photo(self, photo_id: str) -> dict[str, Any]:
        """Return the properties of a feed entry that come from `photo_id` and its duplicates."""
        photo, image = self.get_photo(photo_id), self.get_image_url(photo_id)
        duplicate_ids = self.dispatcher.get_duplicates(photo_id)
        return {"text": photo.text, "priority": photo.priority, "image": image, "duplicates": duplicate_ids}


def get_uncertainty(estimate: Estimate) -> dict[str, float | None]:
    """Return the uncertainty fields of `estimate` for JSON, with None for those that are not finite."""
    return {name: value if isfinite(value := getattr(estimate, name)) else None for name in PIN_UNCERTAINTY_FIELDS}
