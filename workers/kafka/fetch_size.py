"""How much to fetch at once. Kafka's limits count compressed bytes, and memory holds them unpacked."""

import time

import msgspec

_SMALLEST = 2**12  # a broker always sends at least one batch
_UNPACKED_A_FETCH = 96 * 2**20
_BYTES_A_RECORD = 400  # librdkafka's own
_ENOUGH_TO_JUDGE = 2 * 2**20  # unpacked
_STEP = 4  # a new size needs a new consumer, so it changes only by this factor or more
_WARY_S = 60


class _Counters(msgspec.Struct):
    rx_bytes: int = 0
    rxmsgs: int = 0
    rxmsg_bytes: int = 0


class FetchSize:
    """Starts small, and then follows how much the records expand."""

    def __init__(self, largest: int) -> None:
        self.wanted, self._largest = _SMALLEST, largest
        self._grows_from = 0.0
        self.count_afresh()

    def count_afresh(self) -> None:
        self._received = self._unpacked = 0

    def note(self, statistics: str) -> None:
        counters = msgspec.json.decode(statistics, type=_Counters)
        unpacked = counters.rxmsg_bytes + _BYTES_A_RECORD * counters.rxmsgs
        if unpacked - self._unpacked < _ENOUGH_TO_JUDGE:
            return
        expansion = (unpacked - self._unpacked) / max(1, counters.rx_bytes - self._received)
        self._received, self._unpacked = counters.rx_bytes, unpacked
        fitting = max(_SMALLEST, min(self._largest, int(_UNPACKED_A_FETCH / expansion)))
        if fitting * _STEP <= self.wanted:
            self.wanted, self._grows_from = fitting, time.monotonic() + _WARY_S
        elif fitting >= self.wanted * _STEP and time.monotonic() >= self._grows_from:
            self.wanted = fitting
