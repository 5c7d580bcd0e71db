"""Compiled binaries on disk. A cache that is damaged or cannot be written only costs time."""

import contextlib
import hashlib
import json
import os
from dataclasses import asdict

from tuner.compile.headers import reads_toolkit
from tuner.compile.program import Binary, Compiler, Function, Program, Site, as_launched
from tuner.errors import BadInput, TunerError
from tuner.locate import user_cache
from tuner.model.machine_code import MachineCode
from tuner.model.problem import parse_size
from tuner.workspace import write_file

_DIGEST_BYTES = 32


def cache_key(identity: str, stamp: str, program: Program) -> str:
    return hashlib.sha256(f"{identity}\n{stamp}\n{program.key}".encode()).hexdigest()


def compile_here(compiler: Compiler, program: Program) -> Binary:
    """In this process, through the cache."""
    if program.is_precompiled:
        return compiler.compile(program)
    cache, key = BinaryCache(), cache_key(compiler.identity(), compiler.stamp(reads_toolkit(program.files)), program)
    if (binary := cache.get(key, program.machine_code)) is None:
        binary = compiler.compile(program)
        cache.put(key, binary)
        cache.prune()
    return binary


class BinaryCache:
    """A folder with a file for each Binary, shared by all of a user's workspaces."""

    def __init__(self) -> None:
        self.folder = user_cache() / "binaries"
        try:
            self.limit = parse_size(os.environ.get("TUNER_CACHE_SIZE") or "512MiB")
        except BadInput as error:
            raise BadInput(f"TUNER_CACHE_SIZE: {error}") from error

    def get(self, key: str, code: MachineCode | None = None) -> Binary | None:
        """`code` is its Program's."""
        if (entry := self.read(key)) is None:
            return None
        facts = json.loads(entry[0])
        functions = tuple(Function(**one) for one in facts["functions"])
        sites = tuple(Site(**one) for one in facts.get("sites", ()))
        binary = Binary(entry[1], functions, tuple(facts["variables"]), facts["code"], sites, facts["compiler"])
        return as_launched(binary, code) if code else binary

    def put(self, key: str, binary: Binary) -> None:
        facts = asdict(binary)
        image = facts.pop("image")
        self.write(key, json.dumps(facts).encode(), image)

    def read(self, key: str) -> tuple[bytes, bytes] | None:
        """A line of facts, and an image."""
        path = self.folder / f"{key}.bin"
        try:
            data = path.read_bytes()
        except OSError:
            return None
        digest, payload = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:]
        if hashlib.sha256(payload).digest() != digest:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return payload.partition(b"\n")[::2]

    def write(self, key: str, facts: bytes, image: bytes) -> None:
        payload = facts + b"\n" + image
        with contextlib.suppress(TunerError):
            write_file(self.folder / f"{key}.bin", hashlib.sha256(payload).digest() + payload)

    def prune(self) -> None:
        """Removes the least recently used binaries until the rest fit the limit."""
        with contextlib.suppress(OSError):
            entries = [(path.stat(), path) for path in self.folder.glob("*.bin")]
            total = 0
            for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
                total += status.st_size
                if total > self.limit:
                    path.unlink(missing_ok=True)
