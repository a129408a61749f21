"""SeaweedFS, a real S3 server that checks signatures, on loopback."""

import json
import os
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path

import boto3
import botocore.config
import botocore.exceptions

from support.processes import lacking, started, wait_until

KEY_ID, SECRET = "READERKEY", "reader/secret+0123456789"


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def identity(name, key_id, secret, *actions):
    keys = [{"accessKey": key_id, "secretKey": secret}] if key_id else []
    return {"name": name, "credentials": keys, "actions": actions}


class S3Server:
    """KEY_ID may read and list all buckets, and anybody the one named "public"."""

    def __init__(self, port):
        self.endpoint = f"http://127.0.0.1:{port}"
        settings = botocore.config.Config(retries={"max_attempts": 0}, read_timeout=20)
        session = boto3.Session("ADMINKEY", "admin-secret", region_name="us-east-1")
        self.client = session.client("s3", endpoint_url=self.endpoint, config=settings)

    def variables(self, **others):
        """For a daemon. None unsets one."""
        usual = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
        merged = {"AWS_ENDPOINT_URL": self.endpoint} | usual | others
        return {name: value for name, value in merged.items() if value is not None}

    def upload(self, folder, prefix, bucket="data"):
        for path in folder.rglob("*"):
            if path.is_file():
                key = f"{prefix}/{path.relative_to(folder)}"
                self.client.put_object(Bucket=bucket, Key=key, Body=path.read_bytes())
        return f"s3://{bucket}/{prefix}"

    def is_ready(self):
        try:
            known = {bucket["Name"] for bucket in self.client.list_buckets()["Buckets"]}
            for bucket in {"data", "public"} - known:
                self.client.create_bucket(Bucket=bucket)
            return self.client.put_object(Bucket="data", Key="ready", Body=b"ready" * 999)
        except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            return False


@contextmanager
def s3_server(folder):
    program = Path(os.environ.get("STOKER_TOOLS", "/nowhere"), "seaweedfs/bin/weed")
    if not program.exists():
        lacking("SeaweedFS is missing; tests/run installs it if micromamba is on PATH")
    users = [
        identity("admin", "ADMINKEY", "admin-secret", "Admin"),
        identity("reader", KEY_ID, SECRET, "Read", "List"),
        identity("anonymous", None, None, "Read:public", "List:public"),
    ]
    (folder / "users.json").write_text(json.dumps({"identities": users}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    flags = dict(zip(names, free_ports(len(names)), strict=True))
    flags |= {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": folder, "s3": "true"}
    flags |= {"s3.config": folder / "users.json", "s3.port.iceberg": 0, "master.telemetry": "false"}
    flags |= {"master.volumeSizeLimitMB": 256, "volume.max": 32, "master.peers": "none"}
    flags |= {f"{part}.localSocket": folder / f"{part}.sock" for part in ("s3", "filer")}
    command = [program, "server", *(f"-{name}={value}" for name, value in flags.items())]
    with (folder / "log").open("w") as log, started(command, log, TMPDIR=folder):
        server = S3Server(flags["s3.port"])
        wait_until(server.is_ready, 60, 0.2)
        yield server
