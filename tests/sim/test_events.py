"""`run.events`, and the tables' ids in policies and errors."""

import itertools

import pandas as pd
import pytest

import first72


@pytest.fixture(scope="module")
def small_scenario():
    return first72.load_scenario("flood", {"photos.count": 150, "crowd.size": 40})


def test_events_give_the_history_of_a_photo(table_scenario):
    scenario = table_scenario({"hour": [0, 5], "original": [None, 0]}, {"sigma_km": [0.01]})
    events = first72.simulate(scenario, "locked,redundancy=1").events
    assert events.drop(columns=["hour", "p_within"]).fillna("").to_numpy().tolist() == [
        ["posted", "0", "", ""],
        ["assigned", "0", "0", ""],
        ["answered", "0", "0", "click"],
        ["released", "0", "", "after an answer: 1 of 1 answers were clicks"],
        ["posted", "1", "", ""],
        ["merged", "1", "", "duplicate of photo '0'"],
    ]


@pytest.mark.parametrize("policy", ["adaptive", "find-verify", "kshot"])
def test_events_agree_with_the_other_tables(small_scenario, policy):
    run = first72.simulate(small_scenario, policy, seed=3)
    events = dict(list(run.events.groupby("event")))
    assert run.events.hour.is_monotonic_increasing and len(events["assigned"]) == run.outcome.tasks
    columns = ["photo", "volunteer", "end_hour"]
    assert (
        events["answered"][["photo", "volunteer", "hour"]].to_numpy().tolist()
        == run.answers[columns].to_numpy().tolist()
    )
    p_withins = [table.set_index("photo").p_within.to_dict() for table in (events["released"], run.pins)]
    assert p_withins[0] == pytest.approx(p_withins[1], nan_ok=True)


def test_events_of_a_nondeterministic_policy_are_refused(small_scenario):
    counter = itertools.count(1)

    class Drifting(first72.Policy):
        def start(self, board):
            self.redundancy = next(counter)

    with pytest.raises(first72.AgentError, match="came out differently"):
        first72.simulate(small_scenario, Drifting).events  # noqa: B018


def test_policies_and_errors_use_the_ids_of_the_tables():
    class Repeating(first72.Policy):
        def choose_photo(self, volunteer, board):
            assert (volunteer.id, board.photos[0].id) == ("ana", "roof.jpg")
            return board.photos[0]

    dispatcher = first72.Dispatcher(Repeating)
    dispatcher.post("roof.jpg", 0)
    dispatcher.join("ana", 0)
    dispatcher.skip(dispatcher.request("ana", 0))
    with pytest.raises(first72.AgentError, match=r"photo 'roof\.jpg' to volunteer 'ana'"):
        dispatcher.request("ana", 0)


def test_generated_ids_reveal_no_group(small_scenario):
    scenario = small_scenario.with_overrides({"photos.count": 0, "crowd.size": 3000, "crowd.groups.locals.extra": 500})
    first, second = (first72.simulate(scenario, "locked", seed).volunteers for seed in (0, 1))
    assert first.volunteer.is_unique and pd.api.types.is_integer_dtype(first.volunteer)
    both = first.merge(second, on="volunteer")
    chance = (first.group.value_counts(normalize=True) ** 2).sum()
    assert (both.group_x == both.group_y).mean() == pytest.approx(chance, abs=0.05)
