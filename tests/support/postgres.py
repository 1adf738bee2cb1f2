"""A PostgreSQL server of the tests' own."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.ports import find_free_port
from tests.support.requirements import skip_or_fail


class PostgresServer:
    def __init__(self):
        bin_directories = sorted(Path("/usr/lib/postgresql").glob("*/bin")) or skip_or_fail(
            "needs the package postgresql"
        )
        self.programs, self.directory, self.port = bin_directories[-1], Path(tempfile.mkdtemp()), find_free_port()
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(self.directory, self.user)
        # With a language's collation, as most are installed, under which text is not in the order of its bytes.
        self.run_program(
            "initdb",
            "--no-sync",
            "--auth=trust",
            "--encoding=UTF8",
            "--locale=C",
            "--locale-provider=icu",
            "--icu-locale=en-US",
            "--username=gbm",
            "-D",
            self.directory,
        )
        self.run_pg_ctl("start")

    def run_program(self, name, *arguments):
        subprocess.run(
            [self.programs / name, *map(str, arguments)],
            user=self.user,
            cwd=self.directory,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def run_pg_ctl(self, verb):
        self.run_program(
            "pg_ctl",
            verb,
            "-D",
            self.directory,
            "-l",
            self.directory / "log",
            "-o",
            f"-F -p {self.port} -k {self.directory} -h 127.0.0.1",
        )

    def create_database(self):
        self.run_program(
            "createdb", "-h", self.directory, "-p", self.port, "-U", "gbm", name := f"d{secrets.token_hex(4)}"
        )
        return f"postgresql+psycopg://gbm@127.0.0.1:{self.port}/{name}"
