"""The PTX in fatbins: those in a running program's memory, and those in the files of a build."""

import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tuner.errors import TunerError
from tuner.locate import toolkit_programs

Read = Callable[[int, int], bytes | None]  # It takes an address and a size, and gives None unless all is readable.

_MOST_READ = 16 << 20
_MOST_BYTES = 1 << 30  # A size past this is from memory that has been used again.
_PAGE = 4096

_WRAPPER = struct.Struct("<IIQ")  # nvcc's: a magic number, a version, and the fatbin's address.
_WRAPPER_MAGIC = 0x466243B1
_FATBIN = struct.Struct("<IHHQ")  # A magic number, a version, and the sizes of the header and of all the entries.
_FATBIN_MAGIC = 0xBA55ED50
_ENTRY = struct.Struct("<H2xIQ12xI")  # Its kind, the sizes of its header and its content, and its architecture.
_PTX_ENTRY = 1


def ptx_at(read: Read, address: int, capability: int) -> list[str]:
    """Of a fatbin, only that for `capability`. Where there is a cubin or garbage, none."""
    start = read(address, _FATBIN.size)
    if start and _WRAPPER.unpack(start)[0] == _WRAPPER_MAGIC:
        address = _WRAPPER.unpack(start)[2]
        start = read(address, _FATBIN.size)
    if not start:
        return []
    magic, version, header_size, size = _FATBIN.unpack(start)
    if magic != _FATBIN_MAGIC:
        return [text] if ".entry" in (text := _string_at(read, address)) else []
    entries = b"".join(_ptx_entries(read, address + header_size, size, capability)) if size <= _MOST_BYTES else b""
    return _unpacked(_FATBIN.pack(magic, version, _FATBIN.size, len(entries)) + entries) if entries else []


def _ptx_entries(read: Read, address: int, size: int, capability: int) -> Iterator[bytes]:
    """The others are not even read, since a library's cubins may take hundreds of MB."""
    end = address + size
    while address < end and (header := read(address, _ENTRY.size)):
        kind, header_size, content_size, arch = _ENTRY.unpack(header)
        stop = address + header_size + content_size
        if header_size < _ENTRY.size or stop > end:
            return
        if kind == _PTX_ENTRY and arch == capability:
            parts = [read(at, min(_MOST_READ, stop - at)) for at in range(address, stop, _MOST_READ)]
            if all(parts):
                yield b"".join(filter(None, parts))
        address = stop


def _string_at(read: Read, address: int) -> str:
    """Empty unless it ends with a zero. No read passes the end of a page that is not known to be there."""
    text = bytearray()
    pages = 1
    while len(text) < _MOST_BYTES:
        at = address + len(text)
        part = read(at, pages * _PAGE - at % _PAGE)
        if not part and pages == 1:
            break
        if not part:
            pages = 1
            continue
        text += part.partition(b"\0")[0]
        if b"\0" in part:
            return text.decode(errors="replace")
        pages = min(2 * pages, _MOST_READ // _PAGE)
    return ""


def _unpacked(fatbin: bytes) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="tuner-") as name:
        path = Path(name, "module.fatbin")
        path.write_bytes(fatbin)
        return [one.read_text(errors="replace") for one in extract_ptx(path, path.parent)]


def extract_ptx(path: Path, folder: Path) -> list[Path]:
    """From a fatbin, or an object or a program that has some. Of several cuobjdump, only some may know its format."""
    programs = list(toolkit_programs("cuobjdump", "TUNER_CUOBJDUMP"))
    if not programs:
        raise TunerError("cuobjdump was not found. Run: pip install nvidia-cuda-cuobjdump")
    for program in programs:
        command = [program, "--extract-ptx", "all", str(path)]
        if subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode == 0:
            return sorted(folder.glob("*.ptx"))
    return []
