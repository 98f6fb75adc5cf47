"""Learns from the reference set how each sequence is to be normalized.

Three things are decided for a whole sequence: the unit that its voxels must have, whether `over: auto` means
the brain or the foreground, and the landmarks or template of each matching method. None needs voxels, so the
driver learns them. Each is a row of `fits`, which a freeze pins.
"""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from radlake.extract.methods import Learned, Normalizing, slot_of
from radlake.extract.tasks import Kind
from radlake.keys import digest
from radlake.lake.fits import FitRow, pinned_fits, stored_fits
from radlake.lake.reader import Lake
from radlake.normalize.fitting import ALGORITHM, reaches
from radlake.normalize.matching import Standard, learn
from radlake.normalize.options import Normalization
from radlake.stages.context import Context
from radlake.stages.extract.visits import Visits
from radlake.stages.plans import make_current

STAGE = "extract"
BRAIN_SHARE = 0.9
"""With a known brain in this share of its reference scans, a sequence is normalized over the brain."""

_KINDS = """
SELECT sequence, list(DISTINCT modality) AS modalities,
  list_sort(list_distinct(flatten(list(DISTINCT map_keys(masks))))) AS regions
FROM prepared_scans GROUP BY sequence HAVING len(regions) > 0 ORDER BY sequence
"""
_UNITS = """
SELECT sequence, arg_min(unit, (unit <> 'SUVbw', -n, unit)) AS unit
FROM (SELECT sequence, unit, count(*) AS n FROM prepared_scans WHERE unit IS NOT NULL AND in_reference
  GROUP BY ALL)
GROUP BY sequence
"""
_SURVEYED = """
SELECT sequence, centre, subject, scan_id, region, normalization, map_key, fitted_over
FROM surveyed SEMI JOIN plan ON plan.key = task JOIN prepared_scans USING (scan_id)
WHERE list_contains($labels, normalization)
"""
_OVER = """
SELECT sequence, fitted_over, count(DISTINCT scan_id) AS n FROM found
WHERE list_contains($labels, normalization) GROUP BY ALL
"""
_TEACHERS = """
SELECT DISTINCT map_key FROM found
WHERE sequence = $sequence AND normalization = $label AND region IS NOT DISTINCT FROM $region
  AND (len($centres) = 0 OR list_contains($centres, centre)) AND coalesce(subject = $subject, true)
ORDER BY map_key
"""


def current_standard(lake: Lake, normalization: Normalization, sequence: str, region: str) -> Standard | None:
    """Return the standard behind a cell's current features; None for a method that has none."""
    text = _current(lake, slot_of(normalization, sequence, region))
    return None if text is None else Standard.from_json(text)


def current_over(lake: Lake, sequences: Iterable[str]) -> dict[str, str]:
    """Return whether `over: auto` means the brain or the foreground, for each sequence that uses it."""
    return {name: json.loads(text) for name in sequences if (text := _current(lake, digest("over", name)))}


def current_normalizing(
    lake: Lake, entries: Sequence[Normalization], sequence: str, regions: Iterable[str]
) -> Normalizing:
    """Return how the current features of a sequence's regions were normalized."""
    standards = {
        slot_of(entry, sequence, region): Learned(digest(standard.targets), standard)
        for region in regions
        for entry in entries
        if entry.is_matching and (standard := current_standard(lake, entry, sequence, region))
    }
    return Normalizing(entries, current_over(lake, [sequence]).get(sequence), None, standards)


def _current(lake: Lake, slot: str) -> str | None:
    keys = lake.arrow("SELECT key FROM current_fits WHERE slot = ?", [slot])["key"]
    return next((row.estimates for row in stored_fits(lake, keys, "estimates").values()), None)


def learn_population(context: Context, visits: Visits) -> tuple[dict[Kind, Normalizing], dict[str, str]]:
    """Return how each kind of scan is normalized, and the key of the fit that is in use in each slot."""
    population = _Population(context, visits)
    population.settle_units()
    population.settle_over()
    population.settle_standards()
    population.publish()
    return population.methods(), population.keys


class _Population:
    def __init__(self, context: Context, visits: Visits) -> None:
        self._context, self._lake, self._visits = context, context.lake, visits
        self._entries = context.study.normalizations
        self._kinds = {row["sequence"]: row for row in self._lake.rows(_KINDS, prepared_scans=visits.scans)}
        self._how = dict.fromkeys(self._kinds, Normalizing(self._entries))
        self._frozen, self._pinned = context.frozen(STAGE), pinned_fits(self._lake, STAGE)
        self._decided: list[str] = []
        self._plan = visits.scans.select(["scan_id", "person_id"]).rename_columns(["key", "person_id"])[:0]
        self._mixed: set[str] = set()
        self.keys: dict[str, str] = {}

    def methods(self) -> dict[Kind, Normalizing]:
        return {
            (name, each): self._how[name] for name, kind in self._kinds.items() for each in kind["modalities"]
        }

    def settle_units(self) -> None:
        """Take each sequence's commonest unit; for PET, SUV if any scan has it."""
        commonest = {
            row["sequence"]: row["unit"] for row in self._lake.rows(_UNITS, prepared_scans=self._visits.scans)
        }
        for sequence, how in self._how.items():
            self._how[sequence] = replace(how, unit=self._decide("unit", sequence, commonest.get(sequence)))

    def settle_over(self) -> None:
        followers = [each for each in self._entries if each.follows_sequence]
        sequences = [name for name in self._kinds if any(self._reaches(each, name) for each in followers)]
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        if any(digest("over", name) not in self._pinned for name in sequences):
            labels = {"labels": [each.label for each in followers]}
            for row in self._lake.rows(_OVER, labels, found=self._survey(followers)):
                counts[row["sequence"]][row["fitted_over"]] = row["n"]
        for sequence in sequences:
            brains, total = counts[sequence]["brain"], counts[sequence].total()
            choice = None if not total else "brain" if brains >= BRAIN_SHARE * total else "foreground"
            over = self._decide("over", sequence, choice)
            self._how[sequence] = replace(self._how[sequence], over=over)
            if not total or counts[sequence][str(over)] < total:
                self._mixed.add(sequence)
            if 0 < brains < total and over == "foreground":
                self._context.say(
                    f"Only {brains:,} of {total:,} {sequence} scans have a known brain, so all of them are "
                    "normalized over the foreground. To use the brain, turn on "
                    "preprocessing.brain_extraction."
                )

    def settle_standards(self) -> None:
        matching = [each for each in self._entries if each.is_matching]
        slots = {
            slot_of(entry, name, region): (entry, name, region if entry.over == "region" else None)
            for name, kind in self._kinds.items()
            for entry in matching
            for region in kind["regions"]
            if self._reaches(entry, name)
        }
        self.keys |= {slot: self._pinned[slot] for slot in slots if slot in self._pinned}
        if unpinned := {slot: own for slot, own in slots.items() if slot not in self._pinned}:
            found = self._survey(matching)
            for slot, own in unpinned.items():
                self._learn(slot, found, *own)
        stored = stored_fits(
            self._lake, [self.keys[slot] for slot in slots if slot in self.keys], "estimates"
        )
        for slot, (_, sequence, _) in slots.items():
            if key := self.keys.get(slot):
                how, learned = (
                    self._how[sequence],
                    Learned(key, Standard.from_json(stored[key].estimates or "")),
                )
                self._how[sequence] = replace(how, standards={**how.standards, slot: learned})

    def publish(self) -> None:
        """A freeze also holds the successor of a forgotten template, and what is first decided under it."""
        make_current(self._context, "survey", self._plan)
        held = [*self._frozen, *(self._decided if self._lake.rows("FROM frozen_fits LIMIT 1") else [])]
        if (
            frozen := self._frozen | {slot: self.keys[slot] for slot in held if slot in self.keys}
        ) != self._frozen:
            self._context.publish_fits("frozen_fits", frozen, STAGE)

    def _reaches(self, entry: Normalization, sequence: str) -> bool:
        return any(reaches(entry, sequence, modality) for modality in self._kinds[sequence]["modalities"])

    def _decide(self, what: str, sequence: str, today: str | None) -> str | None:
        """Return a frozen choice, or else store today's."""
        slot = digest(what, sequence)
        if key := self._pinned.get(slot):
            self.keys[slot] = key
            return str(json.loads(stored_fits(self._lake, [key], "estimates")[key].estimates or ""))
        if today is not None:
            self.keys[slot] = key = digest(slot, today)
            self._decided.append(slot)
            if self._lake.missing("fits", [key]):
                self._context.append("fits", [FitRow(key, json.dumps(today))])
        return today

    def _survey(self, entries: list[Normalization]) -> pa.Table:
        """Return these normalizations' rows of `surveyed`.

        A sequence whose scans all agree with its `over` is surveyed as if it had none, and so only once.
        """
        methods = {
            kind: replace(how, over=how.over if kind[0] in self._mixed else None)
            for kind, how in self.methods().items()
        }
        self._plan = self._visits.survey(methods)
        labels = {"labels": [each.label for each in entries]}
        return self._lake.arrow(_SURVEYED, labels, plan=self._plan, prepared_scans=self._visits.scans)

    def _learn(
        self, slot: str, found: pa.Table, entry: Normalization, sequence: str, region: str | None
    ) -> None:
        about = {"sequence": sequence, "label": entry.label, "region": region, "subject": entry.subject}
        teachers = self._lake.arrow(_TEACHERS, about | {"centres": list(entry.centres)}, found=found)[
            "map_key"
        ]
        if not len(teachers):
            return
        self.keys[slot] = key = digest("standard", ALGORITHM, slot, teachers.to_pylist())
        if self._lake.missing("fits", [key]):
            rows = self._lake.select(
                "intensity_maps", teachers, ["key", "person_id", "landmarks"]
            ).to_pandas()
            rows = rows.drop_duplicates("key").sort_values("key")
            standard, template = learn(list(np.stack(rows["landmarks"])), entry)
            details = {"method": standard.method, "sequence": sequence, "region": region, "scans": len(rows)}
            owner = None if template is None else rows["person_id"].iloc[template]
            people = sorted(set(rows["person_id"]))
            self._context.append(
                "fits", [FitRow(key, standard.to_json(), json.dumps(details), people, owner)]
            )
        place = f"{entry.label} for {sequence}" + (f" in {region}" if region else "")
        refitted = f"Refitted {place} on {len(teachers):,} reference scans"
        if slot in self._frozen:
            self._context.say(
                f"{refitted}, because its frozen template was forgotten. The new one is frozen."
            )
        elif self._lake.rows("FROM current_fits WHERE slot = ? AND key <> ?", [slot, key]):
            self._context.say(
                f"{refitted}, because they changed; earlier features may move. `radlake freeze` pins it."
            )
