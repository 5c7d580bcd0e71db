"""A circuit of gates with up to three inputs. Each signal is known by its value on all 256 bytes, as one integer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

ALL = 2**256 - 1
BITS = 8


def truth(values: Iterable[int]) -> int:
    """The signal that has these 256 values."""
    return sum((value & 1) << byte for byte, value in enumerate(values))


def rows(signals: Sequence[int]) -> list[int]:
    """For each row of a gate's table, the bytes at which its inputs select that row. The first input counts most."""
    found = [ALL]
    for signal in signals:
        found = [part for row in found for part in (row & ~signal, row & signal)]
    return found


@dataclass(frozen=True)
class Gate:
    inputs: tuple[int, ...]  # Nodes.
    table: int

    def value(self, signals: Sequence[int]) -> int:
        return sum(row for index, row in enumerate(rows(signals)) if self.table >> index & 1)


@dataclass
class Network:
    """Nodes 0 to 7 are the input's bits. `gates` is in an order of evaluation."""

    signals: dict[int, int] = field(default_factory=lambda: {b: truth(x >> b for x in range(256)) for b in range(BITS)})
    gates: dict[int, Gate] = field(default_factory=dict)
    outputs: tuple[int, ...] = ()

    def fit(self, inputs: Sequence[int], signal: int, care: int = ALL) -> Gate | None:
        """The gate that makes `signal` from `inputs` at the bytes of `care`, if there is one."""
        table = 0
        for index, row in enumerate(rows([self.signals[node] for node in inputs])):
            if row & care & signal:
                if row & care & ~signal:
                    return None
                table |= 1 << index
        return Gate(tuple(inputs), table)

    def add(self, inputs: Sequence[int], signal: int) -> int:
        gate, node = self.fit(inputs, signal), max(self.signals) + 1
        if gate is None:
            raise ValueError("the signal is no function of these inputs")
        self.gates[node], self.signals[node] = gate, signal
        return node

    def evaluate(self, node: int, signals: dict[int, int]) -> int:
        return self.gates[node].value([signals[source] for source in self.gates[node].inputs])

    def pruned(self) -> "Network":
        """The gates that the outputs need, depth first, which also keeps few signals alive at once."""
        gates: dict[int, Gate] = {}

        def visit(node: int) -> None:
            if node >= BITS and node not in gates:
                for source in self.gates[node].inputs:
                    visit(source)
                gates[node] = self.gates[node]

        for output in self.outputs:
            visit(output)
        return Network({node: self.signals[node] for node in (*range(BITS), *gates)}, gates, self.outputs)
