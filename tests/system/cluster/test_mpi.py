"""Several daemons under mpirun form one service."""

import json
import os
import signal
import time

import pytest

import stoker
from support.batches import AUGMENT, indices, rows
from support.processes import BIN, daemons, mpirun, python, run, wait_until


@pytest.fixture
def pair():
    with daemons(ranks=2) as service:
        yield service


def loaders(folder, world, shuffle=True, **arguments):
    return [
        stoker.DataLoader(
            stoker.ImageFolder(folder, AUGMENT), 4, shuffle, rank=r, world_size=world, **arguments
        )
        for r in range(world)
    ]


def test_each_daemon_serves_its_own_trainers(folder, pair):
    ranks = loaders(folder, 4, service=pair.name, seed=1)
    assert list(map(rows, ranks)) == list(map(rows, loaders(folder, 4, seed=1)))
    statuses = pair.statuses()
    served = [sorted(stream["rank"] for stream in status["streams"]) for status in statuses]
    assert served == [[0, 1], [2, 3]]


def test_a_loader_on_one_rank_alone(folder, pair, tmp_path):
    alone = {"rank": 1, "world_size": 2, "service": pair.name}
    with pytest.raises(stoker.ConfigError, match="no class folders"):
        stoker.DataLoader(stoker.ImageFolder(tmp_path), **alone)
    assert indices(stoker.DataLoader(stoker.ImageFolder(folder), **alone))[:3] == [1, 3, 5]


def test_node_shuffle_keeps_each_daemon_on_its_shard_without_traffic(folder, pair):
    ranks = loaders(folder, 4, "node", service=pair.name)
    epochs = [[[row[0] for row in rows(rank) if row[1]] for rank in ranks] for _ in range(2)]
    shards = [[sorted(epoch[0] + epoch[1]), sorted(epoch[2] + epoch[3])] for epoch in epochs]
    assert epochs[0] != epochs[1]
    assert shards[0] == shards[1]
    assert set(epochs[0][0]) != set(epochs[1][0])
    assert [status["peers"]["requests"] for status in pair.statuses()] == [0, 0]
    assert sorted(shards[0][0] + shards[0][1]) == list(range(37))
    with pytest.raises(stoker.ConfigError, match="order is shuffled within 2 nodes for 4"):
        loaders(folder, 2, "node", service=pair.name)[0].load_state_dict(ranks[0].state_dict())


def test_trainers_under_mpirun_find_their_daemons(folder, pair, tmp_path):
    script = """
        loader = stoker.DataLoader(stoker.ImageFolder(sys.argv[1]), shuffle=True, distributed=True)
        seen = [int(batch.indices[0]) for batch in loader if batch.valid[0]]
        json.dump(seen, open(f"{sys.argv[2]}/{os.getpid()}.json", "w"))
    """
    run(*mpirun(2), *python(script, folder, tmp_path), STOKER_SERVICE=pair.name)
    seen = [index for file in tmp_path.glob("*.json") for index in json.loads(file.read_text())]
    assert sorted(seen) == list(range(37))
    assert all(totals["batches"] >= 19 for totals in pair.totals())


def test_stopping_one_ends_all_even_amid_traffic(folder, pair):
    walks = [iter(loader) for loader in loaders(folder, 2, service=pair.name)]
    assert all(len(next(walk)) == 2 for walk in walks)
    assert pair.stop() == 0
    wait_until(lambda: pair.log().count("served") == 2)


def test_a_signal_ends_the_service_only_once_every_nodes_trainers_have_left(folder):
    with daemons(ranks=2, SLURM_JOB_ID=1) as pair:
        loader = loaders(folder, 2, service=pair.name)[0]
        walk = iter(loader)
        taken = [next(walk)]
        os.kill(pair.statuses()[1]["pid"], signal.SIGTERM)
        wait_until(lambda: "serving on" in pair.log())
        assert rows(taken) + rows(walk) == rows(loaders(folder, 2)[0])
        assert "served" not in pair.log()
        loader.close()
        assert pair.process.wait(30) == 0


def test_without_the_mpi_module_daemons_give_correct_shards_and_say_so(folder):
    with daemons(ranks=2, STOKER_MPI_MODULE="/absent.so") as pair:
        assert pair.log().count("runs without MPI") == 2
        ranks = loaders(folder, 4, service=pair.name)
        assert list(map(rows, ranks)) == list(map(rows, loaders(folder, 4)))
        assert [status["rank"] for status in pair.statuses()] == [0, 1]
        meeting = run(
            BIN / "meet", 2, 9, check=False, RANK=1, WORLD_SIZE=2, STOKER_SERVICE=pair.name
        )
        assert "srun --mpi=pmix" in meeting.stderr
        assert pair.stop() == 0


def test_a_world_of_one_is_noticed_and_the_launchers_rank_holds(folder):
    launched = {"SLURM_STEP_NUM_TASKS": 3, "SLURM_PROCID": 1, "PMI_RANK": 1, "PMIX_RANK": 1}
    with daemons(OMPI_MCA_ess_singleton_isolated=1, OMPI_MCA_btl="self", **launched) as service:
        assert "MPI came up as a world of 1" in service.log()
        loader = stoker.DataLoader(
            stoker.ImageFolder(folder), distributed=True, service=service.name
        )
        assert indices(loader)[:3] == [1, 4, 7]


@pytest.mark.parametrize(("group", "firsts"), [(4, [0, 0, 0, 0]), (2, [0, 0, 2, 2])])
def test_the_daemons_relay_an_id_within_each_group(pair, group, firsts):
    result = run(*mpirun(4), BIN / "meet", group, 60, STOKER_SERVICE=pair.name)
    assert sorted(result.stdout.split()) == [f"{r}:from-{first}" for r, first in enumerate(firsts)]


def test_a_meeting_has_a_deadline_and_leaves_no_trace(pair):
    alone = {"RANK": 1, "WORLD_SIZE": 2, "STOKER_SERVICE": pair.name}
    assert "hear from all" in run(BIN / "meet", 2, 0.5, check=False, **alone).stderr
    # The news that rank 1 has left takes a moment to cross MPI.
    time.sleep(1)
    assert "hear from all" in run(BIN / "meet", 2, 0.5, check=False, **alone | {"RANK": 0}).stderr
