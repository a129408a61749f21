"""s3:// URLs, against a real server, and against a mock for what that one does not do."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from urllib.parse import parse_qs

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

import stoker
from support.batches import AUGMENT
from support.commands import report
from support.processes import ROOT, daemons, wait_until
from support.remote import KINDS, loader_of, passes
from support.s3_server import KEY_ID, SECRET, s3_server
from support.shards import encoded
from support.web_server import web_server

LISTED = {
    "folder": lambda root: stoker.ImageFolder(f"{root}/photos/", AUGMENT),
    "odd keys": lambda root: stoker.ImageFolder(f"{root}/odd", AUGMENT),
    "images": lambda root: stoker.Images(root, AUGMENT),
    "segmentation": lambda root: stoker.SegmentationFolder(
        f"{root}/images", f"{root}/masks", AUGMENT
    ),
    "wildcards": lambda root: stoker.WebDataset(f"{root}/sh*/part-0[0-2].t?r", AUGMENT),
    "token wildcards": lambda root: stoker.Tokens(f"{root}/*.bin", 500, "uint16"),
}
NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
SHARD = "shards/part-00.tar"


@pytest.fixture(scope="module")
def s3(tmp_path_factory, files):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        server.root = server.upload(files, "all sets+")
        yield server


@pytest.fixture
def serve(monkeypatch):
    @contextmanager
    def with_daemon(variables):
        with daemons("--cache-size=0", **variables) as service, monkeypatch.context() as patch:
            patch.setenv("STOKER_SERVICE", service.name)
            yield service

    return with_daemon


@pytest.mark.parametrize("kind", KINDS | LISTED)
def test_order_and_bytes_equal_those_of_a_local_copy(s3, files, serve, kind):
    make = (KINDS | LISTED)[kind]
    expected = passes(make(files))
    with serve(s3.variables()):
        assert passes(make(s3.root)) == expected


def test_the_manuals_example(s3, files, serve):
    for part in range(2):
        shard = (files / f"shards/part-0{part}.tar").read_bytes()
        s3.client.put_object(Bucket="data", Key=f"train/part-000{part}.tar", Body=shard)
    code = (ROOT / "docs/remote.md").read_text().split("```python")[1].split("```")[0]
    with serve(s3.variables()):
        exec(code.replace("my-bucket", "data"), names := {"stoker": stoker, "transform": AUGMENT})
        ((_, labels),) = names["loader"]
    assert sorted(labels.tolist()) == list(range(30))


def test_a_listing_goes_through_all_pages(s3, serve):
    names = [f"class{n % 2}/{n} +%.png" for n in range(2100)] + ["class0/", "class1/.hidden.png"]
    with ThreadPoolExecutor(4) as pool:
        for name in names:
            body = b"" if name.endswith("/") else encoded(0)
            pool.submit(s3.client.put_object, Bucket="data", Key=f"many/{name}", Body=body)
    with serve(s3.variables()):
        listed = [path for path, _ in stoker.ImageFolder("s3://data/many").samples]
        assert listed == [f"s3://data/many/{name}" for name in sorted(names[:2100])]
        assert report("check", "s3://data/all sets+/photos")["samples"] == 60


def test_a_replaced_object_is_an_error(s3, files, serve):
    root = s3.upload(files / "shards", "replaced")
    with serve(s3.variables()):
        loader = loader_of(stoker.WebDataset(f"{root}/*.tar", AUGMENT), on_error="skip")
        list(loader)
        changed = (files / SHARD).read_bytes().replace(b"caption", b"CAPTION")
        s3.client.put_object(Bucket="data", Key="replaced/part-00.tar", Body=changed)
        loader.set_epoch(9)
        with pytest.raises(stoker.ServiceError, match=r"part-00.tar has been replaced"):
            list(loader)


def test_refusals_name_the_url_and_the_remedy(s3, files, serve):
    def refusal(make, url):
        with pytest.raises(stoker.ConfigError) as caught:
            len(make(url))
        assert url in str(caught.value)
        return str(caught.value)

    with serve(s3.variables()):
        assert "404 NoSuchKey; check the object's path" in refusal(
            stoker.WebDataset, "s3://data/none.tar"
        )
        assert "bucket's name" in refusal(stoker.WebDataset, "s3://none/a.tar")
        assert "no object has that prefix" in refusal(stoker.Images, "s3://data/none")
        assert "no object matches" in refusal(stoker.WebDataset, "s3://data/*.tar")
    with serve(s3.variables(AWS_SECRET_ACCESS_KEY="wr0ng-secret")) as service:
        for make, url in ((stoker.WebDataset, f"{s3.root}/{SHARD}"), (stoker.Images, s3.root)):
            message = refusal(make, url)
            assert "403 SignatureDoesNotMatch; check the secret access key" in message
            assert "wr0ng" not in message + service.log() + str(service.statuses())
    with serve(s3.variables(AWS_ACCESS_KEY_ID="UNKNOWN")):
        assert "that the credentials from AWS_ACCESS" in refusal(stoker.Images, s3.root)
    with serve(s3.variables(**NO_KEYS)):
        assert "no credentials were found" in refusal(stoker.ImageFolder, s3.root)
        s3.upload(files / "odd", "class", bucket="public")
        assert len(stoker.Images("s3://public")) == len(stoker.ImageFolder("s3://public/")) == 6
    with serve(s3.variables(AWS_PROFILE="misspelt", **NO_KEYS)):
        assert "has that profile" in refusal(stoker.Images, s3.root)


def test_keys_and_the_endpoint_come_from_a_profile(s3, serve, tmp_path):
    (tmp_path / ".aws").mkdir()
    config = f"""\ufeff# A note
        [default]
        endpoint_url = http://127.0.0.1:1
        [profile  "my lab"] ; another
        Region: eu-north-1
        services = own
        [services own]
        s3 =
          endpoint_url = {s3.endpoint}/
        sts =
          endpoint_url = http://127.0.0.1:1
    """
    (tmp_path / ".aws/config").write_text(config, newline="\r\n")
    keys = f"[my lab]\naws_access_key_id={KEY_ID}\naws_secret_access_key = {SECRET} \n"
    (tmp_path / ".aws/credentials").write_text(keys)
    in_home = {"HOME": tmp_path, "AWS_CONFIG_FILE": "", "AWS_SHARED_CREDENTIALS_FILE": ""}
    with serve(in_home | {"AWS_PROFILE": "my lab", "AWS_ENDPOINT_URL": ""}):
        assert len(stoker.WebDataset(f"{s3.root}/{SHARD}")) == 15


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("[default]\naws_secret_access_key = h1dden", "lack the id or the secret"),
        (
            "[default]\naws_access_key_id = a\naws_secret_access_key = h1dden # old",
            "odd characters",
        ),
        ("[default]\nh1dden", "line 2"),
        ("[default]\rregion = a\r", "end in CR"),
        ("[default]\ncredential_process = echo h1dden >&2; false", "run it by hand"),
    ],
)
def test_faults_in_a_profile_are_named_without_its_secrets(serve, tmp_path, settings, cause):
    (tmp_path / "config").write_text(settings)
    with serve({"AWS_CONFIG_FILE": tmp_path / "config"}) as service:
        with pytest.raises(stoker.ConfigError, match=cause) as caught:
            len(stoker.Images("s3://bucket/prefix"))
        assert "h1dden" not in str(caught.value) + service.log()


def error_of(code, more=""):
    return f"<?xml version='1.0'?><Error><Code>{code}</Code>{more}</Error>".encode()


def signature_of(exchange, origin):
    """As AWS's own library makes it."""
    names = ("host", "x-amz-content-sha256", "x-amz-date", "x-amz-security-token")
    request = AWSRequest(
        "GET", origin + exchange.path, {name: exchange.asked[name] for name in names}
    )
    request.context["timestamp"] = exchange.asked["x-amz-date"]
    signer = S3SigV4Auth(Credentials("key", "x"), "s3", "us-east-1")
    return signer.signature(
        signer.string_to_sign(request, signer.canonical_request(request)), request
    )


@pytest.fixture
def mock(files):
    """Its one bucket is named "shards". It takes only `mock.token`, with a key of the same name."""
    with web_server(files) as server:

        def check(exchange):
            token = exchange.asked.get("x-amz-security-token")
            signature = exchange.asked.get("authorization", "")
            if token != server.token or f"Credential=key-{token}/" not in signature:
                exchange.refuse(400, error_of("ExpiredToken", f"<Token-0>{token}</Token-0>"))
            elif not signature.endswith(f"Signature={signature_of(exchange, server.url)}"):
                exchange.refuse(403)

        server.fault, server.token = check, "first-t0ken"
        yield server


def temporary(token, seconds=3600, name="SessionToken"):
    expiry = (datetime.now(timezone.utc) + timedelta(seconds=seconds)).isoformat()
    keys = {"AccessKeyId": f"key-{token}", "SecretAccessKey": "x", name: token}
    return json.dumps(keys | {"Version": 1, "Expiration": expiry})


@pytest.mark.parametrize("source", ["file", "process", "single sign-on", "container", "instance"])
def test_temporary_credentials_are_renewed(files, mock, serve, tmp_path, source):
    def issue(token):
        mock.token = token
        keys = f"aws_access_key_id=key-{token}\naws_secret_access_key=x\naws_session_token={token}"
        if source == "file":
            (tmp_path / "config").write_text(f"[default]\n{keys}\n")
        is_service = source in ("container", "instance")
        (tmp_path / "keys").write_text(
            temporary(token, name="Token" if is_service else "SessionToken")
        )

    def metadata(exchange):
        if source == "container":
            return exchange.asked.get("authorization") == "pass" or exchange.refuse(401)
        if exchange.path == "/latest/api/token":
            return exchange.refuse(200, b"session")
        if exchange.asked.get("x-aws-ec2-metadata-token") != "session":
            return exchange.refuse(401)
        is_role = exchange.path.endswith("/iam/security-credentials/role")
        exchange.refuse(200, (tmp_path / "keys").read_bytes() if is_role else b"role")

    settings = {"process": f"credential_process = cat '{tmp_path}/keys'"}
    settings["single sign-on"] = "sso_account_id = 1"
    (tmp_path / "config").write_text(f"[default]\n{settings.get(source, '')}\n")
    (tmp_path / "aws").write_text(
        f"#!/bin/sh\n[ $2 = export-credentials ] && cat {tmp_path}/keys\n"
    )
    (tmp_path / "aws").chmod(0o755)
    issue("first-t0ken")
    expected = passes(stoker.WebDataset(files / SHARD, AUGMENT))
    with web_server(tmp_path) as nearby:
        nearby.fault = metadata
        variables = {"AWS_ENDPOINT_URL": mock.url, "AWS_CONFIG_FILE": tmp_path / "config"}
        variables |= {
            "single sign-on": {"PATH": f"{tmp_path}:/usr/bin:/bin"},
            "container": {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{nearby.url}/keys",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN": "pass",
            },
            "instance": {
                "AWS_EC2_METADATA_SERVICE_ENDPOINT": nearby.url,
                "AWS_EC2_METADATA_DISABLED": "false",
            },
        }.get(source, {})
        with serve(variables) as service:
            data = stoker.WebDataset(f"s3://{SHARD}", AUGMENT)
            assert passes(data) == expected
            issue("second-t0ken")
            assert passes(data) == expected
            mock.token = "never issued"
            with pytest.raises(stoker.ServiceError, match=r"ExpiredToken.*have expired") as caught:
                passes(data, on_error="skip")
            assert "t0ken" not in f"{caught.value} {service.log()} {service.statuses()}"


def test_credentials_are_renewed_before_they_expire(mock, serve, tmp_path):
    script = f"import sys; print(open('{tmp_path}/keys').read()); print('t0ken', file=sys.stderr)"
    (tmp_path / "config").write_text(
        f'[default]\ncredential_process = {sys.executable} -c "{script}"'
    )
    (tmp_path / "keys").write_text(temporary(mock.token, 1))
    with serve({"AWS_ENDPOINT_URL": mock.url, "AWS_CONFIG_FILE": tmp_path / "config"}) as service:
        data = stoker.WebDataset(f"s3://{SHARD}", AUGMENT)
        len(data)
        mock.fault = lambda exchange: None
        (tmp_path / "keys").write_text(temporary("later"))
        wait_until(lambda: passes(data) and mock.log[-1].asked["x-amz-security-token"] == "later")
        assert "t0ken" not in service.log()


def test_the_buckets_region_is_learnt_and_no_signature_follows_a_redirect(files, server, serve):
    def redirect(exchange):
        if "/eu-west-3/s3/" not in exchange.asked["authorization"]:
            exchange.refuse(301, error_of("PermanentRedirect"), x_amz_bucket_region="eu-west-3")
        else:
            exchange.refuse(307, Location=server.url + exchange.path)

    with web_server(files) as front:
        front.fault = redirect
        keys = dict.fromkeys(
            ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"], "x"
        )
        with serve(keys | {"AWS_ENDPOINT_URL_S3": front.url}):
            assert len(stoker.WebDataset("s3://shards/part-{00..03}.tar")) == 60
    assert {"authorization", "x-amz-security-token"}.isdisjoint(
        n for e in server.log for n in e.asked
    )


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (
            "<IsTruncated>true</IsTruncated><NextContinuationToken>a</NextContinuationToken>",
            "circle",
        ),
        ("<IsTruncated>true</IsTruncated>", "no listing"),
        ("<Contents><Key>", "no listing"),
        ("<a>" * 100_000, "no listing"),
    ],
    ids=["circle", "version 1", "cut", "deep"],
)
def test_a_listing_that_is_not_whole_is_refused(server, serve, page, cause):
    server.fault = lambda e: e.refuse(200, f"<ListBucketResult>{page}</ListBucketResult>".encode())
    with serve({"AWS_ENDPOINT_URL": server.url}), pytest.raises(stoker.ConfigError, match=cause):
        len(stoker.Images("s3://bucket/prefix"))


@pytest.mark.parametrize(
    ("encoding", "key"),
    [("<EncodingType>url</EncodingType>", "a+b%2B%26.jpg"), ("", "a b+&amp;.jpg")],
)
def test_keys_are_decoded_only_if_the_server_has_encoded_them(server, serve, encoding, key):
    def answer(exchange):
        assert parse_qs(exchange.query)["prefix"] == ["p/"]
        page = f"{encoding}<Contents><Key>p/{key}</Key></Contents>"
        exchange.refuse(200, f"<ListBucketResult>{page}</ListBucketResult>".encode())

    server.fault = answer
    with serve({"AWS_ENDPOINT_URL": server.url}):
        assert stoker.Images("s3://bucket/p").samples == [("s3://bucket/p/a b+&.jpg", None)]


def test_nothing_is_left_out_in_silence(server, serve):
    def answer(exchange):
        folders = ("p/a/", "p/b/", "p//") if "prefix=p%2F" in exchange.query else ()
        page = "".join(f"<CommonPrefixes><Prefix>{f}</Prefix></CommonPrefixes>" for f in folders)
        if exchange.query:
            exchange.refuse(200, f"<ListBucketResult>{page}</ListBucketResult>".encode())
        elif "/b/" in exchange.path:
            exchange.refuse(403, error_of("InvalidObjectState"))

    server.fault = answer
    with serve({"AWS_ENDPOINT_URL": server.url}):
        with pytest.raises(stoker.ConfigError, match=r"p/b/0.tar.*restore the object"):
            len(stoker.WebDataset("s3://bucket/p/*/0.tar"))
        with pytest.raises(stoker.ConfigError, match="begin with s3://bucket/p//"):
            len(stoker.ImageFolder("s3://bucket/p"))
