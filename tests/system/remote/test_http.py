"""Datasets behind http:// URLs give what their local copies give, at a fair cost."""

import pickle
import shutil
import time
from pathlib import Path

import numpy as np
import pandas
import pytest

import stoker
from support.batches import AUGMENT
from support.commands import cli, report
from support.processes import daemons, python, run, wait_until
from support.remote import KINDS, digests, loader_of, passes, passes_of_two_ranks
from support.shards import encoded, write_tar
from support.web_server import web_server


def sizes_of(files, pattern):
    return {f"/{path.relative_to(files)}": path.stat().st_size for path in files.glob(pattern)}


@pytest.mark.parametrize("cache", ["auto", "none"])
@pytest.mark.parametrize("kind", KINDS)
def test_order_and_bytes_equal_those_of_a_local_copy(files, server, kind, cache):
    make = KINDS[kind]
    with daemons(*(["--cache-size=0"] if cache == "none" else [])) as service:
        for shuffle in (False, True):
            given = passes(make(server.url), service, shuffle=shuffle, cache=cache)
            assert given == passes(make(files), shuffle=shuffle)


@pytest.mark.parametrize("kind", ["shards", "list", "tokens"])
def test_a_run_on_local_files_is_resumed_on_remote_ones(files, server, kind):
    local = loader_of(KINDS[kind](files))
    batches = iter(local)
    next(batches)
    remote = loader_of(pickle.loads(pickle.dumps(KINDS[kind](server.url))))
    remote.load_state_dict(local.state_dict())
    assert digests(remote) == digests(batches)


def test_local_and_remote_datasets_are_mixed_and_transformed_in_python(files, server):
    def mixed(root):
        return stoker.Mix([KINDS["shards"](root), KINDS["list"](files)], [1, 1])

    def in_python(root):
        return stoker.ImageList(f"{root}/list.csv", transform=lambda image: np.array(image)[:9, :9])

    assert passes(mixed(server.url)) == passes(mixed(files))
    with pytest.warns(UserWarning, match="Python|alike"):
        assert passes(in_python(server.url), num_workers=1) == passes(in_python(files))


def test_a_table_names_urls_and_parquet_is_read_from_one(files, server, tmp_path):
    names = [f"photos/class0/{number:05}.jpg" for number in range(9)]
    pandas.DataFrame({"image": names, "label": range(9)}).to_parquet(tmp_path / "table.parquet")
    expected = passes(stoker.ImageList(tmp_path / "table.parquet", files, AUGMENT))
    urls = [(f"{server.url}/{name}?size=full", label) for label, name in enumerate(names)]
    assert passes(stoker.ImageList(urls, transform=AUGMENT)) == expected
    with web_server(tmp_path) as tables:
        table = f"{tables.url}/table.parquet?download=true"
        assert passes(stoker.ImageList(table, server.url, AUGMENT)) == expected
        with pytest.raises(stoker.ConfigError, match=r"none\.parquet.*404"):
            stoker.ImageList(f"{tables.url}/none.parquet")


def test_guessing_columns_asks_no_host_that_a_cell_names(files, server):
    rows = [(f"{server.url}/page/{n}.jpg", f"photos/class0/{n:05}.jpg", n) for n in range(3)]
    assert len(stoker.ImageList(rows, files, label=2)) == 3
    assert server.log == []
    rows = [(n, f"{server.url}/photos/class0/{n:05}.jpg?size=full") for n in range(3)]
    assert stoker.ImageList(rows).targets == [0, 1, 2]


def test_a_url_may_have_been_through_pathlib(server):
    assert len(stoker.WebDataset(Path(server.url) / "shards/part-00.tar")) == 15


@pytest.mark.parametrize("where", ["memory", "disk"])
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize(
    ("kind", "pattern"), [("captions", "shards/*"), ("masks", "*s/*.png"), ("tokens", "tokens*")]
)
def test_nothing_is_fetched_twice_where_there_is_room(
    files, server, tmp_path, monkeypatch, kind, pattern, ranks, where
):
    flags = ["--cache-size=0", f"--disk-cache={tmp_path}/disk"] if where == "disk" else []
    expected = passes_of_two_ranks(lambda: KINDS[kind](files))
    with daemons(*flags, ranks=ranks) as service:
        monkeypatch.setenv("STOKER_SERVICE", service.name)
        if kind == "tokens":
            # Opening reads both ends of each file, on each daemon.
            passes_of_two_ranks(lambda: KINDS[kind](server.url), service, 0)
            server.log.clear()
        assert passes_of_two_ranks(lambda: KINDS[kind](server.url), service) == expected
        assert server.bytes_by_path() == sizes_of(files, pattern)
        # Each daemon has done a share of the indexing, or of the reading.
        assert all(status["remote"]["requests"] > 0 for status in service.statuses())


def test_daemons_divide_the_indexing_and_need_no_shared_home(files, server, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with daemons(ranks=2) as service:
        monkeypatch.setenv("STOKER_SERVICE", service.name)
        (tmp_path / "stoker/listings").symlink_to(tmp_path / "file")
        passes_of_two_ranks(lambda: KINDS["shards"](server.url), service, 1)
        sizes = sizes_of(files, "shards/*")
        assert server.bytes_by_path() == sizes
        for status in service.statuses():
            assert status["remote"]["bytes"] == pytest.approx(sum(sizes.values()) / 2, rel=0.1)


def test_a_later_job_starts_from_the_saved_index_and_keeps_its_connections(files, server, tmp_path):
    script = "print(len(stoker.WebDataset(sys.argv[1] + '/shards/part-{00..03}.tar')))"
    for expected in (sizes_of(files, "shards/*"), {}):
        server.log.clear()
        assert run(*python(script, server.url), XDG_CACHE_HOME=tmp_path).stdout == "60\n"
        assert server.bytes_by_path() == expected
    with daemons("--cache-size=0") as service:
        passes(KINDS["shards"](server.url), service, 12, cache="none")
        assert len({each.port for each in server.log}) < len(server.log) / 4


def test_only_a_shard_that_has_changed_is_indexed_again(files, tmp_path):
    shutil.copytree(files / "shards", tmp_path / "shards")
    with web_server(tmp_path) as server:
        len(KINDS["shards"](server.url))
        write_tar(tmp_path / "shards/part-02.tar", {"new.png": 1, "new.cls": "7"})
        server.log.clear()
        assert passes(KINDS["shards"](server.url)) == passes(KINDS["shards"](tmp_path))
        assert list(server.bytes_by_path()) == ["/shards/part-02.tar"]


def test_labels_that_lie_apart_from_their_images_take_no_requests_of_their_own(tmp_path):
    images = {f"{n}.png": np.random.default_rng(n).bytes(200_000) for n in range(25)}
    write_tar(tmp_path / "a.tar", images | {f"{n}.cls": str(n) for n in range(25)})
    with web_server(tmp_path) as server:
        assert stoker.WebDataset(f"{server.url}/a.tar").targets == list(range(25))
        assert server.bytes_by_path() == sizes_of(tmp_path, "a.tar")


@pytest.mark.parametrize("members", [{}, {"label": "json:kind"}, {"text": "json:kind"}])
def test_json_labels_are_those_of_a_local_copy(tmp_path, members):
    notes = {f"{n}.json": f'\ufeff{{"label": [{n}, 1], "kind": "k{n % 2}"}}\n' for n in range(9)}
    write_tar(tmp_path / "0.tar", {})
    write_tar(tmp_path / "1.tar", {f"{n}.png": n for n in range(9)} | notes)
    write_tar(tmp_path / "bad.tar", {"a.png": 0, "a.json": "{"})
    with web_server(tmp_path) as server:
        remote, local = (
            stoker.WebDataset(f"{r}/{{0,1}}.tar", **members) for r in (server.url, tmp_path)
        )
        assert passes(remote) == passes(local)
        with pytest.raises(stoker.ConfigError, match="not JSON"):
            len(stoker.WebDataset(f"{server.url}/bad.tar", **members))


def test_neighbouring_ranges_are_one_request(server):
    data = KINDS["captions"](server.url)
    with daemons("--cache-size=0") as service:
        for shuffle, most in ((False, 12), (True, 60)):
            with stoker.DataLoader(data, 8, shuffle, seed="torch", service=service.name) as loader:
                server.log.clear()
                assert sum(len(batch.indices) for batch in loader) == 60
            assert 0 < len(server.reads()) <= most


@pytest.mark.parametrize("text", [None, "txt"])
def test_a_shuffle_takes_neighbours_along_while_the_disk_has_room(tmp_path, text):
    count, pictures = 3000, [encoded(n, "BMP") for n in range(99)]
    for shard in range(30):
        members = [(f"{n}.bmp", pictures[(n + shard) % 99]) for n in range(100)]
        members += [(f"{n}.txt", f"{shard} {n}") for n in range(100)] if text else []
        write_tar(tmp_path / f"{shard}.tar", sorted(members))
    with (
        web_server(tmp_path) as server,
        daemons("--cache-size=0", f"--disk-cache={tmp_path}/disk") as service,
    ):
        remote, local = (
            stoker.WebDataset(f"{r}/{{0..29}}.tar", text=text) for r in (server.url, tmp_path)
        )
        assert len(remote) == count
        server.log.clear()
        server.fault = lambda exchange: time.sleep(0.1)
        assert passes(remote, service) == passes(local)
        assert len(server.reads()) < count * 0.8
        assert sum(server.bytes_by_path().values()) <= sum(sizes_of(tmp_path, "*.tar").values())


def test_many_requests_are_in_flight(server):
    data, waiting, most = KINDS["shards"](server.url), [], []

    def hold(exchange):
        waiting.append(exchange)
        most.append(len(waiting))
        time.sleep(0.2)
        waiting.pop()

    server.fault = hold
    with daemons("--cache-size=0") as service:
        passes(data, service, 1)
    assert max(most) > 30


def test_indexing_shows_progress_and_outlasts_the_timeout(files, server, tmp_path):
    def delay(exchange):
        time.sleep(0 if exchange.is_probe() else 0.7 * (1 + int(exchange.path[-5])))

    server.fault = delay
    script = "print(len(stoker.WebDataset(sys.argv[1] + '/shards/part-{00..03}.tar')))"
    result = run(*python(script, server.url), XDG_CACHE_HOME=tmp_path, STOKER_TIMEOUT=3)
    assert result.stdout == "60\n"
    assert "stoker: indexing remote files, " in result.stderr


@pytest.mark.parametrize("cause", ["latency", "bandwidth", "errors"])
def test_the_verdict_tells_latency_from_bandwidth(server, cause):
    data, tried = KINDS["shards"](server.url), set()

    def slow_down(exchange):
        if cause == "latency":
            time.sleep(0.5)
        elif cause == "bandwidth":
            exchange.bytes_per_second = 30_000
        elif (request := (exchange.path, exchange.asked["range"])) in tried:
            tried.remove(request)
        else:
            tried.add(request)
            exchange.refuse(429, Retry_After=1)

    with daemons("--cache-size=0") as service, loader_of(data, service, cache="none") as loader:
        server.fault = slow_down

        def verdict_on_cause():
            list(loader)
            verdict = service.status()["verdict"]
            return cause in verdict["finding"] and verdict

        verdict = wait_until(verdict_on_cause, 60)
        assert verdict["cause"] == "storage"
        assert "--disk-cache" in verdict["remedy"]
        assert "remote: " in cli("status", "--service", service.name).stdout


def test_the_command_line_and_pipeline_files_take_urls(server, tmp_path):
    assert report("check", f"{server.url}/shards/part-{{00..03}}.tar")["samples"] == 60
    loader_of(KINDS["list"](server.url)).save_pipeline(tmp_path / "pipeline.txt")
    assert report("check", "--pipeline", tmp_path / "pipeline.txt")["samples"] == 26
