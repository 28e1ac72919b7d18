"""A private PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

USER = "analyst"
PASSWORD = "s3cret p@ss/word"


@contextmanager
def run_postgresql():
    """Yield the port of a new server. Skip the test if PostgreSQL or its driver is not installed."""
    pytest.importorskip("psycopg")
    initdb_paths = [
        *Path("/usr/lib/postgresql").glob("*/bin/initdb"),
        *filter(None, [shutil.which("initdb")]),
    ]
    if not initdb_paths:
        pytest.skip("PostgreSQL is not installed: initdb was not found")
    binary_directory = Path(initdb_paths[0]).resolve().parent
    # PostgreSQL refuses to run as root, and its user cannot enter pytest's temporary directory.
    account = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="eigenhouse-postgresql-") as directory:

        def run_program(name, *arguments):
            command = [binary_directory / name, "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL, **account)

        Path(directory, "password").write_text(PASSWORD)
        for path in (directory, Path(directory, "password")) if account else ():
            shutil.chown(path, **account)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        run_program(
            "initdb", "-U", USER, "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"
        )
        options = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        run_program("pg_ctl", "-l", "server.log", "-o", options, "-w", "start")
        try:
            yield port
        finally:
            run_program("pg_ctl", "-m", "immediate", "-w", "stop")
