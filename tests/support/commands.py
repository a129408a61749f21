"""The `stoker` command."""

import json

from support.processes import BIN, run


def cli(*words, code=0, **variables):
    result = run(BIN / "stoker", *words, check=False, **variables)
    assert result.returncode == code, result.stdout + result.stderr
    return result


def report(*words, **options):
    return json.loads(cli(*words, "--json", **options).stdout)


def counts(entries):
    return {entry["name"]: entry["samples"] for entry in entries}
