"""What an audit found, and how it reads in the terminal and as a page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from jaxleaf.analysis.shortcuts import Shortcut
from jaxleaf.core.plurals import counted
from jaxleaf.photos.records import LeftOut
from jaxleaf.reports.pages import photo_uri, printable, write_page

# audit.json lists everything; these keep the text and the page short, however large the source.
_LINES = 5
_SETS, _PHOTOS_IN_SET, _FILES, _EXAMPLES = 30, 6, 100, 300


@dataclass(frozen=True)
class Entry:
    """A photo that a finding names."""

    path: str
    name: str  # inside the source
    label: str
    split: str  # as the source gives it, or ""


@dataclass(frozen=True)
class ClassCount:
    """A class's readable photos, and where the default split puts them (None if there is none)."""

    label: str
    photos: int
    train: int | None = None
    validation: int | None = None
    test: int | None = None


@dataclass(frozen=True)
class Audit:
    """What is in a source, and what could make a score on it mislead. Print it for a report."""

    source: str
    drawn: bool
    photos: int
    classes: tuple[ClassCount, ...]
    unreadable: tuple[LeftOut, ...]
    copies: tuple[tuple[Entry, ...], ...]
    conflicts: tuple[tuple[Entry, ...], ...]  # copies under more than one label
    leaks: tuple[tuple[Entry, ...], ...]  # a photo, then its copy or group-mate on a later side
    shortcuts: tuple[Shortcut, ...]  # none when the source cannot be split
    split_problem: str | None  # why it cannot
    notes: tuple[str, ...]
    folder: Path  # holds audit.json and audit.html

    def __str__(self) -> str:
        counts = counted(self.photos, "photo"), counted(len(self.classes), "class")
        lines = [f"{self.source}: {', '.join(counts)}"]
        lines += [*self.warnings, "", *self._class_table()]
        findings = {
            "Unreadable files": [f"{file.path}: {file.reason}" for file in self.unreadable],
            "Sets of copies": [_joined(photos, lambda p: p.name) for photos in self.copies],
            "Label conflicts": [
                _joined(photos, lambda p: f"{p.name} ({p.label})") for photos in self.conflicts
            ],
            "Leaks in the given split": [
                _joined(photos, lambda p: f"{p.name} ({p.split or 'train'})")
                for photos in self.leaks
            ],
        }
        for title, items in findings.items():
            lines += ["", f"{title}: {len(items):,}", *(f"  {item}" for item in items[:_LINES])]
            if len(items) > _LINES:
                lines.append(f"  and {len(items) - _LINES:,} more, in audit.json")
        if self.shortcuts:
            lines += ["", f"Shortcuts, scored on {self.shortcuts[0].count:,} test photos:"]
            lines += [
                f"  {s.clue + ' alone':<20}{s.accuracy:7.1%}   chance {s.chance:.1%}"
                + ("   SHORTCUT" if s.found else "")
                for s in self.shortcuts
            ]
        lines += ["", *self.notes, f"Wrote {self.folder / 'audit.html'} and audit.json"]
        return "\n".join(map(printable, lines))

    @property
    def warnings(self) -> list[str]:
        """What a user must know before trusting a score."""
        warnings = ["These leaves are drawn, not photographed."] if self.drawn else []
        if self.split_problem:
            warnings.append(f"This source cannot be split. {self.split_problem}")
        return warnings + [
            f"Shortcut: {shortcut.clue} alone can score {shortcut.accuracy:.0%}, where chance is "
            f"{shortcut.chance:.0%}. A model may learn that in place of the disease. Photograph "
            "every class in the same conditions, and test on photos from elsewhere."
            for shortcut in self.shortcuts
            if shortcut.found
        ]

    def _class_table(self) -> list[str]:
        width = max(len("class"), *(len(count.label) for count in self.classes))
        columns = ["photos"] if self.split_problem else ["photos", "train", "validation", "test"]
        return ["class".ljust(width) + "".join(f"{name:>12}" for name in columns)] + [
            count.label.ljust(width) + "".join(f"{getattr(count, name):>12,}" for name in columns)
            for count in self.classes
        ]


def _joined(photos: Sequence[Entry], describe: Callable[[Entry], str]) -> str:
    more = f", and {len(photos) - 3:,} more" if len(photos) > 3 else ""
    return ", ".join(map(describe, photos[:3])) + more


def write_audit_page(
    audit: Audit, by_class: dict[str, list[Entry]], thumbnail: Callable[[Entry], np.ndarray]
) -> None:
    """Writes audit.html, with examples drawn evenly from each class's photos."""

    def picture(photo: Entry) -> str:
        return photo_uri(Image.fromarray(thumbnail(photo)))

    each = min(8, _EXAMPLES // len(by_class))
    examples = {
        label: photos[:: max(len(photos) // each, 1)][:each]
        for label, photos in by_class.items()
        if each
    }
    write_page(
        audit.folder / "audit.html",
        "audit.html",
        audit=audit,
        examples=examples,
        picture=picture,
        most_sets=_SETS,
        most_in_set=_PHOTOS_IN_SET,
        most_files=_FILES,
    )
