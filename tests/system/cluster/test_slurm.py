"""Jobs on a real Slurm cluster of two nodes, with PMIx."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

import stoker
from support.batches import AUGMENT, interleaved, rows
from support.files import let_files_settle, make_folder, make_idx, paths_in
from support.manual import blocks, write_tutorial
from support.mpi import with_mpich
from support.processes import DAEMON, ROOT, python, wait_until
from support.ranks import on_gloo
from support.slurm import SCRIPTS, Job, cluster_in, fitted
from support.storage import calls, storage
from support.vision import mnist_root

pytestmark = pytest.mark.slow

TRAINER = ROOT / "tests/system/cluster/slurm_trainer.py"
RUN = 'stoker run -- srun -K1 "$@"'


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with cluster_in(tmp_path_factory.mktemp("slurm")) as running:
        yield running


@pytest.fixture
def cluster(slurm):
    yield slurm
    slurm.run("scancel", "--user=root")


@pytest.fixture
def trainer(folder, tmp_path):
    return [sys.executable, TRAINER, folder, tmp_path]


def taken(out, name="seed0"):
    """By rank."""
    count = len(list(out.glob(f"{name}-*.json")))
    files = (out / f"{name}-{rank}.json" for rank in range(count))
    return [[tuple(row) for row in json.loads(file.read_text())] for file in files]


def expected(folder, world, seed=0, epochs=1):
    data = stoker.ImageFolder(folder, AUGMENT)
    ranks = (
        stoker.DataLoader(data, 1, True, rank=rank, world_size=world, seed=seed)
        for rank in range(world)
    )
    return [[row for _ in range(epochs) for row in rows(rank)] for rank in ranks]


def daemons_in(output):
    """Those that served batches and ended in good order."""
    return sorted(re.findall(r"daemon (\d) on (\w+) served [1-9]", output))


def await_pause(job, out, ranks):
    wait_until(lambda: len(list(out.glob("paused*"))) == ranks or "Error" in job.output(), 90)


BOTH = [("0", "node1"), ("1", "node2")]


def test_every_script_has_a_test():
    tests = {name.removeprefix("test_the_").split("_script")[0] for name in globals()}
    assert {script.stem for script in SCRIPTS.iterdir()} <= tests


def test_the_one_node_script(cluster, trainer, folder, tmp_path):
    output = cluster.submit(cluster.shipped("one_node.sbatch"), *trainer).finish()
    assert taken(tmp_path) == expected(folder, 4)
    assert len(daemons_in(output)) == 1


def test_the_many_nodes_script_reads_each_file_once(cluster, trainer, folder, tmp_path):
    script, log = cluster.shipped("many_nodes.sbatch"), tmp_path / "log"
    output = cluster.submit(script, *trainer, "--epochs=3", **storage(log=log)).finish()
    assert taken(tmp_path) == expected(folder, 8, epochs=3)
    assert daemons_in(output) == BOTH
    assert list(calls(log, "open").values()) == [1] * 37


def test_the_large_data_script_leaves_the_files_to_the_next_job(cluster, trainer, folder, tmp_path):
    script, scratch = cluster.shipped("large_data.sbatch"), tmp_path / "scratch"
    for name in ("scratch", "disk1", "disk2"):
        (tmp_path / name).mkdir()
    with (
        cluster.mounted("node1", tmp_path / "disk1", scratch),
        cluster.mounted("node2", tmp_path / "disk2", scratch),
    ):
        for log, opens in ((tmp_path / "first", 37), (tmp_path / "second", 0)):
            cluster.submit(script, *trainer, LOCAL_SCRATCH=scratch, **storage(log=log)).finish()
            assert taken(tmp_path) == expected(folder, 8)
            assert calls(log, "open").total() == opens
    assert len(list(tmp_path.glob("disk*/*/*.data"))) == 2


def test_the_tutorials_job(cluster, tmp_path):
    write_tutorial(tmp_path, is_changed=True)
    script = fitted(blocks("tutorial", "sh")[-1])
    (tmp_path / "train.sbatch").write_text(script)
    # Two nodes do not share a loopback.
    path = on_gloo()["PYTHONPATH"]
    job = cluster.submit(f"--chdir={tmp_path}", tmp_path / "train.sbatch", PYTHONPATH=path)
    output = job.finish()
    assert re.search(r"ok +MPI +Open MPI", output)
    assert output.count(", 512 images in ") == 8
    assert daemons_in(output) == BOTH


def test_the_torchrun_script(cluster, trainer, folder, tmp_path):
    output = cluster.submit(cluster.shipped("torchrun.sbatch"), *trainer[1:]).finish()
    assert taken(tmp_path) == expected(folder, 8)
    assert daemons_in(output) == BOTH


def test_the_array_script_runs_several_jobs_on_one_node(cluster, trainer, folder, tmp_path):
    script = cluster.shipped("array.sbatch")
    job = cluster.submit("--nodelist=node1", script, *trainer, "--pause-at=3")
    daemons = ["pgrep", "--count", "--exact", "stokerd"]
    wait_until(lambda: cluster.run(*daemons, check=False).stdout == "4\n", 60, pause=0.3)
    (tmp_path / "go").touch()
    assert job.exit_codes() == [0] * 4
    for seed in range(4):
        assert taken(tmp_path, f"seed{seed}") == expected(folder, 1, seed)


UNEDITED = """
import os, sys, torch
from torchvision import datasets, transforms as T
steps = T.Compose([T.CenterCrop(8), lambda image: image, T.ToTensor()])
data = datasets.ImageFolder(sys.argv[1], steps)
sampler = torch.utils.data.DistributedSampler(data, 2, int(os.environ["SLURM_PROCID"]))
loader = torch.utils.data.DataLoader(data, 4, sampler=sampler)
print("samples:", sum(len(labels) for _, labels in loader))
"""


def test_unedited_scripts_share_a_service_on_two_nodes(cluster, folder, tmp_path):
    (tmp_path / "train.py").write_text(UNEDITED)
    train = f"stoker run --service sweep -- srun --overlap python -m stoker train.py {folder}"
    # The second run ends before the first one's training begins.
    first = train.replace("-- srun", f"-- sh -c '{train} && srun") + "'"
    script = cluster.script(f"cd {tmp_path} && {first}")
    output = cluster.submit("--nodes=2", "--ntasks-per-node=1", script).finish()
    assert output.count("samples: 19") == 4
    assert output.count("loader of ImageFolder: recorded") == 2
    assert output.count("joining the service 'sweep'") == 1
    assert daemons_in(output) == BOTH
    assert output.count("served 10 batches, 38 samples") == 2


def test_the_requeue_script(cluster, trainer, folder, tmp_path):
    script = cluster.shipped("requeue.sbatch")
    (tmp_path / "checkpoint").symlink_to("saved")
    job = cluster.submit(script, *trainer, "--pause-at=1", "--save-at=3")
    await_pause(job, tmp_path, 8)
    cluster.run("scancel", "--signal=USR1", job.number)
    assert daemons_in(job.finish()) == sorted(BOTH * 2)
    halves = zip(taken(tmp_path), taken(tmp_path, "resumed"), strict=True)
    assert [before + after for before, after in halves] == expected(folder, 8)


def test_a_job_warned_by_sigterm_resumes_on_another_layout(cluster, trainer, folder, tmp_path):
    script = cluster.script(RUN.replace("-K1", "-K0"))
    job = cluster.submit(
        "-N2", "--ntasks-per-node=2", script, *trainer, "--pause-at=1", "--save-at=7"
    )
    await_pause(job, tmp_path, 4)
    cluster.run("scancel", "--signal=TERM", job.number)
    assert job.exit_codes() == [75], job.output()
    assert "serving on" in job.output()
    assert "starting it again" not in job.output()

    (tmp_path / "saved").rename(tmp_path / "checkpoint")
    cluster.submit("-N1", "-n3", script, *trainer).finish()
    whole = interleaved(taken(tmp_path)) + interleaved(taken(tmp_path, "resumed"))
    assert whole == expected(folder, 1)[0]


@pytest.mark.parametrize("node", ["node1", "node2"])
def test_a_killed_daemon_costs_no_batch(cluster, trainer, folder, tmp_path, node):
    job = cluster.submit("-N2", "-n4", cluster.script(RUN), *trainer, "--epochs=2", "--pause-at=3")
    await_pause(job, tmp_path, 4)
    on_node = ["srun", "--overlap", f"--jobid={job.number}", f"--nodelist={node}", "-N1", "-n1"]
    status = cluster.run(*on_node, "stoker", "status", "--json", f"--service={job.number}").stdout
    (pid,) = [daemon["pid"] for daemon in json.loads(status)["daemons"] if daemon["host"] == node]
    cluster.run("kill", "-KILL", pid)
    (tmp_path / "go").touch()
    assert job.finish().count("died on a node; starting it again") == 1
    assert taken(tmp_path) == expected(folder, 4, epochs=2)


@pytest.mark.parametrize("distribution", ["block", "cyclic"])
def test_a_node_shuffle_over_uneven_nodes(cluster, trainer, tmp_path, distribution):
    script = cluster.script(
        f'stoker run -- sh -c \'srun -n5 --ntasks-per-node=4 -m {distribution} "$@" &&'
        ' stoker status --json\' srun "$@"'
    )
    job = cluster.submit(
        "-N2", "--ntasks-per-node=4", script, *trainer, "--shuffle=node", "--epochs=2"
    )
    (line,) = [line for line in job.finish().splitlines() if line.startswith("{")]
    assert {daemon["peers"]["requests"] for daemon in json.loads(line)["daemons"]} == {0}

    ranks = taken(tmp_path)
    assert [len(rank) for rank in ranks] == [16] * 5
    first_node = {"block": [0, 1, 2], "cyclic": [0, 2, 4]}[distribution]
    shards = []
    for epoch in (slice(8), slice(8, 16)):
        valid = [{sample for sample, is_valid, *_ in rank[epoch] if is_valid} for rank in ranks]
        assert sorted(sample for rank in valid for sample in rank) == list(range(37))
        shards.append([valid[rank] for rank in first_node])
    assert shards[0] != shards[1]
    assert set().union(*shards[0]) == set().union(*shards[1])


@pytest.mark.parametrize("mpi", ["none", "pmi2"])
def test_without_pmix_shards_are_correct_and_stop_ends_the_step(
    cluster, trainer, folder, tmp_path, mpi
):
    script = cluster.shipped("many_nodes.sbatch")
    script.write_text(script.read_text().replace("--mpi=pmix", f"--mpi={mpi}"))
    output = cluster.submit(script, *trainer).finish()
    assert taken(tmp_path) == expected(folder, 8)
    assert output.count("runs without MPI") == 2
    assert daemons_in(output) == BOTH


def test_stoker_run_on_a_slurm_without_pmix(cluster, trainer, folder, tmp_path):
    plugins, configuration = tmp_path / "plugins", tmp_path / "slurm.conf"
    plugins.mkdir()
    for plugin in Path("/usr/lib").glob("*/slurm-wlm/*.so"):
        if "pmix" not in plugin.name:
            (plugins / plugin.name).symlink_to(plugin)
    configuration.write_text(f"PluginDir={plugins}\nInclude {cluster.scratch}/slurm.conf\n")
    script = cluster.script(f"SLURM_CONF={configuration} {RUN}")
    output = cluster.submit("-N2", "-n4", script, *trainer).finish()
    assert "this Slurm has no PMIx" in output
    assert taken(tmp_path) == expected(folder, 4)
    assert daemons_in(output) == BOTH


def test_stop_from_the_login_node(cluster):
    job = cluster.submit("-N2", cluster.script("srun --mpi=pmix stokerd"))
    wait_until(lambda: job.output().count("serves") == 2, 60)
    cluster.run("stoker", "stop", "--service", job.number)
    assert job.finish().count("served") == 2


def test_stoker_run_under_salloc_returns_the_exit_code(cluster):
    command = ["stoker", "run", "--", "srun", "sh", "-c", "stoker status && exit 9"]
    result = cluster.run("salloc", "-N2", *command, check=False)
    assert result.returncode == 9, result.stderr
    assert "rank 1 of 2 on node2" in result.stdout
    assert cluster.run("pgrep", "--exact", "stokerd", check=False).stdout == ""


@pytest.mark.parametrize("memory", ["--mem=800M", "--mem-per-cpu=200M"])
def test_the_cache_is_sized_from_the_jobs_memory(cluster, memory):
    script = cluster.script("stoker run -- stoker status --json 2>/dev/null")
    (daemon,) = json.loads(cluster.submit("-n4", "-N1", memory, script).finish())["daemons"]
    assert daemon["cache"]["capacity_bytes"] == 200 << 20


def test_status_from_the_login_node(cluster):
    job = cluster.submit("-N2", cluster.script("stoker run --control 0.0.0.0:0 -- sleep 100"))
    wait_until(lambda: job.output().count("serves") == 2, 60)
    report = json.loads(cluster.run("stoker", "status", "--json", "--job", job.number).stdout)
    assert [daemon["host"] for daemon in report["daemons"]] == ["node1", "node2"]
    assert "http://node" in cluster.run("stoker", "status", "--url", "--job", job.number).stdout


def test_a_port_on_loopback_is_not_asked_from_the_login_node(cluster):
    job = cluster.submit("-N1", cluster.script("stoker run --service named -- sleep 100"))
    wait_until(lambda: "serves" in job.output(), 60)
    result = cluster.run("stoker", "status", "--job", job.number, check=False)
    assert f"--jobid={job.number} stoker status" in result.stderr


def test_a_private_daemons_verdict_is_in_the_jobs_output(cluster, trainer):
    output = cluster.submit(cluster.script('srun "$@"'), *trainer, "--epochs=3").finish()
    assert re.search("verdict on node.*: .* bottleneck", output), output


def test_a_slow_network_gets_the_blame(cluster, tmp_path):
    make_folder(tmp_path, 600, (128, 96), quality=100)
    script = """
        data = stoker.ImageFolder(sys.argv[1], T.CenterCrop(8))
        loader = stoker.DataLoader(data, 20, True, distributed=True, cache="encoded")
        for _ in range(8):
            list(loader)
    """
    qdisc = ["srun", "-N2", "tc", "qdisc"]
    cluster.run(
        *qdisc,
        *["add", "dev", "eth0", "root", "tbf", "rate", "30mbit", "burst", "64k", "latency", "1s"],
    )
    try:
        output = cluster.submit("-N2", cluster.script(RUN), *python(script, tmp_path)).finish()
    finally:
        cluster.run(*qdisc, "del", "dev", "eth0", "root")
    assert re.search("verdict on the job: .*The network is the bottleneck", output), output


def test_doctor_within_a_job(cluster):
    result = cluster.run("salloc", "-N2", "-c2", "stoker", "doctor", "--json", check=False)
    checks = {check["name"]: check for check in json.loads(result.stdout)["checks"]}
    assert checks["PMIx"]["level"] == checks["MPI"]["level"] == "ok"
    assert "SLURM_JOB_NUM_NODES=2" in checks["Slurm"]["finding"]


READ_ALL = """
    path = sys.argv[1]
    idx = f"{path}/images", f"{path}/labels"
    data = stoker.Idx(*idx) if os.path.exists(idx[0]) else stoker.ImageFolder(path)
    try:
        loader = stoker.DataLoader(data, 1, True, distributed=True, cache="encoded")
        print(sum(len(list(loader)) for _ in range(6)), "batches")
    except stoker.ConfigError as error:
        print(error)
"""


def edit(path):
    content = bytearray(path.read_bytes())
    content[-5] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("tree", lambda copy: None, "36 batches\n36 batches"),
        ("tree", lambda copy: list(map(shutil.rmtree, copy.iterdir())), "on node2: .* no class"),
        ("tree", lambda copy: paths_in(copy)[5].unlink(), "on node2: .* other data .*/class1"),
        ("tree", lambda copy: list(map(edit, paths_in(copy))), "node2 sees other data than node1"),
        ("idx", lambda copy: edit(copy / "images"), "on node2: .* other data than node1"),
    ],
)
def test_a_node_with_a_copy_of_its_own(cluster, tmp_path_factory, kind, change, message):
    data = tmp_path_factory.mktemp(kind)
    make_idx(data, 12) if kind == "idx" else make_folder(data, 12)
    copy = shutil.copytree(data, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
    change(copy)
    let_files_settle()
    with cluster.mounted("node2", copy, data):
        result = cluster.run(
            "salloc", "-N2", "stoker", "run", "--", "srun", *python(READ_ALL, data)
        )
    assert re.search(message, result.stdout), result.stdout


def test_pixels_of_borrowed_files_stay_valid_beside_a_local_copy(cluster, tmp_path):
    data = make_folder(tmp_path / "data", 12)
    copy = shutil.copytree(data, tmp_path / "copy")
    let_files_settle()
    script = cluster.script(
        """stoker run -- sh -c 'srun "$@" && stoker status --json' srun "$@" """
    )
    with cluster.mounted("node2", copy, data):
        output = cluster.submit(
            "-N2", script, sys.executable, TRAINER, data, tmp_path, "--epochs=60"
        ).finish()
    (line,) = [line for line in output.splitlines() if line.startswith("{")]
    totals = [daemon["flow"]["totals"] for daemon in json.loads(line)["daemons"]]
    assert [each["pixel_hits"] > 0.8 * each["samples"] for each in totals] == [True, True]


@pytest.mark.timeout(300)
def test_the_usual_mnist_job_trains_as_with_torchs_loader(cluster, tmp_path):
    script = [sys.executable, ROOT / "tests/system/pytorch/scripts/slurm_mnist.py"]
    root = mnist_root(tmp_path, count=800)
    reports = []
    for library in ("stoker", "torch.utils.data"):
        arguments = [*script, library, root, tmp_path / library]
        job = cluster.submit(
            "--nodes=1", "--ntasks=2", cluster.script(RUN), *arguments, **on_gloo()
        )
        found = map(json.loads, re.findall(r'\{"rank".*?\}', job.finish()))
        reports.append(sorted(found, key=lambda report: report["rank"]))
    assert [report["native"] for report in reports[0]] == [True, True]
    for ours, theirs in zip(*reports, strict=True):
        assert len(ours["losses"]) == 6
        assert ours["losses"] == pytest.approx(theirs["losses"], abs=1e-3)


STATUS = "stoker run -- srun -n1 -N1 --overlap stoker status --json"


def hosts_in(output):
    """Of the daemons that know each other."""
    (line,) = [line for line in output.splitlines() if line.startswith("{")]
    daemons = json.loads(line)["daemons"]
    assert {daemon["peers"]["daemons"] for daemon in daemons} == {len(daemons)}, output
    return sorted(daemon["host"] for daemon in daemons)


@pytest.mark.parametrize("mpi", ["none", "pmix"])
def test_a_job_that_is_submitted_from_a_step_gets_a_daemon_on_each_node(cluster, mpi):
    submit = ["sbatch", "--parsable", f"--output={cluster.scratch}/%j.out", "-N2", "-n2"]
    number = cluster.run("srun", f"--mpi={mpi}", *submit, cluster.script(STATUS)).stdout.strip()
    assert hosts_in(Job(cluster, number).finish()) == ["node1", "node2"]


def test_so_does_an_allocation(cluster):
    result = cluster.run("srun", "salloc", "-N2", "-n2", "sh", "-c", STATUS)
    assert hosts_in(result.stdout) == ["node1", "node2"]


def test_a_trainer_in_such_a_jobs_script_is_no_rank_of_that_step(cluster, folder, tmp_path):
    epoch = "print(len(stoker.DataLoader(stoker.ImageFolder(sys.argv[1]), distributed=True)))"
    submit = ["sbatch", "--wait", f"--output={tmp_path}/out", "-n1", cluster.script('exec "$@"')]
    first_only = ["sh", "-c", '[ "$SLURM_PROCID" != 0 ] || exec "$@"', "sh"]
    cluster.run("srun", "-n4", *first_only, *submit, *python(epoch, folder))
    assert (tmp_path / "out").read_text() == "37\n"


def test_a_step_of_one_task_says_that_the_other_nodes_get_no_daemon(cluster):
    step = ["srun", "-N1", "-n1", "--preserve-env", "stoker", "run", "--", "true"]
    assert "only this node gets a daemon" in cluster.run("salloc", "-N2", *step).stderr


@pytest.mark.parametrize("mpi", ["Open MPI", "MPICH"])
def test_the_wheel_takes_the_sites_mpi(cluster, like_the_wheel, trainer, folder, tmp_path, mpi):
    script, log = cluster.script(f"PATH={like_the_wheel}/bin:$PATH {RUN}"), tmp_path / "log"
    variables = storage(log=log) | (with_mpich() if mpi == "MPICH" else {})
    output = cluster.submit("-N2", "-n4", script, *trainer, "--epochs=3", **variables).finish()
    assert taken(tmp_path) == expected(folder, 4, epochs=3)
    assert daemons_in(output) == BOTH
    assert list(calls(log, "open").values()) == [1] * 37
    # This MPICH starts from PMI-2, and not from PMIx.
    assert ("under --mpi=pmix; trying pmi2" in output) == (mpi == "MPICH")


def test_an_mpi_that_needs_pmi2_gets_it_at_once_if_the_user_says_so(cluster):
    variables = {"SLURM_MPI_TYPE": "pmi2"} | with_mpich()
    output = cluster.submit("-N2", cluster.script(STATUS), **variables).finish()
    assert hosts_in(output) == ["node1", "node2"]
    assert "trying" not in output


@pytest.mark.parametrize("default", ["pmi2", "cray_shasta"])
def test_the_sites_default_comes_first_and_pmix_if_that_does_not_do(cluster, default):
    settings = cluster.scratch / "slurm.conf"
    usual = settings.read_text()
    try:
        settings.write_text(f"{usual}MpiDefault={default}\n")
        cluster.run("scontrol", "reconfigure")
        output = cluster.submit(
            "-N2", cluster.script(STATUS.replace("srun", "srun --mpi=none"))
        ).finish()
    finally:
        settings.write_text(usual)
        cluster.run("scontrol", "reconfigure")
    assert f"under --mpi={default}; trying pmix" in output
    assert hosts_in(output) == ["node1", "node2"]


def test_a_heterogeneous_job_has_a_daemon_on_each_node(cluster, trainer, folder, tmp_path):
    script = cluster.script(
        "#SBATCH -N1 -n2\n#SBATCH hetjob\n#SBATCH -N1 -n1 -c2\n"
        """stoker run -- sh -c 'srun --het-group=0,1 "$@" && stoker status --json' srun "$@" """
    )
    output = cluster.submit(script, *trainer).finish()
    assert hosts_in(output) == ["node1", "node2"]
    assert taken(tmp_path) == expected(folder, 3)


@pytest.mark.parametrize(
    "options",
    [
        "--gres=gpu:2",
        "--gpus-per-task=1",
        "--gpus=4",
        "--gpus-per-node=2 --cpus-per-gpu=2 --mem-per-gpu=100",
    ],
)
def test_the_daemon_sees_the_jobs_gpus_and_takes_none_from_the_trainers(cluster, tmp_path, options):
    daemon = tmp_path / "daemon"
    daemon.write_text(f'#!/bin/sh\necho "daemon has $SLURM_STEP_GPUS" >&2\nexec {DAEMON} "$@"\n')
    daemon.chmod(0o755)
    script = cluster.script("stoker run -- srun sh -c 'echo trainer has $SLURM_STEP_GPUS'")
    output = cluster.submit("-N2", "-n4", *options.split(), script, STOKER_DAEMON=daemon).finish()
    assert re.findall("daemon has (.*)", output)[-2:] == ["0,1"] * 2, output
    assert set(",".join(re.findall("trainer has (.*)", output)).split(",")) == {"0", "1"}


def crashing_daemon(folder, crashes):
    """That of the second node crashes so many times as it starts, as MPI_Init does now and then."""
    (folder / "daemon").write_text(f"""#!/bin/sh
        echo "daemon has $SLURM_STEP_GPUS" >&2
        if [ "$SLURM_PROCID" = 1 ]; then
            echo >>{folder}/starts
            [ "$(wc -l <{folder}/starts)" -gt {crashes} ] || kill -SEGV $$
        fi
        exec {DAEMON} "$@"
    """)
    (folder / "daemon").chmod(0o755)
    return folder / "daemon"


def test_a_crash_at_the_start_costs_neither_mpi_nor_the_gpus(cluster, tmp_path):
    script = cluster.script("stoker run -- stoker status --json")
    daemon = crashing_daemon(tmp_path, 1)
    output = cluster.submit("-N2", "--gres=gpu:2", script, STOKER_DAEMON=daemon).finish()
    assert "as it started; trying once more" in output
    assert set(re.findall("daemon has (.*)", output)) == {"0,1"}
    assert hosts_in(output) == ["node1", "node2"]


def test_daemons_that_always_crash_are_given_up(cluster, tmp_path):
    daemon = crashing_daemon(tmp_path, 1000)
    job = cluster.submit("-N2", cluster.script("stoker run -- true"), STOKER_DAEMON=daemon)
    assert job.exit_codes() != [0]
    assert job.output().count("trying once more") == 2
    assert "as it started; see its message above" in job.output()


def test_a_slurm_that_refuses_the_daemon_its_gpus_still_gets_one(cluster):
    script = cluster.script(
        "SLURM_GPUS_PER_TASK=1 SLURM_GPUS_ON_NODE=9 stoker run -- stoker status --json"
    )
    output = cluster.submit("-N2", "--gres=gpu:2", script).finish()
    assert "trying without the job's GPUs" in output
    assert hosts_in(output) == ["node1", "node2"]
