"""What a run is asked for, and how its results are shown."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Scale:
    rounds: int
    seconds: float  # of one turn
    repeats: int  # of a quick command
    rules: int
    sandboxes: int
    idle_seconds: float
    relay_rounds: int
    relay_seconds: float
    brokering_rounds: int
    download_bytes: int


FULL = Scale(
    rounds=61,
    seconds=0.05,
    repeats=41,
    rules=100_000,
    sandboxes=1000,
    idle_seconds=20,
    relay_rounds=10,
    relay_seconds=0.5,
    brokering_rounds=21,
    download_bytes=1 << 30,
)
BRIEF = Scale(
    rounds=2,
    seconds=0.01,
    repeats=2,
    rules=1000,
    sandboxes=10,
    idle_seconds=0.2,
    relay_rounds=2,
    relay_seconds=0.02,
    brokering_rounds=2,
    download_bytes=1 << 24,
)


@dataclass(frozen=True)
class Spread:
    low: float
    median: float
    high: float

    @staticmethod
    def of(values: Sequence[float]) -> "Spread":
        return Spread(*statistics.quantiles(values, n=4, method="inclusive"))

    def text(self, digits: int, unit: str = "") -> str:
        low, median, high = (f"{n:,.{digits}f}" for n in (self.low, self.median, self.high))
        return f"{median}{unit} ({low}–{high})"


@dataclass
class Report:
    ratios: dict[str, dict[str, Spread]] = field(default_factory=dict)
    rows: list[str] = field(default_factory=list)

    def add(self, measure: str, result: str, target: str = "", met: bool | None = None) -> None:
        verdict = "" if met is None else "Yes" if met else "**No**"
        self.rows.append(f"| {measure} | {result} | {target} | {verdict} |")
        print(self.rows[-1], flush=True)

    def table(self) -> str:
        return "\n".join(
            ["| Measure | Result | Target | Met |", "|---|---|---|---|", *self.rows, ""]
        )

    def chart(self) -> str:
        """A bar for each median, and a line across its quartiles."""
        colours = {"egressctl": "#0b6fb8", "nftables": "#d9822b", "Squid": "#8a5fb0"}
        left, width, y = 150, 480, 30
        parts = ['<text x="10" y="22">Rate, as a share of the rate with no firewall</text>']
        for measure, contenders in self.ratios.items():
            y += 24
            parts.append(f'<text x="10" y="{y}" font-weight="bold">{measure}</text>')
            for name, spread in contenders.items():
                y += 19
                low, high = left + spread.low * width, left + spread.high * width
                parts += [
                    f'<text x="{left - 8}" y="{y}" text-anchor="end">{name}</text>',
                    f'<rect x="{left}" y="{y - 12}" width="{spread.median * width:.0f}" '
                    f'height="15" fill="{colours.get(name, "#aaa")}"/>',
                    f'<path d="M{low:.0f} {y - 4}H{high:.0f}" stroke="black" stroke-width="2"/>',
                    f'<text x="{left + width + 45}" y="{y}">{spread.median:.2f}</text>',
                ]
        head = [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{y + 16}" '
            'font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            f'<path d="M{left + width} 40V{y + 8}" stroke="#555" stroke-dasharray="3"/>',
        ]
        return "\n".join([*head, *parts, "</svg>", ""])
