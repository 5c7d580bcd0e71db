"""Git repositories for tests."""

import subprocess
from pathlib import Path


def git(*arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout


def commit_all():
    """In the current folder, which becomes a repository if it is none."""
    git("init", "-q")
    git("add", "-A")
    git("commit", "-qm", "A version")


def state():
    """Of every file, git's own too, less the tuner's results."""
    files = (path for path in Path().rglob("*") if path.is_file() and path.parts[0] != "results")
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}
