"""What a review found."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from sar_calib.reviewing.unknowns import Unknown
from sar_calib.sets.scoring import Invalid


@dataclass(frozen=True)
class Group:
    folder: Path
    chips: list[Unknown]
    """The most typical first."""

    @property
    def nearest(self) -> list[tuple[str, int]]:
        """Known classes with their numbers of chips, the commonest first."""
        return Counter(chip.best_class for chip in self.chips).most_common()

    @property
    def reasons(self) -> list[tuple[str, int]]:
        """The same for each chip's strongest reason."""
        return Counter(chip.reasons[0] for chip in self.chips).most_common()


@dataclass(frozen=True)
class Review:
    page: Path
    groups: list[Group]
    """The largest first."""
    known: int
    duplicates: int
    """Unknown chips that were left out as exact copies of others."""
    kept: list[Path]
    """Folders from an earlier review that stay: renamed, changed, or with a chip's last copy."""
    settled: int
    """Unknown chips that were left out because those folders hold them."""
    invalid: list[Invalid]
    warnings: list[str]

    @property
    def sentences(self) -> list[str]:
        """Where every valid chip went."""
        unknown = sum(len(group.chips) for group in self.groups)
        found = f"{counted(unknown, 'unknown chip')} in {counted(len(self.groups), 'group')}"
        none = "No other chip is unknown" if self.settled else "No chip is unknown"
        lines = [f"{found if unknown else none}. The model knows {counted(self.known, 'chip')}."]
        if self.duplicates:
            lines.append(f"Left out as exact copies: {counted(self.duplicates, 'chip')}.")
        if self.kept:
            names = ", ".join(folder.name for folder in self.kept)
            held = f" Left out as already in there: {counted(self.settled, 'chip')}."
            lines.append(f"Kept as you left them: {names}.{held * bool(self.settled)}")
        return lines


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"
