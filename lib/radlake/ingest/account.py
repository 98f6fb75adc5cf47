"""What became of each delivered item, and which inputs the lake keeps."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from radlake.errors import Refusal
from radlake.readers.dicom_stacks import Incomplete

Status = Literal["accepted", "waiting", "ignored", "refused"]
SHOWN_REASONS = 12
KEPT = "kept from an earlier delivery"


@dataclass(frozen=True, eq=False)
class Item:
    """A file, series or manifest row.

    Attributes:
        receipts: The source and receipt of each file, by which it stays in the study once accepted.
        present: False when it is known only from an earlier delivery.
        series: For DICOM images, the stand-in of their SeriesInstanceUID.
    """

    centre: str
    name: str
    person_id: str | None
    receipts: frozenset[tuple[str, str]] = frozenset()
    present: bool = True
    series: str = ""


class Ignored(Refusal):
    """An item that the study does not want."""


@dataclass
class Account:
    """The verdicts of one run. An item may have several, as when one of its regions is refused."""

    verdicts: dict[Item, list[tuple[Status, str]]] = field(default_factory=lambda: defaultdict(list))
    replaced: set[Item] = field(default_factory=set)

    def record(self, item: Item, status: Status, reason: str) -> None:
        """Note a verdict."""
        self.verdicts[item].append((status, reason))

    def decline(self, item: Item, refusal: Refusal, about: str = "") -> None:
        """Note why an item, or the use of it that `about` names, was not accepted."""
        status: Status = "waiting" if isinstance(refusal, Incomplete) else "refused"
        status = "ignored" if isinstance(refusal, Ignored) else status
        self.record(item, status, f"{about}: {refusal}" if about else str(refusal))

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

    def receipts(self, before: set[tuple[str, str]]) -> set[tuple[str, str]]:
        """Update a person's receipts: drop what was replaced, and add what is in use."""
        used = (item.receipts for item in self.verdicts if "accepted" in self.statuses(item))
        return before.difference(*(item.receipts for item in self.replaced)).union(*used)

    def rows(self) -> list[dict[str, Any]]:
        """One row of `deliveries` for each item and status."""
        reasons: dict[tuple[str, str, str | None, str], set[str]] = defaultdict(set)
        for item in self.standing():
            for status, reason in self.verdicts[item]:
                reasons[item.centre, item.name, item.person_id, status].add(reason)
        return [
            {"centre": centre, "item": name, "person_id": person, "status": status, "reason": _joined(texts)}
            for (centre, name, person, status), texts in reasons.items()
        ]


def _joined(reasons: set[str]) -> str:
    more = [f"and {len(reasons) - SHOWN_REASONS} more"] if len(reasons) > SHOWN_REASONS else []
    return " | ".join([*sorted(reasons)[:SHOWN_REASONS], *more])
