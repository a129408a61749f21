"""Prometheus, a browser and a spreadsheet all get a file's name as the text that it is."""

import csv
import json
import os
import shutil
import socket
import subprocess
from contextlib import suppress
from html.parser import HTMLParser
from urllib.request import ProxyHandler, build_opener

import pytest

import stoker
from support.batches import AUGMENT, rows
from support.control import Port
from support.files import make_folder, paths_in, truncate
from support.processes import BIN, BUILD, daemons, lacking, run, started, wait_until

ODD = '<img src=x onerror="document.title=1">, "a\\b"\n犬'


def program(name):
    return shutil.which(name) or lacking(f"{name} is not on PATH; tests/run provides it")


@pytest.fixture
def job(tmp_path):
    """Two daemons, each with a trainer that has read an epoch from an oddly named folder."""
    root = make_folder(tmp_path / ODD, 40)
    truncate(paths_in(root)[3])
    flags = ["--stats-csv", tmp_path / "stats.csv"]
    variables = {"LD_LIBRARY_PATH": BUILD / "double"}
    with daemons(*flags, ranks=2, name=f"=job-{tmp_path.name}", **variables) as service:
        data = stoker.ImageFolder(root, AUGMENT)
        arguments = {"world_size": 2, "on_error": "skip", "service": service.name}
        service.loaders = [stoker.DataLoader(data, 4, True, rank=r, **arguments) for r in (0, 1)]
        with pytest.warns(UserWarning, match="skipped"):
            list(map(rows, service.loaders))
        wait_until(lambda: all(node["streams"][0]["epoch"] == 1 for node in service.statuses()))
        yield service


@pytest.mark.parametrize("route", ["/metrics", "/metrics?scope=job"])
def test_promtool_accepts_the_metrics(job, route):
    metrics = Port(job.name).ask(route)[1]
    assert "stoker_stream_wait_seconds" in metrics
    command = [program("promtool"), "check", "metrics"]
    result = subprocess.run(command, input=metrics, text=True, capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@pytest.mark.slow
def test_prometheus_scrapes_the_job(job, tmp_path):
    port = Port(job.name)
    scrape = {
        "job_name": "stoker",
        "scrape_interval": "1s",
        "params": {"scope": ["job"]},
        "authorization": {"credentials": port.token},
        "static_configs": [{"targets": [f"127.0.0.1:{port.address[1]}"]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def series():
        query = f"http://{address}/api/v1/query?query=stoker_stream_samples_total"
        with suppress(OSError), build_opener(ProxyHandler({})).open(query, timeout=5) as response:
            return json.load(response)["data"]["result"]

    flags = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/tsdb"]
    with started([program("prometheus"), *flags, f"--web.listen-address={address}"]):
        found = wait_until(series, 60, pause=0.3)
    assert sorted(each["metric"]["rank"] for each in found) == ["0", "1"]
    assert {each["metric"]["dataset"] for each in found} == {str(tmp_path / ODD)}
    assert sum(float(each["value"][1]) for each in found) == sum(t["samples"] for t in job.totals())


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.slow
def test_the_page_in_a_browser(job, tmp_path):
    url = run(BIN / "stoker", "status", "--url", f"--service={job.name}").stdout.split()[0]
    flags = [
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={tmp_path}/browser",
        "--no-proxy-server",
    ]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += ["--disable-background-networking", "--virtual-time-budget=2500", "--dump-dom"]
    page = Page(run(program("chromium"), *flags, url).stdout)

    assert page.texts.count(str(tmp_path / ODD)) == 2
    assert any(text.startswith(f"cannot read {tmp_path / ODD}") for text in page.texts)
    assert any("bottleneck" in text for text in page.texts)
    assert page.texts.count(f"pytest ({os.getpid()})") == page.texts.count("native") == 2
    assert "42%, 5.0 GB; ?, 5.0 GB" in page.texts
    assert not [tag for tag, attributes in page.tags if tag == "img" or "src" in attributes]
    lines = [found["points"] for tag, found in page.tags if tag == "polyline" and found]
    assert [len(points.split()) >= 2 and "NaN" not in points for points in lines] == [True, True]


def test_the_series_is_kept_as_csv(job, tmp_path):
    for loader in job.loaders:
        loader.close()
    wait_until(lambda: not any(node["streams"] for node in job.statuses()))
    totals = job.totals()
    assert job.stop() == 0
    for rank, name in enumerate(["stats.csv", "stats.1.csv"]):
        with (tmp_path / name).open(newline="") as file:
            last = list(csv.DictReader(file))[-1]
        assert (last["dataset"], last["service"]) == (str(tmp_path / ODD), f"'{job.name}")
        assert (int(last["rank"]), int(last["epoch"])) == (rank, 1)
        assert int(last["samples"]) == totals[rank]["samples"]


def test_a_csv_that_cannot_be_opened_is_refused_at_the_start(tmp_path):
    result = run(BIN / "stokerd", "--stats-csv", tmp_path / "absent/stats.csv", check=False)
    assert (result.returncode, "cannot open" in result.stderr) == (1, True)
