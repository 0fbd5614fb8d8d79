"""Tells the coordinator whether the team keeps up, how long a photo waits and whether to call more people."""

import shlex
from bisect import bisect_left
from math import ceil
from typing import Any, NamedTuple

from first72.live.platform import Platform

# All assumed.
WINDOW_HOURS = 1  # over which rates are measured, and the backlog's growth is projected
MIN_WINDOW_HOURS, MIN_CLOSURE_COUNT = 0.25, 5  # Either is enough to state a rate.


class Advice(NamedTuple):
    state: str
    sentences: list[str]
    wait_minutes: float | None = None
    more_volunteers: int | None = None
    command: str | None = None


def compute_advice(platform: Platform) -> dict[str, Any]:
    """Return the fields of the Advice for the activation on `platform`."""
    return (_advise_on_drill if platform.is_drill else _advise_on_backlog)(platform)._asdict()


def _advise_on_drill(platform: Platform) -> Advice:
    """Return the Advice for a drill, which ends when everyone has answered every photo or has left."""
    directory = shlex.quote(str(platform.journal.directory))
    members = (member for member in platform.board.online.values() if not member.is_set_aside)
    busy_count = sum(member.answers < len(platform.catalogue.known_ids) for member in members)
    # The photos without a position may be real ones, so they get the same advice as in any activation.
    advice = _advise_on_backlog(platform) if platform.backlog else Advice("drill", [])
    if busy_count or not platform.answer_count:
        sentences = advice.sentences or [f"{_format_count(busy_count, 'volunteer')} at work."]
        return advice._replace(sentences=[*sentences, "Most photos came with a position, so this runs as a drill."])
    sentence = (
        f"The drill is finished, with {platform.answer_count:,} answers. Measure your team with the next command."
    )
    command = f"first72 calibrate {directory} --out team.toml"
    return advice._replace(state="drill_finished", sentences=[*advice.sentences, sentence], command=command)


def _advise_on_backlog(platform: Platform) -> Advice:
    """Return the Advice for a real activation. The wait is the backlog over the closing rate (Little's law)."""
    board, backlog = platform.board, platform.backlog
    members = [member for member in board.online.values() if not member.is_set_aside]
    if not backlog:
        return Advice("idle", ["No photo is waiting.", "You need no more people."], 0, 0)
    backlog_sentence = f"{_format_count(backlog, 'photo')} waiting."
    if board.budget is not None and board.answers >= board.budget:
        sentence = (
            f"The budget of {board.budget:,} answers is spent. Serve again with a scenario that has a larger one."
        )
        return Advice("falling_behind", [backlog_sentence, sentence])
    if not members:
        return Advice("no_volunteers", [backlog_sentence, "Nobody is online: send volunteers their link."])
    if all(member in platform.dispatcher.idle for member in members):
        sentence = "Everyone online has answered all that they can, so only new people can settle these."
        return Advice("keeping_up", ["A new photo is taken at once.", backlog_sentence, sentence], 0)

    # Time with nobody online, or with nothing to do, says nothing about the team's rate.
    arrival_hour = min(platform.dispatcher.online_since[member.index] for member in members)
    window_hours = min(board.hour - max(arrival_hour, platform.backlog_start_hour), WINDOW_HOURS)
    closed_count = _count_since(platform.closing_hours, board.hour - window_hours)
    if not window_hours or (closed_count < MIN_CLOSURE_COUNT and window_hours < MIN_WINDOW_HOURS):
        return Advice("starting", [backlog_sentence, "It is too early to say whether the team is keeping up."])
    if not closed_count:
        sentence = f"No photo was settled in the last {_format_hours(window_hours)}. Call more people."
        return Advice("falling_behind", ["The team is falling behind.", backlog_sentence, sentence])
    closing_rate = closed_count / window_hours
    growth_start_hour = max(board.hour - WINDOW_HOURS, platform.tasks[0].hour if platform.tasks else board.hour)
    growth_count = _count_since(platform.posting_hours, growth_start_hour)
    growth_count -= _count_since(platform.closing_hours, growth_start_hour)
    required_rate = (backlog + max(growth_count, 0)) / board.fresh_hours
    extra_count = max(ceil(len(members) * (required_rate / closing_rate - 1)), 0)
    wait_hours = backlog / closing_rate
    sentences = [
        "The team is falling behind." if extra_count else "The team is keeping up.",
        f"{backlog_sentence} At this rate a photo waits about {_format_hours(wait_hours)}.",
        f"Call about {extra_count:,} more to keep the wait under {_format_hours(board.fresh_hours)}."
        if extra_count
        else "You need no more people.",
    ]
    return Advice("falling_behind" if extra_count else "keeping_up", sentences, 60 * wait_hours, extra_count)


def _count_since(hours: list[float], start_hour: float) -> int:
    """Return how many of the sorted `hours` are at or after `start_hour`."""
    return len(hours) - bisect_left(hours, start_hour)


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun} is" if count == 1 else f"{count:,} {noun}s are"


def _format_hours(hours: float) -> str:
    return f"{max(round(60 * hours), 1)} min" if hours < 1.5 else f"{hours:,.0f} h"
