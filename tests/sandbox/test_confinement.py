"""What a step can reach, under each sandbox."""

import socket
import subprocess
import sys
from contextlib import chdir

import pytest

from envlock.sandbox.jail import Jail
from envlock.sandbox.landlock import Landlock
from tests.support.builds import delivered, step


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_step_is_confined(real, serve, tmp_path, sandbox):
    secret, server = real.file("secret", "s"), serve(tmp_path)
    script = f"""
    for attempt in "cat {secret}" "ls {real.home}" "touch {tmp_path}/new" "touch $CONDA_PREFIX/new" \\
        "cat /etc/debian_version" "/usr/bin/perl -e 1" "exec 3<>/dev/tcp/127.0.0.1/{server.server_port}" \\
        "exec 3<>/dev/udp/127.0.0.1/{server.server_port}; echo >&3; sleep 1; echo >&3"; do
        if (eval "$attempt"); then echo "$attempt" >> $OUT/escapes; fi
    done
    echo "$LEAK $SOURCE_DATE_EPOCH" > $OUT/seen"""
    report = real.write(step(script)).json("build", env={"ENVLOCK_SANDBOX": sandbox, "LEAK": "1"})
    assert delivered(real) == {"seen": " 315532800\n"} and report["steps"][0]["sandbox"] == sandbox


def test_where_namespaces_are_blocked_landlock_takes_over(real, tmp_path, tools):
    real.write(step(f"echo {tmp_path} > $OUT/f")).run("fetch")
    blocked = [
        "unshare",
        "--user",
        "--map-root-user",
        "sh",
        "-c",
        'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"',
        "sh",
    ]
    assert real.json("build", before=blocked)["steps"][0]["sandbox"] == "landlock"
    no_landlock = "import ctypes\nctypes.CDLL.syscall = lambda *_: -1"
    variables = {"PYTHONPATH": str(real.file("old/sitecustomize.py", no_landlock).parent)}
    real.write(step(f"echo {tmp_path} 2 > $OUT/f"))
    assert "ENVLOCK_SANDBOX=none" in real.fails("build", before=blocked, env=variables)
    assert real.json("build", env={"ENVLOCK_SANDBOX": "none"})["steps"][0]["sandbox"] == "none"


@pytest.mark.usefixtures("as_both")
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_step_sees_neither_home_nor_envlocks_variables(real, tmp_path, sandbox):
    secret = real.file("../home/secret", "hunter22")
    script = f"""cat /proc/*/environ {secret} /proc/*/root{secret} > $OUT/seen || true
    ls {real.home} >> $OUT/seen || true; echo {tmp_path} >> $OUT/seen"""
    real.write(f"[steps.s]\nscript = '''{script}'''\n[outputs.out]\nkind = 'files'\nsteps = ['s']")
    real.run("build", env={"ENVLOCK_SANDBOX": sandbox, "MY_SECRET": "hunter22"})
    seen = delivered(real)["seen"].replace(str(tmp_path), "")
    assert "SOURCE_DATE_EPOCH" in seen and "hunter22" not in seen and "\nsecret" not in seen


@pytest.mark.usefixtures("as_both")
@pytest.mark.parametrize("gpu", [False, True])
def test_under_landlock_only_a_gpu_check_can_listen_for_packets_and_none_can_be_sent(tmp_path, gpu):
    script = """
import socket as s
def works(action):
    try:
        return action() or True
    except OSError:
        return False
packets = lambda: s.socket(s.AF_UNIX, s.SOCK_SEQPACKET)
actions = [lambda: packets().bind(b"\\0" + s.os.urandom(8)), lambda: packets().connect("agent")]
actions += [lambda: s.socket(s.AF_UNIX, s.SOCK_DGRAM), lambda: s.socket(s.AF_INET, s.SOCK_DGRAM)]
print([bool(works(action)) for action in actions])
"""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as agent, chdir(tmp_path):
        agent.bind("agent"), agent.listen()
        jail = Jail(".", {}, {path: path for path in (sys.prefix, sys.base_prefix)}, {".": "."}, host=True, gpu=gpu)
        seen = subprocess.check_output(Landlock().wrap(jail, [sys.executable, "-c", script]), text=True)
    assert seen == f"{[gpu, False, False, False]}\n"
