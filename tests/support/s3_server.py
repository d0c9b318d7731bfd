"""SeaweedFS on loopback, with keys that the tests then look for in every output."""

import json
import subprocess
from contextlib import suppress

from helpers import free_port, wait_until
from pyarrow import fs

ACCESS_KEY, SECRET_KEY = "AKIATESTACCESSKEY42", "test-secret-key-that-must-not-leak"
BUCKET = "my-bucket"


class S3Server:
    def __init__(self, folder):
        self.folder = folder
        services = [f"{name}.port{kind}" for name in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        self.ports = {service: free_port() for service in services}
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        }
        keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "tests", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.filesystem = fs.S3FileSystem(
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            region="us-east-1",
            endpoint_override=self.environment["AWS_ENDPOINT_URL"],
            request_timeout=60,
            allow_bucket_creation=True,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )

    def start(self):
        options = {
            "dir": self.folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3.config": self.folder / "s3.json",
            "s3.port.iceberg": 0,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 40,
            **self.ports,
        }
        command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder)
        wait_until(self._takes_writes, process=self.process)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def upload(self, folder, prefix):
        files = [file for file in folder.rglob("*") if file.is_file()]
        for file in files:
            with self.filesystem.open_output_stream(
                f"{BUCKET}/{prefix}/{file.relative_to(folder)}", compression=None
            ) as out:
                out.write(file.read_bytes())
        return f"s3://{BUCKET}/{prefix}"

    def _takes_writes(self):
        with suppress(OSError):
            self.filesystem.create_dir(BUCKET)
            with self.filesystem.open_output_stream(f"{BUCKET}/ready") as stream:
                stream.write(b"x" * 100_000)
            return True
