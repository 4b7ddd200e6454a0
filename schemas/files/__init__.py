"""Files as people save them, read as a stream of batches."""

from sketchwood.schemas.file_options import FileOptions
from sketchwood.schemas.files.input_file import InputFile
from sketchwood.schemas.files.partitions import partitions_of, split_by_partition
from sketchwood.schemas.files.reader import FileChunk, RejectedRow, read_file

__all__ = [
    "FileChunk",
    "FileOptions",
    "InputFile",
    "RejectedRow",
    "partitions_of",
    "read_file",
    "split_by_partition",
]
