"""The `oracle` reference policy."""

import numpy as np
import pytest

import first72


def test_oracle_is_told_true_skills_and_difficulties(table_scenario):
    photos = {"hour": 0, "lat": np.linspace(41, 41.5, 40), "difficulty": [0.5, 4] * 20}
    scenario = table_scenario(photos, {"sigma_km": [0.1, 0.2, 0.8], "blunder_rate": 0.1})
    dispatcher = first72.simulate(scenario, "oracle", until=1).dispatcher
    sigmas_km = [dispatcher.board.sigma_km(dispatcher.members_by_id[name]) for name in "012"]
    assert sigmas_km == pytest.approx([0.1, 0.2, 0.8])
    answered = [photo for photo in dispatcher.board.photos if photo.clicks]
    difficulties = [dispatcher.board.beliefs.prospects(photo.index)[3] for photo in answered]
    assert [difficulty > 1.4 for difficulty in difficulties] == [photo.index % 2 == 1 for photo in answered]


def test_oracle_beats_adaptive(bench_world):
    scenario = first72.load_scenario(bench_world(scale=0.1, difficulty=0.8))
    oracle, adaptive = (first72.simulate(scenario, f"{name},precision=0.95").summary for name in ("oracle", "adaptive"))
    assert oracle["right"] > 1.2 * adaptive["right"] and oracle["precision"] > 0.93


def test_oracle_is_refused_outside_simulation():
    with pytest.raises(first72.InputError, match="only simulate"):
        first72.Dispatcher("oracle")
