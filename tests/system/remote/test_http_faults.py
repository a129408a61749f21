"""Servers that fail, lie, redirect or ask for secrets."""

import itertools
import random
import shutil
import socket
import threading

import numpy as np
import pytest

import stoker
from support.batches import AUGMENT
from support.commands import cli
from support.control import Port
from support.processes import daemons
from support.remote import KINDS, digests, loader_of, passes, passes_of_two_ranks
from support.shards import write_tar
from support.web_server import FAULTS, make_certificate, web_server

TOKEN = "s3cr3t-t0ken"


@pytest.fixture
def service(monkeypatch):
    """It keeps nothing, and soon gives up."""
    with daemons("--cache-size=0", STOKER_RETRY_SECONDS=1) as running:
        monkeypatch.setenv("STOKER_SERVICE", running.name)
        yield running


@pytest.mark.parametrize("kind", ["captions", "list", "tokens"])
def test_faults_that_pass_change_nothing(files, server, kind, monkeypatch):
    turns, chance = itertools.cycle(FAULTS.values()), random.Random(0)
    server.fault = lambda exchange: chance.random() < 0.3 and next(turns)(exchange)
    expected = passes(KINDS[kind](files))
    with daemons("--cache-size=0") as service:
        monkeypatch.setenv("STOKER_SERVICE", service.name)
        assert passes(KINDS[kind](server.url), on_error="skip") == expected
        assert service.status()["remote"]["retries"] > 3


OUTAGES = {
    "answers 503": FAULTS["503"],
    "at attempt": FAULTS["reset"],
    "403, access denied": lambda exchange: exchange.refuse(403),
    "removed|there before": lambda exchange: exchange.refuse(404),
    "web page|there before": lambda e: e.refuse(200, b"<html>Log in", Content_Type="text/html"),
}


@pytest.mark.parametrize("kind", ["shards", "list"])
@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_is_an_error_that_skips_nothing(files, server, service, kind, outage):
    loader = loader_of(KINDS[kind](server.url), on_error="skip", cache="none")
    expected = digests(loader)
    server.fault = OUTAGES[outage]
    loader.set_epoch(7)
    with pytest.raises(stoker.ServiceError, match=outage) as caught:
        list(loader)
    assert server.url in str(caught.value)
    assert loader.stats()["skipped"] == 0

    server.fault = lambda exchange: None
    loader.set_epoch(0)
    assert digests(loader) == expected


def test_one_missing_image_is_damage(server, service):
    server.fault = lambda exchange: "00007" in exchange.path and exchange.refuse(404)
    with pytest.raises(stoker.SampleError, match=rf"{server.url}/photos/class0/00007.jpg.*404"):
        passes(KINDS["list"](server.url))
    with pytest.warns(UserWarning, match="skipped a sample"):
        batches = list(loader_of(KINDS["list"](server.url), on_error="skip"))
    assert sum(int(batch.valid.sum()) for batch in batches) == 25


@pytest.mark.filterwarnings("ignore:skipped a sample")
def test_one_of_several_datasets_that_is_gone_is_not_skipped(server, service):
    def listed(query):
        urls = [f"{server.url}/photos/class0/{n % 20:05}.jpg?{query}={n}" for n in range(200)]
        return stoker.ImageList(urls, transform=AUGMENT, image=0)

    loader = loader_of(stoker.Mix([listed("stays"), listed("goes")], [1, 1]), on_error="skip")
    server.fault = lambda exchange: "goes" in exchange.query and exchange.refuse(404)
    with pytest.raises(stoker.ServiceError, match=r"has not been moved|there before"):
        list(loader)
    assert loader.stats()["skipped"] <= 32


def with_time_for_etag(exchange):
    if etag := exchange.headers.pop("ETag", None):
        second = int(etag[1:9], 16) % 3600
        exchange.headers["Last-Modified"] = (
            f"Sat, 01 Jan 2000 00:{second // 60:02}:{second % 60:02} GMT"
        )


@pytest.mark.parametrize("server_kind", ["checks", "ignores If-Match", "has only times"])
def test_a_shard_that_is_replaced_is_an_error_and_no_mixture(files, tmp_path, service, server_kind):
    shutil.copytree(files / "shards", tmp_path / "shards")
    with web_server(tmp_path) as server:
        server.checks_versions = server_kind == "checks"
        if server_kind == "has only times":
            server.fault = with_time_for_etag
        loader = loader_of(KINDS["shards"](server.url), on_error="skip")
        list(loader)
        shard = tmp_path / "shards/part-01.tar"
        shard.write_bytes(shard.read_bytes().replace(b"caption", b"CAPTION"))
        loader.set_epoch(9)
        with pytest.raises(stoker.ServiceError, match=r"part-01.tar has been replaced"):
            list(loader)
        assert passes(KINDS["shards"](server.url)) == passes(KINDS["shards"](tmp_path))


def test_nothing_is_remembered_of_a_file_without_a_version(tmp_path):
    with web_server(tmp_path) as server:
        server.fault = lambda exchange: exchange.headers.pop("ETag", None)
        for label in "12":
            write_tar(tmp_path / "a.tar", {"a.png": int(label), "a.cls": label})
            assert passes(stoker.WebDataset(f"{server.url}/a.tar")) == passes(
                stoker.WebDataset(tmp_path / "a.tar")
            )


def test_nor_is_the_index_of_such_a_file_taken_from_another_daemon(tmp_path):
    with web_server(tmp_path) as server, daemons(ranks=2) as pair:
        server.fault = lambda exchange: exchange.headers.pop("ETag", None)
        for rank in (0, 1):
            write_tar(tmp_path / "a.tar", {"a.png": 0, "a.cls": str(rank)})
            with pytest.MonkeyPatch.context() as patch:
                for name, value in {"RANK": rank, "LOCAL_RANK": rank}.items():
                    patch.setenv(name, str(value))
                for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"):
                    patch.setenv(name, "2")
                patch.setenv("STOKER_SERVICE", pair.name)
                loader = stoker.DataLoader(stoker.WebDataset(f"{server.url}/a.tar"))
                assert [labels.item() for _, labels in loader] == [rank]


@pytest.mark.parametrize("has_length", [True, False])
def test_a_server_without_ranges_serves_whole_files(files, server, has_length):
    server.has_ranges = False
    if not has_length:
        server.fault = lambda exchange: exchange.headers.update({"Content-Length": None})
    for kind in ("list", "idx"):
        assert passes(KINDS[kind](server.url)) == passes(KINDS[kind](files))
    for kind in ("shards", "tokens", "rows"):
        with pytest.raises(stoker.ConfigError, match="does not answer requests for byte ranges"):
            len(KINDS[kind](server.url))


def test_what_cannot_be_opened_is_named_with_its_remedy(server, tmp_path):
    def refusal(make, *arguments):
        with pytest.raises(stoker.Error) as caught:
            len(make(*arguments))
        return f"{caught.typename}: {caught.value}"

    url = f"{server.url}/shards/none.tar"
    assert f"ConfigError: cannot read {url}: the server answers 404" in refusal(
        stoker.WebDataset, url
    )
    assert "no wildcards" in refusal(stoker.WebDataset, f"{server.url}/shards/*.tar")
    assert "no listings" in refusal(stoker.ImageFolder, f"{server.url}/photos")
    assert "no listings" in refusal(stoker.Images, f"{server.url}/photos")
    assert "404" in refusal(stoker.ImageList, f"{server.url}/list.csv", f"{server.url}/elsewhere")
    assert "gs: is not" in refusal(stoker.WebDataset, "gs://bucket/a.tar")
    assert TOKEN not in refusal(stoker.WebDataset, f"pipe:curl -u me:{TOKEN} {url}")
    assert "no host" in refusal(stoker.WebDataset, "http:///a.tar")
    server.fault = lambda exchange: exchange.refuse(403)
    assert refusal(stoker.WebDataset, url).startswith(f"ConfigError: cannot read {url}")
    assert f"STOKER_HTTP_TOKEN_HOSTS={server.url}" in refusal(stoker.WebDataset, url)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/a.tar"
        assert "connect to server" in refusal(stoker.WebDataset, url)
    np.save(tmp_path / "a.npy", np.zeros((3, 4), order="F"))
    (tmp_path / "empty.tar").touch()
    with web_server(tmp_path) as other:
        assert "ascontiguousarray" in refusal(stoker.Arrays, f"{other.url}/a.npy")
        assert "the file is empty" in refusal(stoker.WebDataset, f"{other.url}/empty.tar")


@pytest.mark.parametrize(
    "url",
    [
        f"http://me:{TOKEN}@127.0.0.1:1/a.jpg",
        f"http://me:a/{TOKEN}@127.0.0.1:1/a.jpg",
        f"http://127.0.0.1:1/a.jpg?v=1&X-Amz-Signature={TOKEN}",
        f"http://127.0.0.1:1/a.jpg?sig={TOKEN}",
    ],
)
def test_a_url_with_a_secret_is_refused_without_showing_it(url, service, tmp_path):
    (tmp_path / "list.csv").write_text(f"image,label\n{url},1\n")
    for make in (
        lambda: stoker.WebDataset(url),
        lambda: stoker.ImageList(tmp_path / "list.csv"),
        lambda: stoker.ImageList(tmp_path / "list.csv", image="image"),
    ):
        with pytest.raises(stoker.ConfigError, match="STOKER_HTTP_TOKEN") as caught:
            len(make())
        assert TOKEN not in str(caught.value)
    assert TOKEN not in service.log() + cli("check", url, code=2).stderr


def test_a_token_goes_to_its_host_alone(files, server, tmp_path, monkeypatch):
    def redirect(exchange):
        if exchange.asked.get("authorization") != f"Bearer {TOKEN}":
            exchange.refuse(401)
        elif not exchange.path.startswith("/moved"):
            exchange.refuse(301, Location=f"/moved{exchange.path}".replace("%", "%25"))
        else:
            exchange.refuse(307, Location=f"{server.url}{exchange.path[6:]}?signature=h1dden")

    expected = passes_of_two_ranks(lambda: KINDS["shards"](files))
    with web_server(tmp_path) as front:
        front.fault = redirect
        variables = {
            "STOKER_HTTP_TOKEN": TOKEN + "\n",
            "STOKER_HTTP_TOKEN_HOSTS": f"{server.host}, {front.url}/",
        }
        with daemons("--cache-size=0", ranks=2, **variables) as service:
            monkeypatch.setenv("STOKER_SERVICE", service.name)
            assert passes_of_two_ranks(lambda: KINDS["shards"](front.url)) == expected
            assert len(KINDS["list"](server.url)) == 26
            # A shard's target is remembered.
            assert sum(not each.is_probe() for each in front.log) < len(server.reads()) / 4
            assert not any("authorization" in each.asked for each in server.log)

            loader = loader_of(KINDS["shards"](front.url))
            loader.save_pipeline(tmp_path / "pipeline.txt")
            server.fault = lambda exchange: exchange.refuse(403)
            with pytest.raises(stoker.ServiceError, match="STOKER_HTTP_TOKEN is valid") as caught:
                list(loader)
            shown = [service.log(), service.statuses(), caught.value, loader.state_dict()]
            shown += [(tmp_path / "pipeline.txt").read_text(), Port(service.name).ask("/metrics")]
            assert not any(secret in str(shown) for secret in (TOKEN, "h1dden"))


@pytest.mark.parametrize("has_open_ended_targets", [True, False])
def test_targets_that_are_signed_for_one_range(
    files, server, tmp_path, service, has_open_ended_targets
):
    def check(exchange):
        is_open_ended = has_open_ended_targets and exchange.query == "None"
        if not is_open_ended and exchange.query != str(exchange.asked.get("range")):
            exchange.refuse(403)

    with web_server(tmp_path) as front:
        front.fault = lambda e: e.refuse(
            302, Location=f"{server.url}{e.path}?{e.asked.get('range')}"
        )
        server.fault = check
        assert passes(KINDS["shards"](front.url)) == passes(KINDS["shards"](files))
        assert sum(each.status == 403 for each in server.log) <= 8
        assert (len(front.log) < 30) == has_open_ended_targets


def test_a_target_that_has_expired_is_asked_for_again(files, server, tmp_path, service):
    valid, lock = [0], threading.Lock()

    def expire(exchange):
        with lock:
            if int(exchange.query) < valid[0] - 1:
                exchange.refuse(403)

    with web_server(tmp_path) as front:
        front.fault = lambda e: e.refuse(302, Location=f"{server.url}{e.path}?{valid[0]}")
        server.fault = expire
        loader = loader_of(KINDS["shards"](front.url))
        expected = digests(loader)
        valid[0] += 5
        loader.set_epoch(0)
        assert digests(loader) == expected


@pytest.mark.parametrize("fault", ["503", "reset"])
def test_a_target_that_has_failed_gives_way_to_another(files, server, tmp_path, service, fault):
    with web_server(tmp_path) as front, web_server(files) as mirror:
        front.fault = lambda e: e.refuse(302, Location=server.url + e.path)
        loader = loader_of(KINDS["shards"](front.url))
        expected = digests(loader)
        front.fault = lambda e: e.refuse(302, Location=mirror.url + e.path)
        server.fault = FAULTS[fault]
        loader.set_epoch(0)
        assert digests(loader) == expected


@pytest.mark.parametrize(
    ("target", "cause"),
    [("/a.tar", "in a circle"), ("file:///etc/passwd", "unknown or less secure")],
)
def test_bad_redirects_are_named(server, target, cause):
    server.fault = lambda exchange: exchange.refuse(302, Location=target)
    with pytest.raises(stoker.ConfigError, match=cause):
        len(stoker.WebDataset(f"{server.url}/a.tar"))


def test_certificates_are_verified(files, server, tmp_path, monkeypatch):
    good = make_certificate(tmp_path / "good.pem")
    misnamed = make_certificate(tmp_path / "misnamed.pem", "DNS:elsewhere.invalid")
    unknown = make_certificate(tmp_path / "unknown.pem")
    (tmp_path / "trusted.pem").write_text(good.read_text() + misnamed.read_text())
    expected = passes(KINDS["shards"](files))
    with daemons(SSL_CERT_FILE=tmp_path / "trusted.pem") as service:
        monkeypatch.setenv("STOKER_SERVICE", service.name)
        with web_server(files, good) as secure:
            assert passes(KINDS["shards"](secure.url), cache="none") == expected
            secure.fault = lambda e: e.refuse(302, Location=server.url + e.path)
            with pytest.raises(stoker.ConfigError, match="less secure"):
                len(KINDS["tokens"](secure.url))
        for certificate in (misnamed, unknown):
            with web_server(files, certificate) as secure:
                with pytest.raises(stoker.ConfigError, match=r"cannot be verified.*SSL_CERT_FILE"):
                    len(stoker.WebDataset(f"{secure.url}/shards/part-00.tar", AUGMENT))
                assert secure.log == []
