"""Labels of any type as 64-bit codes, which a kernel can keep beside each waiting row."""

import numpy as np
import pyarrow as pa

from sketchwood.algorithms.core.columns import Hashes, Ints, Mask, integers_of, numbers_of, spans_of

_TEXTS_WORTH_PRUNING = 1024


class LabelCodes:
    """A text's code is its hash. `texts` is part of the owner's stored state."""

    def __init__(self, label_type: pa.DataType, texts: dict[int, str]) -> None:
        self._type, self._texts, self._kept = label_type, texts, len(texts)

    def encode(self, labels: pa.Array) -> Ints:
        if pa.types.is_floating(self._type):
            return numbers_of(labels).view(np.int64)
        if not pa.types.is_string(self._type):
            return integers_of(labels)
        distinct = labels.unique().drop_null()
        self._texts.update(zip(hashes_of(distinct).tolist(), distinct.to_pylist(), strict=True))
        return hashes_of(labels).view(np.int64)

    def decode(self, codes: Ints, is_present: Mask) -> pa.Array:
        if pa.types.is_floating(self._type):
            return pa.array(codes.view(np.float64), mask=~is_present)
        if not pa.types.is_string(self._type):
            return pa.array(codes, mask=~is_present).cast(self._type)
        encoded = pa.array(codes, mask=~is_present).dictionary_encode()
        texts = [self._texts[code] for code in encoded.dictionary.to_pylist()]
        return pa.array(texts, self._type).take(encoded.indices)

    def prune(self, *in_use: Ints) -> None:
        """Forgets the other texts, if they have become many."""
        if len(self._texts) > 2 * self._kept + _TEXTS_WORTH_PRUNING:
            for code in np.setdiff1d(list(self._texts), np.concatenate(in_use)).tolist():
                del self._texts[code]
            self._kept = len(self._texts)


def hashes_of(values: pa.Array) -> Hashes:
    """Of 63 bits, and 0 for a missing value."""
    return spans_of(values).hashes()
