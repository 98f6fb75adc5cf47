"""What became of each delivered item, and which inputs the lake keeps.

- **Unchanged files** (same path, size and modification time) are not opened again, and only the subjects
  whose files or settings changed are looked at. A run with nothing new starts no JVM and writes nothing. The
  same content under another name adds nothing.
- **A half-copied series waits**: when a file is cut short or still has a temporary name, when its local
  folder changes while the run reads the headers, when its header or its outlines call for more slices, or
  when a quarter of its slices (at least three) are missing. A mask ahead of its image waits too. A shorter
  stack with none of these signs is accepted as delivered, and is replaced when more slices arrive. For
  scheduled runs, set `settle_minutes` to the longest pause in a copy.
- **A correction** is a file that replaces an accepted one. It keeps the `scan_id`, and only what depends on
  it is recomputed. If the correction is refused, the earlier version stays. A second mask beside the first is
  a second candidate, and neither is used until one is removed.
- **A release with new readers** reads the files that are still at the source once more, and the run names
  each scan that changes. Scans whose files have left keep their voxels.
- **Absence never means deletion.** An accepted scan stays when its files or its manifest row vanish. To take
  one out, use `cohort.exclude` or `radlake forget`. A setting that needs a vanished file read again makes
  that item wait.
- **Removing a source** from the study file takes its scans out of the views until it returns.

The driver holds a table of the files' names, about 1 GB for a million, and no voxels. A worker reads one
image at a time.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from radlake.errors import Refusal
from radlake.ingest.rows import AcceptedFile, Status, Verdict
from radlake.readers.dicom_stacks import Incomplete

SHOWN_REASONS = 12
KEPT = "kept from an earlier delivery"


@dataclass(frozen=True, eq=False)
class Item:
    """A file, series or manifest row.

    Attributes:
        files: The rows that keep it in the study once it is accepted.
        present: False when it is known only from an earlier delivery.
        series: For DICOM images, the stand-in of their SeriesInstanceUID.
    """

    centre: str
    name: str
    person_id: str | None
    files: frozenset[AcceptedFile] = frozenset()
    present: bool = True
    series: str = ""


class Ignored(Refusal):
    """An item that the study does not want."""


@dataclass
class Account:
    """The verdicts on one person's items. An item may have several, as when one of its regions is refused.

    Attributes:
        replaced: Items that have left the source, and for which a correction was accepted.
        withdrawn: Items of another person or examination, which must not return when they leave the source.
    """

    verdicts: dict[Item, list[tuple[Status, str]]] = field(default_factory=lambda: defaultdict(list))
    replaced: set[Item] = field(default_factory=set)
    withdrawn: set[Item] = field(default_factory=set)

    def record(self, item: Item, status: Status, reason: str) -> None:
        """Note a verdict."""
        self.verdicts[item].append((status, reason))

    def decline(self, item: Item, refusal: Refusal, about: str = "") -> None:
        """Note why an item, or the use of it that `about` names, was not accepted."""
        status: Status = "waiting" if isinstance(refusal, Incomplete) else "refused"
        status = "ignored" if isinstance(refusal, Ignored) else status
        self.record(item, status, f"{about}: {refusal}" if about else str(refusal))

    def withdraw(self, item: Item, reason: str) -> None:
        """Refuse an item for good, even if it was accepted before. One that has left can only be ignored."""
        self.record(item, "refused" if item.present else "ignored", reason)
        if item.present:
            self.withdrawn.add(item)

    def accept(self, item: Item, about: str, notes: Iterable[str] = ()) -> None:
        """Note what an item became, with its repairs and flags."""
        remarks = "; ".join(dict.fromkeys([*notes, *([] if item.present else [KEPT])]))
        self.record(item, "accepted", f"{about}: {remarks}" if remarks else about)

    def statuses(self, item: Item) -> set[Status]:
        """An item's verdicts so far."""
        return {status for status, _ in self.verdicts.get(item, ())}

    def standing(self) -> list[Item]:
        """The judged items, without those that a correction has replaced wherever they were used."""
        return [
            item for item in self.verdicts if item not in self.replaced or "accepted" in self.statuses(item)
        ]

    def accepted(self, before: set[AcceptedFile]) -> set[AcceptedFile]:
        """Update the accepted files: drop what was replaced or withdrawn, and add what is in use."""
        used = (item.files for item in self.verdicts if "accepted" in self.statuses(item))
        return before.difference(*(item.files for item in self.replaced | self.withdrawn)).union(*used)

    def rows(self) -> list[Verdict]:
        """One row for each item and status. What one source ignores and another takes is not ignored."""
        reasons: dict[tuple[str, str, str | None, Status], set[str]] = defaultdict(set)
        for item in self.standing():
            for status, reason in self.verdicts[item]:
                reasons[item.centre, item.name, item.person_id, status].add(reason)
        taken = {name for _, name, _, status in reasons if status != "ignored"}
        return [
            Verdict(centre, name, status, _joined(texts), person)
            for (centre, name, person, status), texts in reasons.items()
            if status != "ignored" or name not in taken
        ]


def _joined(reasons: set[str]) -> str:
    more = [f"and {len(reasons) - SHOWN_REASONS} more"] if len(reasons) > SHOWN_REASONS else []
    return " | ".join([*sorted(reasons)[:SHOWN_REASONS], *more])
