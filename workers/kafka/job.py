"""What differs between the ingest and the aggregate role."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar

from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.snapshots import Tally
from sketchwood.workers.engine.store.checkpoint import Task
from sketchwood.workers.engine.store.journal import Journal
from sketchwood.workers.kafka.layout import MERGE_PARTITIONS, MERGE_SETTINGS, Layout
from sketchwood.workers.kafka.reader import Fetched, Place
from sketchwood.workers.kafka.settings import WorkerSettings
from sketchwood.workers.kafka.topics import Topic, Topics

T = TypeVar("T", bound=Task)


class Job(ABC, Generic[T]):
    """All methods but `process` may wait for the broker, and are called off the event loop."""

    role: ClassVar[str]
    records_at_once: ClassVar[int]
    reports_when_idle: ClassVar[bool] = False
    share_of_interval: ClassVar[float]  # of `checkpoint_interval_s` between its checkpoints

    def __init__(self, pipeline: Pipeline, settings: WorkerSettings) -> None:
        self.pipeline = pipeline
        self.settings = settings
        self.layout = Layout(pipeline.name)
        self.topics = Topics(settings.connection)

    def merge_topic(self) -> Topic:
        return self.topics.ensure(self.layout.merge, MERGE_PARTITIONS, MERGE_SETTINGS)

    def tallies(self, tasks: Sequence[T]) -> dict[str, Tally]:
        return {}

    def can_read(self, fetched: Fetched) -> bool:
        """Whether `process` would get through these records now."""
        return True

    @abstractmethod
    def prepare(self) -> Topic | None:
        """Create the role's topics. Returns its changelog, or None while it must wait for input."""

    @abstractmethod
    def look_at_topics(self, tasks: Sequence[T]) -> bool:
        """Whether there are new places to read. Raises if a topic is not the one that the tasks have read."""

    @abstractmethod
    def places(self, slot: int, slots: int) -> list[Place]: ...

    @abstractmethod
    def restore(
        self, place: Place, bounds: tuple[int, int], journal: Journal, slot: int, writer: bytes
    ) -> list[T]:
        """`bounds` are the partition's first offset, and the one after its last."""

    @abstractmethod
    def skip_lost(self, task: T, place: Place, first_offset: int) -> None:
        """The topic has dropped records that the task has not read."""

    @abstractmethod
    def process(self, fetched: Fetched, tasks: Sequence[T], journal: Journal) -> None: ...
