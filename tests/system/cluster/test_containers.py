"""Trainers with other user ids or mounts than their daemon's, as under pyxis and enroot."""

import os

import pytest

from support.files import make_folder
from support.processes import DAEMON, daemons, lacking, python, run

EPOCH = """
    try:
        print(len(list(stoker.DataLoader(stoker.ImageFolder(sys.argv[1]), timeout=1))))
    except stoker.Error as error:
        print(error)
"""
# It may still read the build and the files, wherever those are.
READING = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
USER = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups", *READING]


@pytest.fixture(autouse=True)
def _needs_root():
    if os.geteuid() != 0 or run("unshare", "--user", "--mount", "true", check=False).returncode:
        lacking("this needs root, and the right to make namespaces")


def with_bind_mount(source, target, command):
    script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh", source, target, *command]


@pytest.mark.parametrize("is_path", [False, True])
def test_a_user_that_the_container_gives_another_id_is_served(folder, tmp_path, is_path):
    container = ["unshare", "--user", "--map-user=1234", "--map-group=1234"]
    with daemons(name=str(tmp_path / "socket") if is_path else None) as service:
        result = run(*container, *python(EPOCH, folder), STOKER_SERVICE=service.name)
    assert result.stdout == "37\n"


def test_so_is_one_whose_daemon_is_in_the_container(folder):
    # Both are seen from a namespace in which this user is not root.
    host = ["unshare", "--user", "--map-user=1234", "--map-group=1234"]
    script = 'unshare --user --map-root-user "$0" --service inside & "$@"; kill -QUIT $!; wait'
    command = python(EPOCH.replace("timeout=1", "timeout=20"), folder)
    result = run(*host, "sh", "-c", script, DAEMON, *command, STOKER_SERVICE="inside")
    assert result.stdout == "37\n"


@pytest.mark.parametrize("is_path", [False, True])
def test_another_user_is_told_whose_the_daemon_is(folder, tmp_path, is_path):
    with daemons(name=str(tmp_path / "socket") if is_path else None) as service:
        said = run(*USER, *python(EPOCH, folder), STOKER_SERVICE=service.name).stdout
    assert "54321" in said
    assert "run both as the same one" in said


def test_a_jobs_daemon_is_not_passed_over_in_silence(folder, tmp_path):
    with daemons() as service:
        variables = {"SLURM_JOB_ID": service.name, "XDG_CACHE_HOME": tmp_path}
        result = run(*USER, *python(EPOCH, folder), STOKER_DAEMON=DAEMON, **variables)
    assert result.stdout == "37\n"
    assert "the job's daemon belongs to user 0, and this is user 54321" in result.stderr


def test_data_that_only_the_trainer_has_mounted(folder, tmp_path, service):
    command = with_bind_mount(folder.parent, tmp_path, python(EPOCH, tmp_path / folder.name))
    said = run(*command, STOKER_SERVICE=service.name).stdout
    assert f"the trainer sees {tmp_path / folder.name}, and the daemon does not" in said
    assert "different mounts" in said


def test_an_empty_mount_point_is_explained_too(folder, tmp_path, service):
    command = with_bind_mount(folder, tmp_path, python(EPOCH, tmp_path))
    result = run(*command, STOKER_SERVICE=service.name)
    assert "different mounts" in result.stdout + result.stderr


def test_other_data_at_the_same_path_warns(folder, tmp_path, service):
    make_folder(tmp_path, 5)
    result = run(
        *with_bind_mount(folder, tmp_path, python(EPOCH, tmp_path)), STOKER_SERVICE=service.name
    )
    assert f"the daemon reads another {tmp_path} than the trainer sees" in result.stderr


def test_the_same_data_under_other_mounts_is_no_cause_for_a_word(folder, service):
    result = run(
        *with_bind_mount(folder, folder, python(EPOCH, folder)), STOKER_SERVICE=service.name
    )
    assert (result.stdout, result.stderr) == ("37\n", "")


@pytest.mark.slow
@pytest.mark.parametrize("sees_other_files", [False, True])
def test_a_recorded_loader_sends_the_daemon_its_files(folder, tmp_path, service, sees_other_files):
    script = """
        import torch
        from torchvision import datasets, transforms
        data = datasets.ImageFolder(sys.argv[1], transforms.ToTensor())
        loader = stoker.DataLoader(data, execution=sys.argv[2])
        print(sum(torch.equal(ours[0][0], theirs[0]) for ours, theirs in zip(loader, data)))
        print(loader.explain())
    """
    if sees_other_files:
        make_folder(tmp_path, 37, lambda _: (20, 20))
    trainer = python(script, tmp_path, "recorded" if sees_other_files else "auto", torch=True)
    said = run(*with_bind_mount(folder, tmp_path, trainer), STOKER_SERVICE=service.name).stdout
    assert said.startswith("37\nrecorded")
    assert ("execution='recorded'" if sees_other_files else "different mounts") in said
