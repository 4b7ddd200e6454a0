"""What differs between the ingest and the aggregate role."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Generic, TypeVar

from sketchwood.schemas.errors import LostDataError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.snapshots import Tally
from sketchwood.workers.kafka.admin.needs import check_partitions
from sketchwood.workers.kafka.layout import MERGE_PARTITIONS, MERGE_SETTINGS, Layout
from sketchwood.workers.kafka.reader import Fetched, Fetching, TopicPartition
from sketchwood.workers.kafka.recovery import RESTART_AND_RESEND
from sketchwood.workers.kafka.settings import WorkerSettings
from sketchwood.workers.kafka.topics import Topic, Topics
from sketchwood.workers.state.checkpoint import Task
from sketchwood.workers.state.journal import Journal
from sketchwood.workers.state.pacer import UNSAVED_LIMIT

T = TypeVar("T", bound=Task)


class Job(ABC, Generic[T]):
    """Methods that wait for the broker are coroutines, or are called off the event loop."""

    role: ClassVar[str]
    fetching: Fetching
    is_prompt = True  # or else its work shows only at checkpoints, so records may gather until then
    records_at_once: ClassVar[int]
    unsaved_limit: ClassVar[int] = UNSAVED_LIMIT
    reports_when_idle: ClassVar[bool] = False
    share_of_interval: ClassVar[float]  # of `checkpoint_interval_s` between its checkpoints

    def __init__(self, pipeline: Pipeline, settings: WorkerSettings) -> None:
        self.pipeline = pipeline
        self.settings = settings
        self.layout = Layout(pipeline.name)
        self.topics = Topics(settings.connection)
        self.interval_s = settings.checkpoint_interval_s  # between checkpoints, including their cost
        self.largest_records: dict[str, int] = {}  # of the topics that take larger ones in pieces

    def merge_topic(self) -> Topic:
        return self.own_topic(self.layout.merge, MERGE_PARTITIONS, MERGE_SETTINGS)

    def own_topic(self, name: str, partitions: int, settings: Mapping[str, str]) -> Topic:
        topic = self.topics.ensure(name, partitions, settings)
        check_partitions(self.topics, topic, partitions, self.layout)
        return topic

    def check_own_topics(self, merge: Topic, changelog: Topic) -> None:
        if self.topics.is_gone(changelog):
            raise LostDataError(f'topic "{changelog.name}" was deleted. {self.remedy(is_deleted=True)}')
        if self.topics.is_gone(merge):
            raise LostDataError(f'topic "{merge.name}" was deleted. {RESTART_AND_RESEND}')

    async def close(self) -> None:
        pass

    def tallies(self, tasks: Sequence[T]) -> dict[str, Tally]:
        return {}

    def can_read(self, fetched: Fetched) -> bool:
        """Whether `process` would get through these records now."""
        return True

    def follow_up(self, tasks: Mapping[TopicPartition, Sequence[T]], is_read_to: Callable[..., bool]) -> bool:
        """After each delivery. Returns whether there is more to do before anything else is fetched."""
        return False

    @abstractmethod
    def prepare(self) -> Topic | None:
        """Create the role's topics. Returns its changelog, or None while it must wait for input."""

    @abstractmethod
    def look_at_topics(self, tasks: Sequence[T]) -> bool:
        """Whether there are new partitions to read. Raises if a topic has been replaced."""

    @abstractmethod
    def partitions_of(self, slot: int, slots: int) -> list[TopicPartition]: ...

    @abstractmethod
    def restore(
        self, tp: TopicPartition, bounds: tuple[int, int], journal: Journal, slot: int, writer: bytes
    ) -> list[T]:
        """`bounds` are the partition's first offset, and the one after its last."""

    @abstractmethod
    def skip_lost(self, task: T, tp: TopicPartition, first_offset: int) -> None:
        """The topic has dropped records that the task has not read."""

    @abstractmethod
    def rewind(self, task: T, tp: TopicPartition, bounds: tuple[int, int]) -> None:
        """The partition ends before what the task has read."""

    @abstractmethod
    def remedy(self, *, is_deleted: bool) -> str:
        """What the user should do about this role's changelog, which is deleted or else damaged."""

    @abstractmethod
    async def process(self, fetched: Fetched, tasks: Sequence[T], journal: Journal) -> None: ...
