"""A daemon's control port, asked over plain HTTP."""

import http.client
import json
import os
from pathlib import Path


def control_file(name, rank=0):
    for file in Path(os.environ["XDG_CACHE_HOME"]).glob("stoker/control/*/*.json"):
        published = json.loads(file.read_text())
        if (published["service"], published["rank"]) == (name, rank):
            return file
    return None


class Port:
    def __init__(self, name, rank=0):
        published = json.loads(control_file(name, rank).read_text())
        self.address = (published["address"], published["port"])
        self.token = published["token"]

    def ask(self, route, token=None, method="GET"):
        connection = http.client.HTTPConnection(*self.address, timeout=10)
        token = self.token if token is None else token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        connection.request(method, route, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()

    def health(self):
        return [self.ask(route, token="") for route in ("/healthz", "/readyz")]

    def job(self):
        return json.loads(self.ask("/v1/status?scope=job")[1])
