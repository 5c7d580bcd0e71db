from pathlib import Path

from tuner.doors.program.source_tree import source_files
from tuner.model.program_source import ENCODING


def test_only_the_programs_own_cpp_files_are_read(tmp_path: Path) -> None:
    own = ["main.cu", "src/deep/tile.hpp"]
    others = ["setup.py", ".git/a.h", "build/CMakeFiles/id.cu", "env/pyvenv.cfg", "env/include/a.h"]
    for name in own + others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "dangling.h").symlink_to("nowhere.h")
    assert list(source_files(tmp_path)) == own


def test_a_file_comes_back_byte_for_byte(tmp_path: Path) -> None:
    data = b"\xef\xbb\xbf// caf\xe9 \xc3\xa9\r\nint x;"
    (tmp_path / "a.cu").write_bytes(data)
    assert source_files(tmp_path)["a.cu"].encode(ENCODING) == data
