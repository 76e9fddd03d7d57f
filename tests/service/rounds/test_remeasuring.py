import random
from dataclasses import replace
from statistics import fmean

from support.judging import cell
from trtq.service.rounds.remeasuring import one_round_an_engine


def one_engine(rounds):
    side = cell([1], rounds).own
    kept = {"engine_id": "kept", "depends_on": None}
    return replace(side, jobs=tuple(job.model_copy(update=kept) for job in side.jobs))


def test_middle_round_stands_for_an_engine():
    assert one_round_an_engine(one_engine([3, 1, 2])).rounds() == (2,)


def test_measuring_an_engine_twice_does_not_make_it_look_faster():
    generator = random.Random(0)
    sides = (one_engine(generator.sample([1, 2], 2)) for _ in range(200))
    assert 1.4 < fmean(one_round_an_engine(side).rounds()[0] for side in sides) < 1.6
