import base64
import random
import ssl

import pytest
import trustme

BASIC = "Basic " + base64.b64encode(b"me:s3cret").decode()


@pytest.fixture
def server(project, channel, serve):
    channel.add("a", files={"bin/a": "#!/bin/sh\necho a\n", "data": random.Random(0).randbytes(300_000)})
    server = serve(channel.path.parent)
    project.needs("a", channels=[f"{server.url}/channel"])
    return server


def test_repodata_is_revalidated(project, server):
    project.run("lock")
    project.run("lock", "--update")
    assert server.statuses("linux-64/repodata.json") == [200, 304]


def test_offline_opens_no_connection(project, server):
    assert "offline" in project.fails("lock", "--offline")
    assert not server.log
    project.run("lock")
    server.log.clear()
    assert "offline" in project.fails("install", "--offline")
    assert not server.log


def test_retries_and_resumes(project, server):
    project.settings("[network]\ntimeout = 1\nretries = 4")
    server.faults[".conda"] = [503, 429, "stall", "cut"]
    assert project.out("run", "a") == "a"
    assert server.statuses(".conda") == [503, 429, 200, 206]


def test_a_server_without_ranges_starts_again(project, server):
    server.ranges, server.faults[".conda"] = False, ["cut"]
    assert project.out("run", "a") == "a"


def test_a_cut_download_fails_and_the_next_run_resumes_it(project, server):
    project.settings("[network]\nretries = 0")
    project.run("lock")
    server.faults[".conda"] = ["cut"]
    assert "cannot fetch" in project.fails("install")
    assert not project.objects("downloads")
    project.run("install")
    assert server.statuses(".conda") == [200, 206]


def test_a_wrong_hash_keeps_the_old_environment(project, channel, server):
    project.run("install")
    channel.add("b")
    project.run("add", "b")
    server.faults[".conda"] = ["wrong"]
    message = project.fails("install")
    assert "b-1.0-0.conda" in message and project.packages()["b"]["sha256"] in message
    assert (project.prefix() / "bin/a").exists() and len(project.objects("downloads")) == 1
    assert project.out("run", "b") == "b 1.0"


@pytest.mark.parametrize("way", ["url", "variable", "netrc", "bearer", "conda-token"])
def test_secrets_work_and_are_written_nowhere(project, channel, server, way):
    url = f"{server.url}/channel"
    server.authorization = {"bearer": "Bearer s3cret", "conda-token": None}.get(way, BASIC)
    if way in ("url", "variable"):
        project.variables |= {"SECRET": "s3cret", "ENVLOCK_TRUST": "1"}
        url = url.replace("//", "//me:s3cret@" if way == "url" else "//me:${SECRET}@")
    elif way == "netrc":
        (project.home / ".netrc").write_text("machine 127.0.0.1 login me password s3cret")
    elif way == "bearer":
        project.settings(f'[tokens]\n"{server.url}" = "s3cret"')
    else:
        (server.folder / "t/s3cret").mkdir(parents=True)
        channel.path = channel.path.rename(server.folder / "t/s3cret/channel")
        url = f"{server.url}/t/s3cret/channel"
    project.needs("a", channels=[url]).run("install")
    project.run("lock", "--check")
    server.faults[".conda"] = [403]
    assert "s3cret" not in project.copy("other", own_store=True).fails("install")
    for path in [project.lock, *project.store.rglob("*"), *(project.folder / ".envlock").rglob("*")]:
        assert not path.is_file() or b"s3cret" not in path.read_bytes(), path


def test_credentials_do_not_follow_a_redirect(project, server, serve):
    elsewhere = serve(server.folder)
    server.authorization = BASIC
    server.faults[".conda"] = [f"{elsewhere.url}/channel/linux-64/a-1.0-0.conda"]
    project.needs("a", channels=[server.url.replace("//", "//me:s3cret@") + "/channel"]).run("install")
    [(*_, headers)] = elsewhere.log
    assert "Authorization" not in headers


def test_mirrors_are_tried_in_order_and_stay_out_of_the_lock(project, channel, server):
    project.settings(f'[mirrors]\nconda-forge = ["{server.url}/none", "{server.url}/channel", "{channel.path}"]')
    server.faults["channel/linux-64/a-1.0-0.conda"] = ["wrong"]
    assert project.needs("a", channels=["conda-forge"]).out("run", "a") == "a"
    assert server.statuses(".conda") == [404, 200]
    assert "127.0.0.1" not in project.lock.read_text()


def test_a_mirror_with_another_layout(project, channel, server, serve):
    project.run("lock")
    before = project.lock.read_bytes()
    server.stop()
    (channel.path / "pool").mkdir()
    (channel.path / "linux-64/a-1.0-0.conda").rename(channel.path / "pool/a-1.0-0.conda")
    channel.info = {"base_url": "../pool/"}
    channel.write_index()
    project.settings(f'[mirrors]\n"{server.url}/channel" = "{serve(channel.path).url}"')
    assert project.out("run", "--locked", "a") == "a"
    assert project.lock.read_bytes() == before


def test_a_proxy_is_used(project, server, serve):
    proxy = serve(server.folder)
    project.run("install", env={"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""})
    assert proxy.log and not server.log


def test_certificates_are_checked(project, channel, serve, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    channel.add("a")
    project.needs("a", channels=[serve(channel.path, tls=context).url])
    assert "not trusted" in project.fails("lock")
    assert project.out("run", "a", env={"SSL_CERT_FILE": str(tmp_path / "ca.pem")}) == "a 1.0"
