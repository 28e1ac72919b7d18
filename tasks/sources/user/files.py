"""Lists the files of a source's `path`."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from eigenhouse.configs.sources import UserSourceSettings
from eigenhouse.errors import SourceError
from eigenhouse.tasks.readers.names import get_file_stem
from eigenhouse.tasks.sources.user.documents import Document

# Hidden files, Excel's lock files, backups and downloads in progress.
IGNORED_NAME_PATTERN = re.compile(
    r"(?i)^(\.|~\$)|(~|\.tmp|\.part|\.partial|\.crdownload)$|^(thumbs\.db|desktop\.ini)$"
)


def iter_file_documents(
    source_name: str, config: UserSourceSettings, *, has_rows: bool
) -> Iterator[Document]:
    """Yield the files of `config.path` in order of modification, so that the latest value of a key is stored.

    A directory may be emptied once the source `has_rows`. Raise `SourceError` if no file matches otherwise.
    """
    path = Path(config.path)
    if path.is_file():
        directory, paths = path.parent, [path]
    else:
        directory = next(parent for parent in (path, *path.parents) if parent.is_dir())
        pattern = "*" if directory == path else str(path.relative_to(directory))
        paths = [
            match
            for match in directory.glob(pattern)
            if match.is_file()
            and not any(map(IGNORED_NAME_PATTERN.search, match.relative_to(directory).parts))
        ]
        is_drop_directory = glob.has_magic(Path(pattern).parts[0])
        if not paths and not (has_rows and is_drop_directory):
            raise SourceError(f"No file matches {path}. Check sources.{source_name}.path.")
    statistics = {path: path.stat() for path in paths}
    for path in sorted(paths, key=lambda path: (statistics[path].st_mtime_ns, path)):
        file_status = statistics[path]
        # The change time also advances when a file is replaced by one with the same modification time.
        validators = {"stat": f"{file_status.st_size} {file_status.st_mtime_ns} {file_status.st_ctime_ns}"}
        location = os.fsencode(path.relative_to(directory)).decode(errors="replace")
        yield Document(location, path, get_file_stem(path), validators)
