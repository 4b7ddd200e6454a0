"""Counts the rows that expiry kept out of every answer.

A partition knows only its own horizon. Rows that it keeps, but that another partition's horizon has passed,
can be counted only here.
"""

import msgspec

from sketchwood.schemas.snapshots import Tally


class Lateness(msgspec.Struct, array_like=True):
    """One partition's rows. All figures are running totals, so a record that comes twice adds nothing."""

    in_time: int = 0  # reached the aggregator while their bucket was live
    left_out: int = 0  # came after their bucket had expired, by this partition's horizon or another's
    unseen: int = 0  # accepted and not in time, as of the last `settle`
    too_late: int = 0  # the partition's own count, as of the last `settle`

    def settle(self, tally: Tally, *, trails: bool) -> None:
        """Account for the rows up to a report. No snapshot from beyond it may have been counted.

        A partition that `trails` the global horizon has expired nothing that was still live, so every row
        that it did not deliver is left out. One that leads also drops rows in the normal course, as a
        backfill passes them, and tells those from the late ones itself.
        """
        unseen = max(self.unseen, tally.accepted - self.in_time)
        new = unseen - self.unseen
        self.left_out += new if trails else min(new, max(0, tally.too_late - self.too_late))
        self.unseen, self.too_late = unseen, tally.too_late
