"""Protobuf's wire format, over a file that is read only where it is looked at."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

# The wire types, which say how long a field's payload is.
VARINT, FIXED64, LENGTH_DELIMITED, FIXED32 = 0, 1, 2, 5

_WIRE_TYPES = VARINT, FIXED64, LENGTH_DELIMITED, FIXED32
_LAST_FIELD = 2**29 - 1
_WINDOW = 1 << 14


class Malformed(ValueError):
    """The bytes are not a protobuf message."""


class CutShort(Malformed):
    """A field runs past the end of the file."""


class Reader:
    """Random access through one small window, so memory does not grow with the file."""

    def __init__(self, descriptor: int) -> None:
        self.size = os.fstat(descriptor).st_size
        self._descriptor = descriptor
        self._start = 0
        self._window = b""

    def read(self, start: int, length: int) -> bytes:
        offset = start - self._start
        if offset < 0 or offset + length > len(self._window):
            self._start, offset = start, 0
            self._window = os.pread(self._descriptor, max(length, _WINDOW), start)
        return self._window[offset : offset + length]

    def varint(self, start: int) -> tuple[int, int]:
        """Returns the signed 64-bit value, and where it ends."""
        value = 0
        data = self.read(start, 10)
        for index, byte in enumerate(data):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value - (1 << 64) if value >> 63 else value, start + index + 1
        raise CutShort if len(data) < 10 else Malformed


@dataclass(slots=True)
class Span:
    """A stretch of the file: a message, a string, or packed numbers."""

    reader: Reader
    start: int
    end: int

    def __len__(self) -> int:
        return self.end - self.start

    def bytes(self) -> bytes:
        if len(self) > 1 << 24:
            raise Malformed
        return self.reader.read(self.start, len(self))

    def fields(self) -> Iterator[tuple[int, "Span"]]:
        """Yields each field's number and payload. A varint's payload is its own bytes."""
        reader, position = self.reader, self.start
        while position < self.end:
            key, start = reader.varint(position)
            number, wire_type = key >> 3, key & 7
            if not 0 < number <= _LAST_FIELD or wire_type not in _WIRE_TYPES:
                raise Malformed
            if wire_type == VARINT:
                position = reader.varint(start)[1]
            elif wire_type == LENGTH_DELIMITED:
                length, start = reader.varint(start)
                position = start + length
            else:
                position = start + (8 if wire_type == FIXED64 else 4)
            if not start <= position <= self.end:
                raise CutShort if position > reader.size else Malformed
            yield number, Span(reader, start, position)

    def integers(self) -> list[int]:
        values, position = [], self.start
        while position < self.end:
            value, position = self.reader.varint(position)
            values.append(value)
        return values


class Message:
    """The fields of a message, by name. Those that `names` lacks are stepped over."""

    def __init__(self, names: Mapping[int, str], *spans: Span) -> None:
        """Several spans are one message in parts, which protobuf merges."""
        self._found: dict[str, list[Span]] = {name: [] for name in names.values()}
        for span in spans:
            for number, part in span.fields():
                if number in names:
                    self._found[names[number]].append(part)

    def all(self, *names: str) -> list[Span]:
        return [span for name in names for span in self._found[name]]

    def texts(self, name: str) -> tuple[str, ...]:
        return tuple(span.bytes().decode(errors="replace") for span in self._found[name])

    def text(self, name: str) -> str:
        """Of a field that is given twice, the last counts, as in protobuf."""
        return texts[-1] if (texts := self.texts(name)) else ""

    def integer(self, name: str, default: int = 0) -> int:
        spans = self._found[name]
        return spans[-1].reader.varint(spans[-1].start)[0] if spans else default
