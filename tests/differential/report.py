"""The counts of a run, and whether it passes."""

from collections import Counter
from dataclasses import dataclass, field

from judge import FAULTS, Outcome

MOST_REFUSED = 0.01
# A test whose oracle is often silent proves little.
MOST_UNJUDGED = 0.02


@dataclass
class Report:
    """`verdicts` counts by door, outcome and cause. `constructs` counts the statements that DuckDB answered."""

    verdicts: Counter[tuple[str, Outcome, str]] = field(default_factory=Counter)
    constructs: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Report") -> None:
        self.verdicts += other.verdicts
        self.constructs += other.constructs

    def count(self, door: str, *outcomes: Outcome) -> int:
        return sum(n for (own, outcome, _), n in self.verdicts.items() if own == door and outcome in outcomes)

    def doors(self) -> list[str]:
        return sorted({door for door, _, _ in self.verdicts}, key=lambda door: (door != "serac_sql", door))

    def problems(self) -> list[str]:
        found = [f"{door}: {n} {own}" for door in self.doors() for own in FAULTS if (n := self.count(door, own))]
        refused = self.count("serac_sql", Outcome.REFUSED)
        runnable = self.count("serac_sql", Outcome.SAME, Outcome.REFUSED, Outcome.WRONG_ROWS)
        if refused > MOST_REFUSED * runnable:
            found.append(f"serac_sql refused {refused} of the {runnable} statements that DuckDB runs")
        unjudged, total = self.count("serac_sql", Outcome.NO_ANSWER), self.count("serac_sql", *Outcome)
        if unjudged > MOST_UNJUDGED * total:
            found.append(f"DuckDB could not judge {unjudged} of {total} statements")
        return found

    def summary(self) -> str:
        lines = []
        for door in self.doors():
            total = self.count(door, *Outcome)
            lines.append(f"{door}: {total} statements")
            for outcome in Outcome:
                if count := self.count(door, outcome):
                    lines.append(f"  {count:>7} {count / total:7.2%}  {outcome}")
                causes = [(key[2], n) for key, n in self.verdicts.most_common() if key[:2] == (door, outcome)]
                lines += [f"{n:>26}  {cause}" for cause, n in causes if cause]
        return "\n".join([*lines, *(f"FAILED {problem}" for problem in self.problems())])
