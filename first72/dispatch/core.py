"""Task assignment, locks, idle volunteers, the budget, answer caps and the logs.

The methods take Board objects and do not validate their arguments. `Dispatcher` adds external ids and validation.
"""

from array import array
from collections import OrderedDict
from collections.abc import Callable, Hashable
from itertools import islice
from math import inf, isnan, nan
from struct import Struct
from typing import Any

from first72.dispatch import policy_validation
from first72.dispatch.duplicates import DuplicateGroups
from first72.errors import AgentError
from first72.estimators.beliefs import FIRST_REFIT_CLICKS, Estimate
from first72.geo import approximate_distance_km
from first72.policies.base import Policy
from first72.policies.board import Allowlist, Answer, Board, Member, Photo, Placement, Position, Reopening, Wait

TICK_HOURS = 5 / 60
MIN_LOCK_HOURS = 1 / 3600  # a zero-length lock would stall the clock
MAX_IDLE_CANDIDATES = 100  # per offered photo; the other idle volunteers are retried at the next tick
CAP_REACHED = Wait(inf)  # the reply to a volunteer who has reached their answer cap
MAX_PIN_SHIFT = 0.25  # assumed, in radii: a pin is taken back if its estimate moves further without a volunteer
MAX_CONFIDENCE_LOSS = 0.05  # assumed: likewise, if its p_within falls by more
_pack_answer = Struct("6d").pack  # faster than array.fromlist
_new_tuple = tuple.__new__  # half the cost of a named tuple's own constructor


class DispatcherCore:
    """The state machine that every driver shares. It applies the decisions of `policy` to `board`."""

    # These are read for every answer. CPython optimises access to at most 30 attributes outside slots.
    __slots__ = ("__dict__", "_answer_caps", "_is_policy_active", "attachments", "board", "idle", "locks", "policy")

    def __init__(self, policy: Policy, board: Board) -> None:
        self.policy, self.board = policy, board
        self.photo_ids: list[Any] = []  # by index
        self.volunteer_ids: list[Any] = []
        self.members_by_id: dict[Hashable, Member] = {}
        self.answer_log = array("d")  # rows of photo, volunteer, lat, lon, start hour, end hour
        self.visit_log = array("d")  # rows of volunteer, start hour, end hour
        self.online_since: dict[int, float] = {}
        self.locks: dict[tuple[Photo, Member], float] = {}  # start hours of pending tasks, oldest first
        self.expired: dict[tuple[Photo, Member], float] = {}  # start hours of timed-out tasks, still answerable
        self.attachments: dict[tuple[Photo, Member], Any] = {}
        self.idle: OrderedDict[Member, None] = OrderedDict()
        """The volunteers whose last request returned None, longest wait first."""
        self.reservations: dict[Member, Photo] = {}
        """The photos locked for volunteers who were idle and have not collected them yet."""
        self.retry_hours: dict[Member, float] = {}
        """The hour at which each volunteer's last Wait ends."""
        self.on_wake: Callable[[Member, Photo | Wait], object] | None = None
        """Set by a driver that delivers replies to idle volunteers at once, so that none needs a reservation."""
        self.next_timer_hour = 0.0
        """No lock expires and no tick is due before this hour."""
        self.groups = DuplicateGroups()
        self.confirmed: set[Photo] = set()  # responders found their pins right
        self.is_finished = False
        self._answer_caps: dict[Member, float] = {}
        self._next_tick_hour = TICK_HOURS
        self._start_policy()

    def _start_policy(self) -> None:
        """Initialise the policy and pass it every open photo on the Board."""
        policy, board = self.policy, self.board
        self._is_policy_active = True
        # `has_queued_photos` describes the `choose_photo` of the class that defines it, not a subclass's override.
        namespaces = map(vars, type(policy).__mro__)
        namespace = next(names for names in namespaces if "choose_photo" in names or "has_queued_photos" in names)
        self._polls_always = "has_queued_photos" not in namespace
        self._has_posted_hook, self._has_answered_hook, self._has_attach_hook = (
            getattr(type(policy), hook) is not getattr(Policy, hook) for hook in ("posted", "answered", "attach")
        )
        policy_validation.check_attribute_range(policy, "lock_minutes", inf)
        self._lock_hours = max(policy.lock_minutes / 60, MIN_LOCK_HOURS)
        board.beliefs.next_refit = min(board.beliefs.next_refit, max(2 * board.answers, FIRST_REFIT_CLICKS))
        policy.reset_queue(board)
        policy.start(board)
        for photo in list(board.open.values()):
            policy.posted(photo, board)
            if photo.is_open:
                (policy.review_photo if photo.answers else policy.enqueue_photo)(photo, board)

    def advance_clock(self, hour: float) -> None:
        """Advance the clock to `hour`, running each lock expiry and policy tick at its scheduled hour."""
        board = self.board
        while self.next_timer_hour <= hour:
            board.hour = max(self.next_timer_hour, board.hour)
            while (expiry_hour := next(iter(self.locks.values()), board.hour) + self._lock_hours) <= board.hour:
                self._expire_lock(*next(iter(self.locks)))
            if self._next_tick_hour <= board.hour:
                self._next_tick_hour += TICK_HOURS
                self._run_tick()
            self.next_timer_hour = min(expiry_hour, self._next_tick_hour)
        board.hour = hour

    def add_photo(self, photo: Photo, parent: Photo | None = None) -> None:
        """Add `photo`, merged if it is a duplicate of `parent`."""
        board = self.board
        board.photos.append(photo)
        self.photo_ids.append(photo.id)
        board.beliefs.add_photo(photo.index, photo.hint)
        if parent is not None:
            return self._merge_photo(photo, parent)
        board.open[photo.index] = photo
        if board.allowlist_index or type(photo.seen_by) is Allowlist:
            board.open_photo(photo)
        if photo.guess:
            board.beliefs.add_guess(photo.index, photo.guess[:2], photo.guess.p_within)
        if photo.known:
            board.beliefs.set_known_position(photo.index, photo.known)
        if self._is_policy_active:
            if self._has_posted_hook:
                self.policy.posted(photo, board)
            self.policy.enqueue_photo(photo, board)
            if self.idle:
                self._offer_photo(photo)

    def update_photo(self, photo: Photo, previous_guess: Estimate | None) -> None:
        """Pass the hint of `photo`, and its guess unless that is `previous_guess`, to the estimator. Then review it."""
        beliefs = self.board.beliefs
        beliefs.add_photo(photo.index, photo.hint)
        if photo.guess and photo.guess is not previous_guess:
            beliefs.add_guess(photo.index, photo.guess[:2], photo.guess.p_within)
        elif previous_guess and not photo.guess:
            beliefs.remove_guess(photo.index)
        self._review_photo(photo)

    def place_photo(self, source: Photo, position: Position) -> None:
        """Pin the original of `source` at `position`. A known photo stays with the volunteers; any other closes."""
        board, photo = self.board, self.groups.get_original(source)
        board.placed[photo.index] = Placement(position, board.hour, source)
        if photo.is_open and not photo.known:
            board.close_photo(photo)
        elif not (photo.is_open or photo.index in board.unsent):
            board.closed.append(photo)
            if board.clear_closure(photo):
                board.beliefs.withdraw_pin(photo.index)

    def reopen_photo(self, photo: Photo, reason: str) -> None:
        """Take back any pin of `photo`, log `reason`, and return the photo to the policy."""
        board = self.board
        board.reopened.append(
            Reopening(photo, board.hour, reason, board.get_closed_hour(photo), board.clear_closure(photo))
        )
        board.beliefs.reopen_photo(photo.index)
        if not photo.known:
            board.beliefs.remove_known_position(photo.index)
        self.confirmed.discard(photo)
        if not photo.is_open:
            board.open_photo(photo)
        if self._is_policy_active:
            self.policy.posted(photo, board)
        self._review_photo(photo)

    def connect_volunteer(
        self, volunteer_id: Hashable, home: tuple[float, float, float] | None, max_answers: float | None
    ) -> Member:
        """Mark `volunteer_id` online and return their Member, whose index is their order of first arrival."""
        if (member := self.members_by_id.get(volunteer_id)) is None:
            member = self.members_by_id[volunteer_id] = Member(len(self.volunteer_ids), home, id=volunteer_id)
            self.volunteer_ids.append(volunteer_id)
            self.board.beliefs.add_volunteer(member.index, home)
        if max_answers is not None and (max_answers < inf or member in self._answer_caps):
            self._answer_caps[member] = max_answers
        self.board.online[member.index] = member
        self.online_since.setdefault(member.index, self.board.hour)
        return member

    def cancel_wait(self, member: Member) -> None:
        """Remove `member` from the idle list, and undo any reservation that they have not collected."""
        self.idle.pop(member, None)
        if (photo := self.reservations.pop(member, None)) is None:
            return
        if (photo, member) in self.locks:
            self._expire_lock(photo, member)
        if self.expired.pop((photo, member), None) is not None:
            self.attachments.pop((photo, member), None)
            photo.restore_eligibility(member.index)

    def disconnect_volunteer(self, member: Member) -> None:
        """Mark `member` offline and log the visit."""
        self.cancel_wait(member)
        if self.board.online.pop(member.index, None):
            self.visit_log.extend((member.index, self.online_since.pop(member.index), self.board.hour))

    def assign_task(self, member: Member) -> Any:
        """Return the photo newly locked for `member`, a Wait, or None, in which case they are idle."""
        board = self.board
        photo: Any = None
        if self._answer_caps and self._is_at_cap(member):
            self.idle.pop(member, None)
            return CAP_REACHED
        if not (member.is_set_aside or (board.budget is not None and self._is_budget_spent())):
            photo = self.policy.choose_photo(member, board)
        if photo is None:
            return self.idle.setdefault(member)
        if self.idle:
            self.idle.pop(member, None)
        is_eligible = type(photo) is Photo and photo.is_open and member.index not in photo.seen_by
        # Only a `choose_photo` that bypasses its queue can return a photo of another Board.
        if not is_eligible or (self._polls_always and board.open.get(photo.index) is not photo):
            return policy_validation.validate_wait(photo, member, board)
        self.acquire_lock(photo, member)
        if self._has_attach_hook:
            self.attachments[photo, member] = self.policy.attach(photo, member, board)
        return photo

    def acquire_lock(self, photo: Photo, member: Member) -> None:
        """Lock one answer slot of `photo` for `member`, starting at the current hour."""
        photo.seen_by += (member.index,)
        photo.under_way += 1
        self.board.under_way += 1
        self.locks[photo, member] = self.board.hour

    def record_answer(self, photo: Photo, member: Member, click: Position | None) -> bool:
        """Record the `click` of `member` on `photo`. Return False for a duplicate, or one over the budget or cap."""
        board, task = self.board, (photo, member)
        if (start_hour := self.locks.pop(task, None)) is not None:
            photo.under_way -= 1
            board.under_way -= 1
            task_hours = board.hour - start_hour
        elif task not in self.expired or self._is_budget_spent():
            return False
        else:  # Cap the duration of a late answer, so that it does not dominate the mean task time.
            start_hour, task_hours = self.expired.pop(task), self._lock_hours
        if self._answer_caps and self._is_at_cap(member):
            self.expired[task] = start_hour
            self._review_photo(photo)
            return False
        hour = board.hour
        lat, lon = click or (nan, nan)
        self.answer_log.frombytes(_pack_answer(photo.index, member.index, lat, lon, start_hour, hour))
        board.answers += 1
        board.hours_on_tasks += task_hours
        member.answers += 1
        member.hours_on_tasks += task_hours
        answer = _new_tuple(Answer, (member.index, click, hour))
        if member.is_set_aside:
            board.answers_set_aside[member.index].append((photo, answer))
        else:
            photo.answers += (answer,)
            if click:
                photo.clicks += (click,)
        if self.attachments and isinstance(attachment := self.attachments.pop(task, None), Estimate):
            board.beliefs.add_answer(photo.index, member.index, click, attachment[:2])
        else:
            board.beliefs.add_answer(photo.index, member.index, click)
        if self._has_answered_hook and self._is_policy_active:
            self.policy.answered(photo, member, board)
            self._review_changed_photos()
        if photo.answers and photo.is_open and self._is_policy_active and not self.idle:  # fast path of the call below
            self.policy.review_photo(photo, board)
        else:
            self._review_photo(photo)
        return True

    def restore_task(self, photo: Photo, member: Member, answer: Answer) -> None:
        """Reverse `record_answer` for the `answer` of `member` to `photo`, and lock the task again."""
        board, log = self.board, self.answer_log
        offset = next(i for i in range(len(log) - 6, -1, -6) if (log[i], log[i + 1]) == (photo.index, member.index))
        task_hours = min(answer.hour - log[offset + 4], self._lock_hours)
        del log[offset : offset + 6]
        board.remove_answer(photo, answer)
        for totals in (board, member):
            totals.answers -= 1
            totals.hours_on_tasks -= task_hours
        photo.under_way += 1
        board.under_way += 1
        self.locks[photo, member] = board.hour

    def record_true_position(self, photo: Photo, position: Position, is_fair_sample: bool = True) -> None:
        """Store the true `position` of `photo`; `is_fair_sample` says whether it counts in the precision audit."""
        photo.known = position
        self.board.beliefs.set_known_position(photo.index, position, is_fair_sample)

    def finish_run(self) -> None:
        """Call the policy's `finish`, deactivate the policy and mark every volunteer offline."""
        if self._is_policy_active:
            self._review_changed_photos()
            self.policy.finish(self.board)
        self.policy.discard_queue()
        self.is_finished, self._is_policy_active = True, False
        for member in list(self.board.online.values()):
            self.disconnect_volunteer(member)

    def _is_budget_spent(self) -> bool:
        return (remaining_count := self.board.budget_left) is not None and remaining_count <= 0

    def _is_at_cap(self, member: Member) -> bool:
        return member.answers >= self._answer_caps.get(member, inf)

    def _merge_photo(self, duplicate: Photo, parent: Photo) -> None:
        """Merge `duplicate` into the original of `parent`."""
        original, duplicate.is_open = self.groups.get_original(parent), False
        previous_guess, is_changed = original.guess, self.groups.add_duplicate(duplicate, parent)
        self._place_original(duplicate)
        if is_changed:
            self.update_photo(original, previous_guess)

    def _place_original(self, duplicate: Photo) -> None:
        """Pin the original of `duplicate` at the known position of `duplicate`, if only `duplicate` has one."""
        board, original = self.board, self.groups.get_original(duplicate)
        if duplicate.known and not (
            original.known or original.index in board.placed or original.index in board.withdrawn
        ):
            self.place_photo(duplicate, duplicate.known)

    def _review_photo(self, photo: Photo) -> None:
        """Have the policy release, give up or requeue `photo` if it is open, then offer it to idle volunteers."""
        if photo.is_open and self._is_policy_active:
            if photo.answers:
                self.policy.review_photo(photo, self.board)
            else:
                self.policy.enqueue_photo(photo, self.board)
            if self.idle:
                self._offer_photo(photo)

    def _review_changed_photos(self) -> None:
        """Review each photo with an answer that was set aside or restored, and reopen it if its closure fails."""
        board = self.board
        while board.changed_photos:
            photo, answer = board.changed_photos.pop()
            if photo.index in board.given_up:
                is_invalid = answer.volunteer in board.answers_set_aside
            else:
                is_invalid = photo.index in board.released and not self._is_pin_supported(photo)
            is_recalling = not (self._is_policy_active or self.is_finished)
            if is_invalid and not is_recalling and self._is_closed_since(photo, answer.hour):
                self.reopen_photo(photo, "set_aside")
            else:
                self._review_photo(photo)

    def _is_closed_since(self, photo: Photo, hour: float) -> bool:
        """Return whether `photo` was released or given up at or after `hour`, and nobody has checked it."""
        board, closed_hour = self.board, self.board.get_closed_hour(photo)
        is_verified = photo.known and photo.index in board.released and photo.index not in board.unsent
        is_checked = is_verified or photo in self.confirmed or photo.index in board.withdrawn
        return closed_hour is not None and hour <= closed_hour and not is_checked

    def _is_pin_supported(self, photo: Photo) -> bool:
        """Return whether the current estimate of the released `photo` agrees with its pin."""
        board = self.board
        if (estimate := board.estimate(photo)) is None:
            return False
        lat, lon, _, p_within = board.beliefs.get_pins([photo.index])[0]
        if approximate_distance_km(lat, lon, estimate.lat, estimate.lon) > MAX_PIN_SHIFT * board.radius_km:
            return False
        confidence_loss = p_within - estimate.p_within
        return len(photo.clicks) > 1 if isnan(confidence_loss) else confidence_loss <= MAX_CONFIDENCE_LOSS

    def _expire_lock(self, photo: Photo, member: Member) -> None:
        """Move the lock of `member` on `photo` to `expired`, and requeue the photo."""
        self.expired[photo, member] = self.locks.pop((photo, member))
        photo.under_way -= 1
        self.board.under_way -= 1
        if self._is_policy_active:
            self.policy.abandoned(photo, member, self.board)
            self.policy.enqueue_photo(photo, self.board)
            self._offer_photo(photo)

    def _run_tick(self) -> None:
        """Call the policy's `tick`, then retry every idle volunteer, since its decisions may depend on time."""
        board, policy = self.board, self.policy
        if not self._is_policy_active:
            return
        self._review_changed_photos()
        policy.tick(board)
        self._review_changed_photos()
        for member in list(self.idle):
            if not board.open or self._is_budget_spent() or not (self._polls_always or policy.has_queued_photos()):
                break
            self._serve_idle_volunteer(member)

    def _offer_photo(self, photo: Photo) -> None:
        """Offer `photo` to the idle volunteers that the policy chooses, until it needs no more answers."""
        policy, idle = self.policy, self.idle
        if not (idle and (self._polls_always or policy.wants_answer(photo))):
            return
        seen_by = photo.seen_by
        candidates = [member for member in islice(idle, MAX_IDLE_CANDIDATES) if member.index not in seen_by]
        while candidates and photo.is_open and not self._is_budget_spent():
            member = policy.choose_volunteer(photo, candidates, self.board)
            if member is None:
                return
            if not isinstance(member, Member) or member not in candidates:
                raise AgentError(f"returned {member!r} from choose_volunteer. It must return one of `idle`, or None.")
            candidates.remove(member)
            is_served = self._serve_idle_volunteer(member)
            if not policy.wants_answer(photo) and not (is_served and self._polls_always):
                return
            if member in idle:  # rotate, so that rejected volunteers do not starve the others
                idle.move_to_end(member)

    def _serve_idle_volunteer(self, member: Member) -> bool:
        """Request a task for the idle `member` and deliver any reply. Return whether a photo was assigned."""
        if (reply := self.assign_task(member)) is not None:
            (self.on_wake or self._store_reply)(member, reply)
        return type(reply) is Photo

    def _store_reply(self, member: Member, reply: Photo | Wait) -> None:
        """Keep `reply` for the next request of `member`."""
        if isinstance(reply, Photo):
            self.reservations[member] = reply
        elif reply is not CAP_REACHED:
            self.retry_hours[member] = self.board.hour + reply.minutes / 60
