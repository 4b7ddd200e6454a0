"""A prepared statement's values. mysql-mimic would paste them into the SQL, unescaped."""

import struct
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from io import BytesIO

from mysql_mimic import ColumnType
from mysql_mimic.types import read_str_len

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.parameters import Parameters, parameters_of

_NUMBERS = {
    ColumnType.TINY: "b",
    ColumnType.SHORT: "h",
    ColumnType.YEAR: "h",
    ColumnType.LONG: "i",
    ColumnType.INT24: "i",
    ColumnType.LONGLONG: "q",
    ColumnType.FLOAT: "f",
    ColumnType.DOUBLE: "d",
}
_UNSIGNED = 0x80


@dataclass
class Binding:
    count: int
    types: bytes = b""  # two bytes a parameter. A client sends them again only when they change
    sent_ahead: dict[int, bytes] = field(default_factory=dict)  # long values, by position

    def read(self, data: bytes) -> Parameters:
        """`data` is what follows the iteration count in COM_STMT_EXECUTE."""
        packet, sent_ahead, self.sent_ahead = BytesIO(data), self.sent_ahead, {}
        nulls = int.from_bytes(packet.read((self.count + 7) // 8), "little")
        if self.count and packet.read(1) == b"\1":
            self.types = packet.read(2 * self.count)
        try:
            return parameters_of(
                None
                if nulls >> n & 1
                else sent_ahead[n].decode()
                if n in sent_ahead
                else _value(packet, ColumnType(self.types[2 * n]), self.types[2 * n + 1])
                for n in range(self.count)
            )
        except (ValueError, IndexError, ArithmeticError, struct.error) as error:
            raise SketchwoodError(f"cannot read the statement's parameters: {error}") from error


def _value(packet: BytesIO, kind: ColumnType, flags: int) -> object:
    if code := _NUMBERS.get(kind):
        number = struct.Struct("<" + (code.upper() if flags & _UNSIGNED and code not in "fd" else code))
        return number.unpack(packet.read(number.size))[0]
    data = b"" if kind == ColumnType.NULL else read_str_len(packet)
    match kind:
        case ColumnType.NULL:
            return None
        case ColumnType.DATE | ColumnType.DATETIME | ColumnType.TIMESTAMP:
            time = datetime(*struct.unpack("<HBBBBBI", data.ljust(11, b"\0")))
            return time.date() if kind == ColumnType.DATE else time
        case ColumnType.DECIMAL | ColumnType.NEWDECIMAL:
            return Decimal(data.decode())
        case ColumnType.TIME:
            raise ValueError("a time of day must be sent as text")
    return data.decode()
