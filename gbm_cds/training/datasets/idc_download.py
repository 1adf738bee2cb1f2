"""Download a series from the Imaging Data Commons with s5cmd, the downloader that idc-index installs and uses.

`IDCClient.download_from_selection` only logs a failed transfer, and takes no endpoint, so s5cmd is run directly.
"""

import os
import subprocess
import sys
from pathlib import Path

from gbm_cds.domain.errors import InvalidInputError

DEFAULT_ENDPOINT = "https://s3.amazonaws.com"
RETRY_COUNT = 5
# Without these, the AWS SDK may contact the instance metadata service for a region.
ENVIRONMENT = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1"}


def download_series(bucket: str, series_uuid: str, output_directory: Path, endpoint: str | None = None) -> None:
    """Download the files of a series that `output_directory` lacks. It stays empty if the bucket has none."""
    endpoint, source = (endpoint or DEFAULT_ENDPOINT).rstrip("/"), f"s3://{bucket}/{series_uuid}/*.dcm"
    output_directory.mkdir(parents=True, exist_ok=True)
    for path in output_directory.iterdir():
        if path.suffix != ".dcm":  # s5cmd's temporary file from an interrupted run
            path.unlink()
    options = ["--no-sign-request", "--retry-count", str(RETRY_COUNT), "--endpoint-url", endpoint]
    command = [sys.executable, "-c", "import s5cmd; s5cmd.s5cmd()", *options]
    result = subprocess.run(
        [*command, "cp", "--no-clobber", source, f"{output_directory}/"],
        env=os.environ | ENVIRONMENT,
        capture_output=True,
        text=True,
    )
    if result.returncode and "no object found" not in result.stderr:
        cause = " ".join(result.stderr.partition("\n")[0].split())
        raise InvalidInputError(
            f"{source} can't be downloaded from {endpoint} ({cause}); check the endpoint and the network, "
            "and run the same command to resume."
        )
