"""CSV, JSON Lines and Parquet files, read as a stream of batches."""

from sketchwood.workers.input.file_options import FileOptions
from sketchwood.workers.input.files.input_file import InputFile
from sketchwood.workers.input.files.partitions import partitions_of, split_by_partition
from sketchwood.workers.input.files.reader import FileChunk, RejectedRow, read_file

__all__ = [
    "FileChunk",
    "FileOptions",
    "InputFile",
    "RejectedRow",
    "partitions_of",
    "read_file",
    "split_by_partition",
]
