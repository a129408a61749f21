"""The control port's routes, and what they count."""

import json
import os
import signal
import socket
from contextlib import ExitStack

import pytest

import stoker
from support.batches import AUGMENT, rows
from support.control import Port, control_file
from support.files import let_files_settle, make_folder, paths_in, truncate
from support.processes import BIN, BUILD, daemons, mpirun, run, started, wait_until
from support.storage import storage

FINE = [(200, "ok\n"), (200, "ok\n")]


def test_only_health_is_open_to_all(service):
    port = Port(service.name)
    assert port.address[0] == "127.0.0.1"
    assert port.health() == FINE
    for route in ("/", "/v1/status", "/v1/status?scope=job", "/metrics"):
        assert [port.ask(route, token)[0] for token in ("", "0" * 48, None)] == [401, 401, 200]
    assert port.ask("/?token=", token="")[0] == port.ask("/other", token="")[0] == 401
    assert port.ask(f"/v1/status?scope=node&token={port.token}", token="")[0] == 200
    assert port.ask("/v1/status", method="POST")[0] == 405
    assert port.ask("/v1/status?scope=all")[0] == 400
    assert port.ask("/other")[0] == 404
    assert control_file(service.name).stat().st_mode & 0o077 == 0
    assert port.token not in service.log()


def test_a_daemon_that_waits_for_its_peers_is_not_ready(tmp_path):
    name = f"starting-{os.getpid()}"
    late = f'until [ $OMPI_COMM_WORLD_RANK = 0 -o -e {tmp_path}/go ]; do sleep .1; done; exec "$@"'
    command = [*mpirun(2), "sh", "-c", late, "sh", BIN / "stokerd", "--service", name]
    with started(command) as job:
        wait_until(lambda: control_file(name))
        assert Port(name).health() == [(200, "starting\n"), (503, "starting\n")]
        (tmp_path / "go").touch()
        wait_until(lambda: Port(name).health() == FINE)
        run(BIN / "stoker", "stop", "--service", name)
        assert job.wait(30) == 0


def test_a_draining_daemon_is_not_ready(folder):
    with daemons(SLURM_JOB_ID=1) as service:
        walk = iter(stoker.DataLoader(stoker.ImageFolder(folder), service=service.name))
        service.process.terminate()
        wait_until(
            lambda: Port(service.name).health() == [(200, "draining\n"), (503, "draining\n")]
        )
        assert len(list(walk)) == 37
        service.process.terminate()
        assert service.process.wait(10) == 0


def test_stuck_workers_fail_both_checks_until_they_move_again(tmp_path):
    victim = paths_in(make_folder(tmp_path, 4))[0]
    victim = victim.rename(victim.with_name("hang.jpg"))
    with daemons(**storage()) as service:
        port = Port(service.name)
        loader = stoker.DataLoader(stoker.ImageFolder(tmp_path), service=service.name)
        iter(loader)
        wait_until(lambda: port.health() == [(503, "stuck\n")] * 2, pause=0.3)
        result = run(BIN / "stoker", "status", "--service", service.name, check=False)
        assert (result.returncode, "is stuck" in result.stdout) == (1, True)
        victim.unlink()
        wait_until(lambda: port.health() == FINE)


def test_slow_and_oversized_requests_harm_nobody(service, folder):
    port = Port(service.name)
    with ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(socket.create_connection(port.address)).sendall(b"GET /heal")
        for request in (
            b"GET /" + b"x" * 20000,
            b"GET / HTTP/1.1\r\nContent-Length: 9\r\n\r\nbody",
        ):
            large = stack.enter_context(socket.create_connection(port.address, 10))
            large.sendall(request)
            assert b" 400 " in large.recv(100)
        assert port.health() == FINE
        assert len(list(stoker.DataLoader(stoker.ImageFolder(folder), service=service.name))) == 37
        assert len(os.listdir(f"/proc/{service.process.pid}/fd")) < 70


def test_any_daemon_reports_the_whole_job_and_marks_who_is_silent():
    with daemons(ranks=3) as service:
        port = Port(service.name, rank=2)
        pids = [node["pid"] for node in port.job()["daemons"]]
        assert json.loads(port.ask("/v1/status")[1])["pid"] == pids[2]
        os.kill(pids[1], signal.SIGSTOP)
        for _ in range(2):
            job = port.job()
            assert [node["state"] for node in job["daemons"]] == ["serving", "silent", "serving"]
        assert job["verdict"]["finding"] == f"{socket.gethostname()} (daemon 1) does not answer."
        os.kill(pids[1], signal.SIGCONT)
        wait_until(lambda: [node["pid"] for node in port.job()["daemons"]] == pids)


def test_a_streams_figures(service, tmp_path):
    damaged = paths_in(make_folder(tmp_path, 60, (200, 160)))[7]
    truncate(damaged)
    let_files_settle()
    data = stoker.ImageFolder(tmp_path, AUGMENT)
    arguments = {"cache": "encoded", "on_error": "skip", "rank": 1, "world_size": 2}
    loader = stoker.DataLoader(data, 3, service=service.name, **arguments)
    with pytest.warns(UserWarning, match="skipped"):
        rows(loader), rows(loader)
    walk = iter(loader)
    next(walk), next(walk)

    def settled():
        (stream,) = service.status()["streams"]
        return stream if (stream["position"], stream["ring_fill"]) == (12, 1) else None

    stream = wait_until(settled)
    totals = stream["flow"]["totals"]
    assert (stream["rank"], stream["epoch"], stream["epoch_size"]) == (1, 2, 60)
    assert (totals["samples"], totals["batches"], totals["damaged_samples"]) == (78, 26, 3)
    assert totals["bytes"] >= 78 * 3 * 24 * 24
    assert totals["files_read"] + totals["file_hits"] == 78
    assert 29 <= totals["files_read"] <= 30
    assert totals["index_hits"] >= 45
    assert all(totals[f"{stage}_seconds"] > 0 for stage in ("read", "decode", "augment", "finish"))
    assert (
        0 < stream["wait_p50_seconds"] <= stream["wait_p90_seconds"] <= stream["wait_p99_seconds"]
    )
    assert 0 < stream["flow"]["waiting_share"] < 1
    assert stream["flow"]["bytes_per_second"] > stream["flow"]["samples_per_second"] > 0
    assert str(damaged) in stream["last_damage"]
    loader.close()
    wait_until(lambda: not service.status()["streams"])
    assert service.totals()[0]["samples"] == 78


def test_gpus_are_reported_where_nvml_is_present():
    with daemons(LD_LIBRARY_PATH=BUILD / "double") as service:
        first, second = wait_until(lambda: service.status()["gpus"])
        assert (first["use"], first["memory_used_bytes"], first["memory_bytes"]) == (
            0.42,
            5e9,
            24e9,
        )
        assert "use" not in second
        assert 'gpu="0",name="Double 0"} 0.42' in Port(service.name).ask("/metrics")[1]


@pytest.mark.parametrize("end", ["stop", signal.SIGTERM])
def test_a_daemon_ends_cleanly(service, end):
    file = control_file(service.name)
    service.stop() if end == "stop" else service.process.send_signal(end)
    assert service.process.wait(10) == 0
    assert not file.exists()
    for command in ("status", "stop"):
        result = run(BIN / "stoker", command, "--service", service.name, check=False)
        assert (result.returncode, "no daemon" in result.stderr) == (3, True)


def test_the_pool_is_sized_from_the_usable_cpus():
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    with daemons(launcher=one_cpu) as service:
        assert service.status()["threads"] == 1
    with daemons("--threads", "8", launcher=one_cpu) as service:
        assert "only 1 CPU" in service.log()
