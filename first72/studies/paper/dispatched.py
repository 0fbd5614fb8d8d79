"""Runs any Policy in the paper's setting, through the Dispatcher."""

from dataclasses import dataclass

import numpy as np

from first72.dispatch.dispatcher import Dispatcher
from first72.error_attribution import attribute_errors
from first72.estimators.base import Estimator
from first72.geo import KM_PER_DEGREE
from first72.policies.base import Policy
from first72.policies.board import Member, Photo
from first72.studies.paper.population import AnswerSampler

DEGREES_PER_UNIT = 20 / KM_PER_DEGREE  # so that the median sigma equals the Dispatcher's radius of 1 km
DURATION_HOURS = 72


@dataclass
class DispatchedPolicy:
    """Posts one photo at a time to a crowd that is always idle, in random order, and answers at once."""

    policy: Policy

    def allocate_budget(self, sampler: AnswerSampler, redundancy: int, estimator: Estimator) -> None:
        """Request at most `redundancy` answers per photo on average from `sampler`. `estimator` is unused."""
        if "redundancy" not in vars(self.policy) and type(self.policy).redundancy == Policy.redundancy:
            object.__setattr__(self.policy, "redundancy", redundancy)  # the policy may be a frozen dataclass
        photo_count, area = sampler.photo_count, (0, 0, DEGREES_PER_UNIT, DEGREES_PER_UNIT)
        seed = int(sampler.rng.integers(2**63))
        dispatcher = Dispatcher(
            self.policy, area, DURATION_HOURS, seed=seed, budget=photo_count * redundancy, forecast=photo_count
        )
        tasks: list[tuple[Member, Photo]] = []

        def accept_reply(member: Member, reply: object) -> None:
            if isinstance(reply, Photo):
                tasks.append((member, reply))

        dispatcher.on_wake = accept_reply
        members = [dispatcher.connect_volunteer(index, None, None) for index in range(sampler.volunteer_count)]
        with attribute_errors(dispatcher.policy):
            for photo_index in range(photo_count):
                dispatcher.idle.clear()
                dispatcher.idle.update((members[index], None) for index in sampler.rng.permutation(len(members)))
                dispatcher.post(photo_index, DURATION_HOURS * photo_index / photo_count)
                while tasks:
                    member, photo = tasks.pop(0)
                    (point,) = DEGREES_PER_UNIT * sampler.request_answers(
                        np.array([photo.index]), np.array([member.index])
                    )
                    lat = point[1] if len(point) > 1 else DEGREES_PER_UNIT / 2
                    dispatcher.record_answer(photo, member, (float(lat), float(point[0])))
                    accept_reply(member, dispatcher.assign_task(member))
