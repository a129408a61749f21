"""A client that speaks the socket protocol by hand, and so can break its rules."""

import os
import socket
import struct
import subprocess

from support.processes import ROOT


def protoc(mode, message, content):
    command = [
        "protoc",
        f"--{mode}=stoker.proto.{message}",
        f"-I{ROOT}",
        ROOT / "proto/protocol.proto",
    ]
    return subprocess.run(command, input=content, capture_output=True, check=True).stdout


def frame(body):
    return struct.pack("<I", len(body)) + body


def encoded(*texts):
    """The frames of client messages in protobuf's text format."""
    return b"".join(frame(protoc("encode", "ClientMessage", text.encode())) for text in texts)


HELLO = frame(b"\x0a\x02\x08\x01")


def address_of(name):
    return f"\0stoker/{os.geteuid()}/0/{name}.0"


class Client(socket.socket):
    def __init__(self, service):
        super().__init__(socket.AF_UNIX)
        self.connect(address_of(service.name))
        self.settimeout(30)
        self.descriptors = []

    def read(self, count):
        content = b""
        while len(content) < count:
            more, descriptors, *_ = socket.recv_fds(self, count - len(content), 1)
            assert more, "the daemon has hung up"
            content += more
            self.descriptors += descriptors
        return content

    def take(self):
        """The next frame's body."""
        return self.read(*struct.unpack("<I", self.read(4)))

    def ask(self, frames):
        self.sendall(frames)
        return self.take()

    def take_text(self):
        """The next frame, in protobuf's text format on one line."""
        lines = protoc("decode", "DaemonMessage", self.take()).decode().splitlines()
        return " ".join(line.strip() for line in lines)

    def take_until(self, text):
        while text not in self.take():
            pass
