import numpy as np

from sketchwood.algorithms import CVFDT, VFDT, WindowedVFDT
from tests.support.classifier_contract import ClassifierContract


class TestCVFDT(ClassifierContract):
    def make(self):
        return CVFDT()


class TestCVFDTOfThePaper(ClassifierContract):
    wild_tolerance = 0.02  # so eager a tree moves by about a point with any change to its first rows

    def make(self):
        return CVFDT.paper(window=700, n_min=20, tau=0.2, recheck_every=100, grow_rows=60, test_rows=40)


class TestCVFDTShortOfMemory(ClassifierContract):
    def make(self):
        return CVFDT(max_bytes=100_000, n_min=20, delta=0.5, recheck_every=200)


class TestVFDT(ClassifierContract):
    def make(self):
        return VFDT(n_min=50, tau=0.2, max_bytes=1_000_000)


class TestWindowedVFDT(ClassifierContract):
    def make(self):
        return WindowedVFDT(window=2000, every=1000, like=VFDT(max_bytes=1_000_000))

    def test_memory_is_bounded_when_every_value_is_new(self):
        model = self.make()
        model.learn_many(np.arange(20_000.0)[:, None], np.arange(20_000) % 2)
        assert len(model.to_bytes()) < 5 * len(model.tree.to_bytes())
