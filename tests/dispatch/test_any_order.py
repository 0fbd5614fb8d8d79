"""Stateful property test: the Dispatcher's invariants hold for any sequence of calls."""

import pickle

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import first72
from first72.policies.registry import POLICIES

POSITIONS = st.sampled_from([(41.5, 19.5), (41.501, 19.502), (41.499, 19.5), (41.1, 19.9)])
GUESS = first72.Estimate(41.5005, 19.5, 1, 0.8)
STEP_HOURS = st.sampled_from([0, 0, 0.01, 0.3, 1.5, -1])  # hours; the last is a call that arrives out of order
PRIORITIES = st.sampled_from([0, 1, 5])
CHOICE_INDEXES = st.integers(0, 99)


class DispatcherMachine(RuleBasedStateMachine):
    @initialize(policy=st.sampled_from(list(POLICIES)), budget=st.sampled_from([None, None, 4]))
    def create_dispatcher(self, policy, budget):
        self.dispatcher = first72.Dispatcher(policy, (41, 19, 42, 20), hours=10, budget=budget)
        self.hour, self.photos, self.volunteers, self.tasks = 0, [], [], []
        self.recorded_pairs, self.pins, self.known, self.amended = set(), {}, set(), set()
        self.clicks, self.discarded_count, self.reopening_count = {}, 0, 0
        self.post_photo(0, None, 1, None)
        self.add_volunteer(0, False)

    def advance_hour(self, step_hours):
        """Advance the test's clock by `step_hours` and return the new hour."""
        self.hour = max(self.hour + step_hours, 0)
        return self.hour

    @rule(step=STEP_HOURS, known=st.none() | POSITIONS, priority=PRIORITIES, parent_index=st.none() | CHOICE_INDEXES)
    def post_photo(self, step, known, priority, parent_index):
        photo = f"photo {len(self.photos)}"
        parent = None if parent_index is None else self.photos[parent_index % len(self.photos)]
        self.dispatcher.post(photo, self.advance_hour(step), priority, f"<{photo}>", known=known, duplicate_of=parent)
        self.photos.append(photo)
        self.known |= {photo} if known else set()
        self.amended |= {self.dispatcher.get_original(photo)} if known else set()

    @rule(step=STEP_HOURS, is_local=st.booleans())
    def add_volunteer(self, step, is_local):
        self.volunteers.append(len(self.volunteers) + 0.5)
        self.dispatcher.join(
            self.volunteers[-1], self.advance_hour(step), (41.5, 19.5, 5) if is_local else None, max_answers=3
        )

    @rule(step=STEP_HOURS, choice_index=CHOICE_INDEXES, clicks=st.lists(st.none() | POSITIONS, max_size=2))
    def request_tasks(self, step, choice_index, clicks):
        for volunteer in self.volunteers[choice_index % len(self.volunteers) :]:
            if task := self.dispatcher.request(volunteer, self.advance_hour(step / 4)):
                assert self.dispatcher.get_status(task.photo) != "merged" and task.attachment != GUESS
                self.tasks.append(task)
                for click in clicks:
                    self.answer_task(0, -1, click)

    @precondition(lambda self: self.tasks)
    @rule(step=STEP_HOURS, choice_index=CHOICE_INDEXES, click=st.none() | POSITIONS)
    def answer_task(self, step, choice_index, click):
        task = self.tasks[choice_index % len(self.tasks)]
        if self.dispatcher.answer(task, click, self.advance_hour(step)):
            assert task[:2] not in self.recorded_pairs
            self.recorded_pairs.add(task[:2])
            self.clicks[task[:2]] = click

    @precondition(lambda self: self.tasks)
    @rule(step=STEP_HOURS, choice_index=CHOICE_INDEXES)
    def undo_answer(self, step, choice_index):
        task = self.tasks[choice_index % len(self.tasks)]
        is_expected = task[:2] in self.recorded_pairs
        assert self.dispatcher.undo(task, self.advance_hour(step)) == is_expected
        self.recorded_pairs -= {task[:2]} if is_expected else set()

    @rule(
        step=STEP_HOURS,
        choice_index=CHOICE_INDEXES,
        call=st.sampled_from(["reopen", "reopen", "split", "split", "place", "guess", "priority", "confirm"]),
        priority=PRIORITIES,
    )
    def amend_photo(self, step, choice_index, call, priority):
        dispatcher, hour = self.dispatcher, self.advance_hour(step)
        original = dispatcher.get_original(photo := self.photos[choice_index % len(self.photos)])
        if call == "reopen":
            dispatcher.reopen(photo, hour)
            answers = dispatcher.board.get_all_answers(dispatcher.photos_by_id[original])
            retained_pairs = {(original, self.volunteers[answer.volunteer]) for answer in answers}
            discarded_pairs = {pair for pair in self.recorded_pairs if pair[0] == original} - retained_pairs
            self.recorded_pairs -= discarded_pairs
            self.discarded_count += len(discarded_pairs)
            self.known -= set() if dispatcher.photos_by_id[original].known else {original}
        elif call == "split" and photo != original:
            dispatcher.split(photo, hour)
            assert (
                dispatcher.get_original(photo) == photo and f"<{photo}>" not in dispatcher.photos_by_id[original].text
            )
        elif call == "place":
            dispatcher.place(photo, (41.2, 19.2), hour)
            assert dispatcher.get_pin(photo) == (41.2, 19.2, 0, 1)
            self.amended.add(original)
        elif call == "guess":
            dispatcher.set_guess(photo, GUESS, hour)
        elif call == "priority":
            dispatcher.set_priority(photo, priority, hour)
        elif call == "confirm":
            dispatcher.confirm(photo, hour)

    @rule(
        step=STEP_HOURS,
        choice_index=CHOICE_INDEXES,
        call=st.sampled_from(["leave", "aside", "back", "verify", "withdraw", "advance"]),
    )
    def make_other_call(self, step, choice_index, call):
        dispatcher, hour = self.dispatcher, self.advance_hour(step)
        volunteer, photo = (
            self.volunteers[choice_index % len(self.volunteers)],
            self.photos[choice_index % len(self.photos)],
        )
        if call in ("aside", "back"):
            dispatcher.set_aside(volunteer, hour, call == "aside")
        elif call == "verify":
            dispatcher.verify(photo, (41.5, 19.5), hour)
        elif call == "withdraw":
            dispatcher.withdraw(photo, hour)
            self.amended.add(dispatcher.get_original(photo))
        else:
            dispatcher.leave(volunteer, hour) if call == "leave" else dispatcher.advance(hour)

    @rule(method=st.sampled_from(["pickle", "pickle", "recall", "extend", "finish"]))
    def restart_dispatcher(self, method):
        if method == "pickle":
            self.dispatcher = pickle.loads(pickle.dumps(self.dispatcher))
        elif method == "recall":
            with self.dispatcher.recalling(self.dispatcher.label):
                self.dispatcher.advance(self.advance_hour(0.5))
        elif method == "extend":
            self.dispatcher.extend(self.hour + 5, self.hour)
        elif len(self.recorded_pairs) > 5:
            self.dispatcher.finish(self.hour)

    @invariant()
    def check_counts_are_consistent(self):
        dispatcher, board = self.dispatcher, self.dispatcher.board
        indexes = [
            *board.open,
            *board.released,
            *board.given_up,
            *(photo.index for photo in dispatcher.groups.originals),
        ]
        indexes += [index for index in board.placed if not (board.photos[index].known and index in indexes)]
        assert sorted(indexes) == list(range(len(self.photos)))
        assert all(photo.is_open == (photo.index in board.open) for photo in board.photos)
        assert len(dispatcher.closed_since(0)) == len(board.closed)
        assert board.answers == len(self.recorded_pairs) + self.discarded_count == len(dispatcher.answer_log) / 6
        assert board.under_way == sum(photo.under_way for photo in board.photos) == len(dispatcher.locks)
        assigned_pairs = {task[:2] for task in self.tasks} | {
            (self.photos[photo.index], self.volunteers[member.index])
            for member, photo in dispatcher.reservations.items()
        }
        task_count = len(self.recorded_pairs) + board.under_way + len(dispatcher.expired)
        seen_count = sum(len(photo.seen_by) for photo in board.photos)
        assert task_count <= seen_count <= len(assigned_pairs) <= task_count + self.discarded_count
        assert board.budget is None or board.budget_left >= 0
        members = dispatcher.members_by_id.values()
        assert max(member.answers for member in members) <= 3
        included_pairs = {pair for pair in self.recorded_pairs if not dispatcher.members_by_id[pair[1]].is_set_aside}
        assert sum(len(photo.answers) for photo in board.photos) == len(included_pairs)
        clicked = {pair[0] for pair in included_pairs if self.clicks[pair]}
        assert set(dispatcher.estimates["photo"]) == {
            photo
            for photo in clicked
            if dispatcher.get_status(photo) in ("open", "given_up") and not dispatcher.photos_by_id[photo].known
        }

    @invariant()
    def check_unverified_pins_have_a_click(self):
        dispatcher, board = self.dispatcher, self.dispatcher.board
        for photo in map(board.photos.__getitem__, board.released):
            assert photo.clicks or photo.known or photo in dispatcher.confirmed or dispatcher.label == "machine"

    def teardown(self):
        """Check that no unanswered open photo is missing from the policy's queue."""
        if (dispatcher := getattr(self, "dispatcher", None)) is None:
            return
        if dispatcher.is_finished or dispatcher.board.budget or dispatcher.label == "machine":
            return
        for number in range(100):
            if all(photo.answers or photo.under_way or photo.known for photo in dispatcher.board.open.values()):
                return
            dispatcher.join(f"newcomer {number}", 0)
            if task := dispatcher.request(f"newcomer {number}", 0):
                dispatcher.answer(task, None, 0)
        raise AssertionError(f"Some of {list(dispatcher.board.open.values())} were never assigned.")

    @invariant()
    def check_captions_are_kept(self):
        for photo in self.photos:
            assert f"<{photo}>" in self.dispatcher.photos_by_id[self.dispatcher.get_original(photo)].text

    @invariant()
    def check_pins_change_only_when_reopened_or_amended(self):
        indexes, rows = self.dispatcher.get_pin_rows()
        pins = {self.photos[index]: repr(row) for index, row in zip(indexes, rows.tolist(), strict=True)}
        self.amended |= {photo for photo, _ in self.dispatcher.reopened_since(self.reopening_count)}
        assert all(pins.get(photo) == pin for photo, pin in self.pins.items() if photo not in self.amended)
        assert all(self.dispatcher.get_status(photo) == "placed" for photo in self.known & pins.keys())
        assert len(pins) == len(indexes) and "[nan" not in str(pins)
        self.pins, self.amended, self.reopening_count = pins, set(), len(self.dispatcher.board.reopened)


TestDispatcherMachine = DispatcherMachine.TestCase
TestDispatcherMachine.settings = settings(max_examples=50, stateful_step_count=40)
