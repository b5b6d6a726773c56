"""The search for slow nodes, on simulated links."""

import itertools
import random
from collections import Counter

import pytest

from rayform.verify.payload.pairs import Search


def search(speeds, seed=0, noise=0.0, floor=0, machines=None, share_cards=False):
    """A pair runs at the speed of its slower node. `noise` is the standard deviation of each measurement."""
    chance = random.Random(seed)
    machines = machines or {node: node for node in speeds}

    def measure(pairs):
        nodes = [node for pair in pairs for node in pair]
        assert len(nodes) == len(set(nodes)), "a node is in two pairs at once"
        load = Counter(machines[node] if share_cards else node for node in nodes)
        own = {node: speeds[node] / load[machines[node] if share_cards else node] for node in nodes}
        rates = (9 if machines[one] == machines[other] else min(own[one], own[other]) for one, other in pairs)
        return [rate * chance.gauss(1, noise) for rate in rates]

    found = Search(machines, 0.7, floor, chance)
    found.run(measure)
    return found


def group(size, slow=(), speed=0.5):
    return {f"n{number}": speed if number in slow else 1 for number in range(size)}


def test_a_thousand_noisy_nodes_take_four_rounds():
    bad_named = bad = good_named = good = 0
    for seed in range(52):
        slow = {f"n{number}" for number in random.Random(seed).sample(range(1024), seed)}
        found = search({node: 0.5 if node in slow else 1 for node in group(1024)}, seed, noise=0.1)

        assert found.results[-1].round <= 4
        bad, good = bad + len(slow), good + 1024 - len(slow)
        bad_named += len(slow.intersection(found.named))
        good_named += len(set(found.suspects) - slow)

    print(f"named {bad_named} of {bad} bad nodes, and {good_named} of {good} good ones")
    assert bad_named / bad >= 0.99
    assert good_named / good < 0.001


@pytest.mark.parametrize("speed", [0.5, 0])
@pytest.mark.parametrize(("size", "most"), [(3, 1), (4, 2), (5, 1), (6, 2), (7, 2), (8, 3), (9, 3), (33, 7)])
def test_exactly_the_slow_or_silent_nodes_are_named(size, most, speed):
    for count, seed in itertools.product(range(most + 1), range(20)):
        found = search(group(size, range(count), speed), seed)

        assert found.named == found.suspects == [f"n{number}" for number in range(count)], (count, seed)


def test_a_sound_group_takes_one_round():
    assert {result.round for result in search(group(64)).results} == {1}


@pytest.mark.parametrize("size", [2, 8])
def test_nodes_that_are_all_under_the_floor_stay_suspects_and_none_is_named(size):
    found = search(group(size), floor=2)

    assert (len(found.suspects), found.named) == (size, [])


def test_one_slow_measurement_names_nobody():
    rounds = itertools.count()
    found = Search({node: node for node in group(8)}, 0.7)

    found.run(lambda pairs: [0.1, 1, 1, 1] if not next(rounds) else [1] * len(pairs))

    assert found.suspects == []


def test_nodes_on_one_machine_neither_set_the_pace_nor_vouch_for_each_other():
    machines = {f"n{number}": f"m{number // 4}" for number in range(16)}
    for seed in range(20):
        assert search(group(16), seed, machines=machines).suspects == []
        assert search(group(16, range(4)), seed, machines=machines).named == ["n0", "n1", "n2", "n3"]


@pytest.mark.parametrize("crowd", [2, 3, 6])
def test_nodes_that_share_a_machines_card_are_not_blamed_for_that(crowd):
    machines = {f"n{number}": f"m{max(number, crowd - 1)}" for number in range(24)}
    for seed in range(20):
        assert search(group(24), seed, machines=machines, share_cards=True).suspects == []
        assert search(group(24, [23]), seed, machines=machines, share_cards=True).named == ["n23"]
