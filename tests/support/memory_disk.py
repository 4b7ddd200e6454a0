"""A `Disk` that is a dict."""

from bisect import bisect_left


class MemoryDisk:
    def __init__(self, values=(), position=0):
        self.values = dict(values)
        self.position = position
        self._sorted = None

    def keys(self, start, end):
        self._sorted = self._sorted or sorted(self.values)
        return iter(self._sorted[bisect_left(self._sorted, start) : bisect_left(self._sorted, end)])

    def get(self, key):
        return self.values[key]

    def apply(self, changes):
        self._sorted = None
        for key, value in changes:
            if value is None:
                self.values.pop(key, None)
            else:
                self.values[key] = value

    def frozen(self):
        return MemoryDisk(self.values, self.position)
