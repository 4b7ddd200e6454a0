from sketchwood.algorithms import Forest
from tests.support.classifier_contract import ClassifierContract


class TestForest(ClassifierContract):
    def make(self):
        return Forest(window=5000)
