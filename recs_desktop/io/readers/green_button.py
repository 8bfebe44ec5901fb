"""The reader of Green Button XML, the Atom feed of NAESB's Energy Services Provider Interface (ESPI)."""

import calendar
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

import numpy as np
import pyarrow as pa

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.calendar import SECONDS_PER_DAY, SECONDS_PER_HOUR, to_year
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.io.readers.date_formats import format_epoch_seconds
from recs_desktop.io.readers.sheet import Sheet
from recs_desktop.schema.data_schema import ReadOptions
from recs_desktop.schema.units import ELECTRICITY, GAS

BLOCK_BYTES = 16_000_000
COST_UNITS_PER_CURRENCY_UNIT = 100_000
FUEL_BY_SERVICE_KIND = {"0": ELECTRICITY, "1": GAS, "2": "Water"}
UNIT_BY_CODE = {
    **{"72": "Wh", "169": "therms", "132": "Btu", "119": "cf", "120": "cf", "42": "m3", "128": "gal"},
    **{"134": "l", "38": "W", "61": "VA", "63": "var", "71": "VAh", "73": "varh"},
}
REVERSE_FLOW = "19"
CUMULATIVE_BEHAVIOURS = ("1", "3", "9")
_RESOURCE_TYPES = ("UsagePoint", "MeterReading", "ReadingType", "LocalTimeParameters", "IntervalBlock")
_LINKED_ID = re.compile(r"(RetailCustomer|Subscription|BillingAccount|User|UsagePoint)/([^/]+)")


@dataclass(eq=False)
class Entry:
    """An entry of the feed, which holds one resource."""

    resource_type: str = ""
    url: str = ""
    related_urls: set[str] = field(default_factory=set)
    values: dict[str, str] = field(default_factory=dict)
    """The text of its elements, by name."""
    readings: array[float] = field(default_factory=lambda: array("d"))
    """For each interval reading in turn: its line number, start, duration, value and cost."""
    preceding: dict[str, Entry] = field(default_factory=dict)
    """The latest earlier entry of each resource type."""


def _compute_rule_time(rule_text: str, year: int) -> int:
    """Return the local time, in seconds since 1970, that an ESPI daylight saving rule denotes in `year`."""
    rule = int(rule_text, 16)
    month = rule >> 28
    operator = rule >> 25 & 7
    day = rule >> 20 & 31
    weekday = (rule >> 17 & 7) - 1
    if operator:
        # Operator 1 is the weekday on or after `day`, 2 to 6 are its first to fifth, and 7 is its last.
        last_week = calendar.monthrange(year, month)[1] - 6
        day = day if operator == 1 else min(7 * (operator - 2) + 1, last_week)
        day += (weekday - calendar.weekday(year, month, day)) % 7
    return calendar.timegm((year, month, day, rule >> 12 & 31, 0, rule & 4095))


def _convert_to_local_time(seconds: FloatArray, parameters: dict[str, str]) -> FloatArray:
    standard = seconds + int(parameters.get("tzOffset") or 0)
    shift = int(parameters.get("dstOffset") or 0)
    rules = [parameters.get(name, "") for name in ("dstStartRule", "dstEndRule")]
    if not all(re.fullmatch(r"(?i)[1-9A-C][0-9A-F]{7}", rule) for rule in rules):
        return standard
    years, indices = np.unique(to_year(standard // SECONDS_PER_DAY), return_inverse=True)
    start, end = (
        np.array([_compute_rule_time(rule, year) for year in years.tolist()])[indices] for rule in rules
    )
    # In the southern hemisphere, daylight saving time spans the turn of the year.
    is_summer = (standard >= start) ^ (standard >= end - shift) ^ (start > end)
    return standard + shift * is_summer


class FeedParser:
    """Collects the entries of a feed from its bytes. It rejects a DTD, so it resolves no entities."""

    def __init__(self, file_name: str) -> None:
        self._file_name = file_name
        self._entries: dict[str, dict[str, Entry]] = {name: {} for name in _RESOURCE_TYPES}
        self._latest: dict[str, Entry] = {}
        self._entry = Entry()
        self._texts: list[str] = []
        self._pending_blocks: list[Entry] = []
        self._meter_numbers: dict[Entry | None, int] = {}
        self._meter_counts: dict[str, int] = {}
        self.parser = expat.ParserCreate(namespace_separator=" ")
        self.parser.buffer_text = True
        self.parser.StartDoctypeDeclHandler = self._reject_doctype
        self.parser.StartElementHandler = self._start_element
        self.parser.EndElementHandler = self._end_element
        self.parser.CharacterDataHandler = self._texts.append

    def _reject_doctype(self, *_: object) -> None:
        raise UserError(
            f"{self._file_name} has a document type declaration, which Green Button does not use."
        )

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        if "href" not in attributes:
            return
        if attributes.get("rel") == "related":
            self._entry.related_urls.add(attributes["href"])
        elif attributes.get("rel") == "self":
            self._entry.url = attributes["href"]

    def _end_element(self, qualified_name: str) -> None:
        name = qualified_name.rpartition(" ")[2]
        entry = self._entry
        if name == "IntervalReading":
            self._add_reading(entry)
        elif name == "entry":
            self._end_entry(entry)
        elif name in _RESOURCE_TYPES:
            entry.resource_type = name
        elif name == "interval":
            entry.values.clear()
        else:
            entry.values[name] = "".join(self._texts).strip()
        self._texts.clear()

    def _add_reading(self, entry: Entry) -> None:
        line = self.parser.CurrentLineNumber
        entry.readings.append(line)
        for name in ("start", "duration", "value", "cost"):
            text = entry.values.pop(name, "")
            try:
                entry.readings.append(float(text or ("" if name == "start" else "nan")))
            except ValueError:
                message = (
                    f"{self._file_name}, line {line}: the reading's {name}, “{text[:60]}”, is not a number."
                )
                raise UserError(message) from None

    def _end_entry(self, entry: Entry) -> None:
        if entry.readings:
            entry.preceding = dict(self._latest)
            self._pending_blocks.append(entry)
        elif entry.resource_type:
            self._entries[entry.resource_type][entry.url] = self._latest[entry.resource_type] = entry
        self._entry = Entry()

    def _find_parent(self, entry: Entry, resource_type: str) -> Entry | None:
        """Return the entry of `resource_type` whose URL, or one of whose links, leads to `entry`."""
        entries = self._entries[resource_type]
        urls = [entry.url[: match.start()] for match in re.finditer("/|$", entry.url)][::-1]
        if parent := next((entries[url] for url in urls if url and url in entries), None):
            return parent
        return next((other for other in entries.values() if other.related_urls.intersection(urls[:2])), None)

    def _find_related(self, entry: Entry | None, resource_type: str) -> Entry | None:
        entries = self._entries[resource_type]
        return next(
            (entries[url] for url in sorted(entry.related_urls if entry else ()) if url in entries), None
        )

    def _find_fallback(self, block: Entry, resource_type: str) -> Entry | None:
        """Return the entry of `resource_type` that precedes `block`, for a feed whose links lead nowhere."""
        return block.preceding.get(resource_type) or next(iter(self._entries[resource_type].values()), None)

    def iter_sheets(self, is_final: bool) -> Iterator[Sheet]:
        """Yield a sheet for each meter reading, from the blocks whose linked entries have been parsed."""
        groups: dict[tuple[Entry | None, Entry | None], list[Entry]] = {}
        blocks, self._pending_blocks = self._pending_blocks, []
        for block in blocks:
            meter_reading = self._find_parent(block, "MeterReading")
            if is_final:
                meter_reading = meter_reading or self._find_fallback(block, "MeterReading")
            usage_point = self._find_parent(meter_reading or block, "UsagePoint")
            reading_type = self._find_related(meter_reading, "ReadingType")
            if is_final or (usage_point and reading_type and self._entries["LocalTimeParameters"]):
                usage_point = usage_point or self._find_fallback(block, "UsagePoint")
                reading_type = reading_type or self._find_fallback(block, "ReadingType")
                groups.setdefault((usage_point, reading_type), []).append(block)
            else:
                self._pending_blocks.append(block)
        for (usage_point, reading_type), group in groups.items():
            yield self._build_sheet(group, usage_point, reading_type.values if reading_type else {})

    def _build_sheet(
        self, blocks: list[Entry], usage_point: Entry | None, reading_type: dict[str, str]
    ) -> Sheet:
        lines, starts, durations, values, costs = (
            np.concatenate([block.readings for block in blocks]).reshape(-1, 5).T
        )
        if not (unit := UNIT_BY_CODE.get(reading_type.get("uom", ""))):
            raise UserError(
                f"{self._file_name}, line {lines[0]:.0f}: the unit of these readings (uom "
                f"“{reading_type.get('uom', '')[:20]}”) is not one of energy or volume."
            )
        durations = np.where(
            np.isnan(durations), float(reading_type.get("intervalLength") or SECONDS_PER_HOUR), durations
        )
        time_zone = self._find_related(usage_point, "LocalTimeParameters")
        time_zone = time_zone or self._find_fallback(blocks[0], "LocalTimeParameters")
        if time_zone:
            starts = _convert_to_local_time(starts, time_zone.values)
        fuel = FUEL_BY_SERVICE_KIND.get(usage_point.values.get("kind", ""), "") if usage_point else ""
        if usage_point not in self._meter_numbers:
            self._meter_numbers[usage_point] = self._meter_counts.get(fuel, 0)
            self._meter_counts[fuel] = self._meter_numbers[usage_point] + 1
        labels = {
            "fuel": fuel,
            "unit": unit,
            "direction": "Export" if reading_type.get("flowDirection") == REVERSE_FLOW else "",
            # The first meter has no label, so that its reads count once if a CSV file repeats them.
            "meter": f"Meter {number + 1}" if (number := self._meter_numbers[usage_point]) else "",
        }
        values = values * 10.0 ** int(reading_type.get("powerOfTenMultiplier") or 0)
        is_cumulative = reading_type.get("accumulationBehaviour") in CUMULATIVE_BEHAVIOURS
        # Some utilities mark ordinary interval amounts as cumulative.
        is_register = (
            is_cumulative and len(values) > 2 and (np.diff(values[np.argsort(starts)]) >= 0).mean() > 0.95
        )
        columns = {
            "start": format_epoch_seconds(starts, is_utc=not time_zone),
            "end": format_epoch_seconds(starts + durations, is_utc=not time_zone),
            "register" if is_register else "amount": values,
            "cost": costs / COST_UNITS_PER_CURRENCY_UNIT,
            **{name: pa.repeat(label, len(lines)) for name, label in labels.items()},
        }
        preamble = (
            dict(_LINKED_ID.findall(usage_point.url)) | {"Title": usage_point.values.get("title", "")}
            if usage_point
            else {}
        )
        return Sheet(
            list(columns), list(columns.values()), lines.astype(np.intp), is_typed=True, preamble=preamble
        )


def iter_green_button_sheets(path: Path, _: ReadOptions, progress: Progress) -> Iterator[Sheet]:
    """Yield the feed's interval readings, numbered by their lines. A sheet's preamble has its IDs."""
    feed = FeedParser(path.name)
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            progress.report(f"Reading {path.name}", file.tell() / path.stat().st_size)
            feed.parser.Parse(block)
            if len(block) == BLOCK_BYTES:
                yield from feed.iter_sheets(is_final=False)
    feed.parser.Parse(b"", True)
    yield from feed.iter_sheets(is_final=True)
