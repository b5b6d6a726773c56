"""Finds the nodes whose links are slow, in a number of rounds that does not grow with the group.

The first round tests all nodes in pairs, at once. A node in a fast pair has passed, and the others are
suspects. Each later round tests every suspect with a new partner that has passed. One fast result clears a
suspect, and a suspect that stays slow with sound partners is named.
"""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Callable, Iterable, Mapping, NamedTuple, Sequence, Tuple

ROUNDS = 4
# A suspect is tested until it has been slow with this many sound partners, or the rounds are over.
STRIKES = 3
Pair = Tuple[str, str]
# Tests these pairs at once, and returns the bytes a second of each. A pair that does not finish has 0.
Measure = Callable[[Sequence[Pair]], Sequence[float]]


class PairResult(NamedTuple):
    round: int
    nodes: Pair
    bandwidth: float


def best_of(results: Iterable[PairResult]) -> dict[str, float]:
    """Each node's fastest result, because a slow partner says nothing about a node."""
    best: dict[str, float] = {}
    for result in results:
        best.update({node: max(best.get(node, 0), result.bandwidth) for node in result.nodes})
    return best


@dataclass
class Search:
    machines: Mapping[str, str]
    """The machine of each node. Two nodes on one machine use no network, so they are kept apart."""
    least_share: float
    floor: float = 0
    chance: random.Random = field(default_factory=random.Random)

    def __post_init__(self) -> None:
        self.results: list[PairResult] = []
        self._limit = self.floor
        self._partners: dict[str, list[str]] = defaultdict(list)
        self._retested: set[str] = set()

    def is_slow(self, bandwidth: float) -> bool:
        return not bandwidth or bandwidth < self._limit

    @property
    def passed(self) -> set[str]:
        return {node for node, best in best_of(self.results).items() if not self.is_slow(best)}

    def _strikes(self) -> dict[str, int]:
        """How often each suspect was tested with a partner that has passed."""
        passed = self.passed
        suspects = (node for node in self.machines if node not in passed)
        return {node: sum(partner in passed for partner in self._partners[node]) for node in suspects}

    @property
    def suspects(self) -> list[str]:
        """A node that found no turn for a retest is cleared by another on its machine that passed one."""
        cleared = {self.machines[node] for node in self._retested & self.passed}
        return [
            node for node in self._strikes() if node in self._retested or self.machines[node] not in cleared
        ]

    @property
    def named(self) -> list[str]:
        """The suspects that were slow more than once, and at least once with a sound partner."""
        strikes = self._strikes()
        return [node for node in self.suspects if strikes[node] and self._partners[node][1:]]

    def run(self, measure: Measure) -> None:
        # In a small group every pair of one round can hold a slow node, so all nodes run more rounds.
        size = len(self.machines)
        rounds_of_all = 1 if size == 2 or size >= 8 else 3 if size <= 4 else 2
        for number in range(1, ROUNDS + 1):
            pairs = self._pair_up(list(self.machines)) if number <= rounds_of_all else self._retests()
            if not pairs:
                return
            for (one, other), bandwidth in zip(pairs, measure(pairs)):
                self.results.append(PairResult(number, (one, other), bandwidth))
                self._partners[one].append(other)
                self._partners[other].append(one)
            if number <= rounds_of_all:
                self._limit = max(self.floor, self.least_share * self._usual())
            # If nothing finishes, then the cause is common to all nodes, and each round would time out.
            if number >= rounds_of_all and not any(result.bandwidth for result in self.results):
                return

    def _usual(self) -> float:
        """The upper quartile of the nodes, because each slow node drags a sound one down with it."""
        across = [result for result in self.results if not self._share_machine(*result.nodes)]
        values = sorted(best_of(across or self.results).values())
        return values[len(values) * 3 // 4]

    def _share_machine(self, one: str, other: str) -> bool:
        return self.machines[one] == self.machines[other]

    def _retests(self) -> list[Pair]:
        strikes, free = self._strikes(), sorted(self.passed)
        # Partners may be scarce, so they go first to the suspects that have had the fewest.
        waiting = sorted(
            (node for node in strikes if strikes[node] < STRIKES), key=lambda node: strikes[node]
        )
        self.chance.shuffle(free)
        chosen = self._uncrowded(waiting + free)
        waiting, free = ([node for node in nodes if node in chosen] for nodes in (waiting, free))
        pairs = [(node, self._take_partner(node, free)) for node in waiting[: len(free)]]
        # The rest try each other, which can clear two sound nodes at once.
        pairs += self._pair_up(waiting[len(pairs) :])
        self._retested.update(node for pair in pairs for node in pair if node in strikes)
        return pairs

    def _uncrowded(self, nodes: list[str]) -> set[str]:
        """Nodes on one machine may share its card, so no machine runs more of them than the emptiest has."""
        room, on_machine = min(Counter(self.machines.values()).values()), defaultdict(list)
        for node in nodes:
            on_machine[self.machines[node]].append(node)
        return {node for own in on_machine.values() for node in own[:room]}

    def _pair_up(self, nodes: list[str]) -> list[Pair]:
        self.chance.shuffle(nodes)
        crowding = Counter(self.machines[node] for node in nodes)
        nodes.sort(key=lambda node: (len(self._partners[node]), -crowding[self.machines[node]]))
        pairs = []
        while len(nodes) > 1:
            node = nodes.pop(0)
            pairs.append((node, self._take_partner(node, nodes)))
        return pairs

    def _take_partner(self, node: str, candidates: list[str]) -> str:
        machine, met = self.machines[node], self._partners[node]
        ideal = (other for other in candidates if self.machines[other] != machine and other not in met)
        partner = next(ideal, None) or min(
            candidates, key=lambda one: (self.machines[one] == machine, one in met)
        )
        candidates.remove(partner)
        return partner
