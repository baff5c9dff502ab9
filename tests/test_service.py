import json
import random
import shutil
import socket
import stat
import tomllib
from contextlib import suppress
from pathlib import Path

import nibabel
import numpy as np
import psutil
import pytest
import zmq
from launching import ROOT, family, python, rank_processes, serving, survivors, until
from oracles import gibbs, l1, well

import wadmm as wa
from wadmm.cases.fokker_planck import GRID
from wadmm.cli import main
from wadmm.service import protocol
from wadmm.spec.problem import read_problem

EXAMPLES = ROOT / "examples" / "problems"
GIBBS = tomllib.loads((EXAMPLES / "gibbs.toml").read_text())
EXACT = gibbs(well(*GRID.coords))
ENDLESS = GIBBS | {"solver": {"tol": 0, "max_iter": 10**9}}
LONG = GIBBS | {"solver": {"tol": 0, "max_iter": 4000}}
SMALL_LIMITS = (
    "from wadmm.service import protocol, store; protocol.MOST_ARRAY_BYTES = 10**6; store.MOST_WAITING = 3"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("service") / ("long" * 25)
    with serving(path, prelude=SMALL_LIMITS):
        yield path


@pytest.fixture
def client(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with wa.Client(folder) as client:
        yield client
        assert l1(client.result(client.submit(GIBBS)).mass, EXACT) < 1e-5, "the service must carry on"


def running(client, job):
    return until(lambda: client.status(job).get("progress"))


def raw_reply(folder, frames, patience=5):
    with (
        protocol.local_address(folder) as address,
        zmq.Context() as context,
        context.socket(zmq.DEALER) as socket,
    ):
        socket.linger = 0
        socket.connect(address)
        socket.send_multipart(frames)
        return protocol.decode(socket.recv_multipart())[0] if socket.poll(1000 * patience) else None


@pytest.mark.parametrize("name", ["gibbs", "histograms", "stirring"])
def test_jobs_give_the_local_answer(name, client):
    path = EXAMPLES / f"{name}.toml"
    assert l1(client.result(client.submit(path)).mass, read_problem(path).run().mass) < 1e-6


def test_learning_jobs_give_the_local_predictions(client):
    path = EXAMPLES / "spots.toml"
    served, local = client.result(client.submit(path)), read_problem(path).run()
    assert served.labels == local.labels
    assert np.abs(served.predictions - local.predictions).max() < 1e-5


def test_the_folder_is_private_and_has_one_server(folder):
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    done = python("-m", "wadmm", "serve", "--dir", folder)
    assert (done.returncode, "already running" in done.stderr) == (2, True)


def test_commands(client, folder, capsys):
    def command(*arguments):
        status = main([*map(str, arguments), "--service", str(folder)])
        return status, capsys.readouterr().out

    assert command("submit", EXAMPLES / "gibbs.toml", "--wait", "-o", "a.h5")[0] == 0
    job = command("submit", EXAMPLES / "gibbs.toml")[1].strip()
    assert json.loads(command("watch", job, "--json")[1])["converged"]
    assert command("fetch", job)[0] == 0
    assert l1(wa.load(f"{job}.h5").mass, EXACT) + l1(wa.load("a.h5").mass, EXACT) < 1e-5
    assert command("jobs")[1].splitlines()[-1].split()[:3] == [job, "gibbs.toml", "done"]
    assert command("fetch", "../../lock")[0] == command("cancel", "absent")[0] == 2


def test_files_are_uploaded_as_arrays(client):
    from PIL import Image

    ink = 255 - 255 * np.eye(9, 14, dtype=np.uint8)
    Image.fromarray(ink).save("ink.png")
    job = client.submit({"barycenter": {"inputs": ["ink.png"], "invert": True, "spacing": 2}})
    Path("ink.png").unlink()
    solution = client.result(job)
    assert l1(solution.mass, wa.barycenter([255 - ink]).mass) < 1e-6
    assert solution.space.spacing.tolist() == [2, 2]


def test_a_bad_job_fails_alone(client):
    with pytest.raises(wa.InputError, match="V is NaN"):
        client.result(client.submit(GIBBS | {"summand": [{"kind": "potential", "formula": "sqrt(x)"}]}))
    with pytest.raises(wa.NotConverged) as caught:
        client.result(client.submit(GIBBS | {"solver": {"max_iter": 2}}))
    assert caught.value.solution.iterations == 2


def test_cancel_and_a_full_queue(client):
    first = client.submit(ENDLESS)
    assert running(client, first)["iteration"] > 0
    waiting = [client.submit(ENDLESS) for _ in range(3)]
    with pytest.raises(wa.InputError, match="queue is full"):
        client.submit(GIBBS)
    for job in (*waiting, first):
        assert client.cancel(job)["state"] == "cancelled"
    with pytest.raises(wa.ServiceError, match="cancelled"):
        client.result(first)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"summand": [{"kind": "potential", "formula": "__import__('os').getpid()"}]}, "not allowed"),
        ({"summand": [{"kind": "potential", "file": str(EXAMPLES / "histogram-1.csv")}]}, "reads no files"),
        ({"summand": [{"kind": "congestion", "cap": str(EXAMPLES / "*.csv")}]}, "reads no files"),
        ({"space": {"bounds": [[0, 1], [0, 1]], "shape": 5000}}, "the service's limit"),
        ({"solver": {"tol": -1}}, "tol must be"),
    ],
)
def test_the_server_checks_for_itself(changes, message, client, folder):
    assert (
        message in raw_reply(folder, protocol.encode({"do": "submit", "problem": GIBBS | changes}))["refused"]
    )


def test_malformed_and_oversized_messages_are_refused(client, folder):
    for frames in ([b""], [b"\x80\x04pickle", b""], [b"[" * 10**5, b""], protocol.encode({"do": ["stop"]})):
        assert raw_reply(folder, frames)["bad_input"]
    assert raw_reply(folder, protocol.encode({"do": "jobs"}, [np.zeros(10**6)]), patience=1) is None
    with pytest.raises(wa.InputError, match="the limit is"):
        client.submit(GIBBS | {"summand": [{"kind": "congestion", "cap": [1.0] * 10**6}]})


@pytest.mark.parametrize("seed", range(3))
def test_the_protocol_round_trips_and_refuses_damage(seed):
    rng = random.Random(seed)
    for _ in range(300):
        shapes = [[rng.randint(1, 4) for _ in range(rng.randrange(4))] for _ in range(rng.randrange(4))]
        arrays = [
            np.random.default_rng(seed).uniform(0, 9, shape).astype(rng.choice(protocol.DTYPES))
            for shape in shapes
        ]
        frames = protocol.encode({"do": "né", "n": [1.5, None]}, arrays)
        np.testing.assert_equal(protocol.decode(frames), ({"do": "né", "n": [1.5, None]}, arrays))
        cut = rng.randrange(len(frames[0]))
        damaged = (
            frames[0][:cut] + bytes([rng.choice(b'-9.e"[]{},O\xff')]) + frames[0][cut + rng.randrange(2) :]
        )
        try:
            _, decoded = protocol.decode([damaged, frames[1]])
        except wa.InputError:
            continue
        assert b"".join(array.tobytes() for array in decoded) == frames[1]


def test_scrambled_problems_are_refused_as_bad_input(client, folder):
    rng, junk = (
        random.Random(0),
        [None, True, -1, 1e400, 10**30, "", "x", [], [[1], 2], {}, {"file": {"array": 0}}],
    )

    def scrambled(value):
        if rng.random() < 0.12:
            return rng.choice(junk)
        if isinstance(value, dict):
            return {key: scrambled(member) for key, member in value.items()}
        return list(map(scrambled, value)) if isinstance(value, list) else value

    for _ in range(150):
        document = scrambled(
            tomllib.loads(rng.choice([EXAMPLES / "gibbs.toml", EXAMPLES / "stirring.toml"]).read_text())
        )
        reply = raw_reply(folder, protocol.encode({"do": "submit", "problem": document}))
        assert client.cancel(reply["id"]) if "id" in reply else reply["bad_input"], (document, reply)


def test_jobs_outlive_ranks_launchers_and_servers(tmp_path):
    def saved():
        return until((tmp_path / "jobs" / job / "checkpoint.h5").exists)

    with serving(tmp_path) as server, wa.Client(tmp_path) as client:
        job, behind = client.submit(LONG), client.submit(GIBBS)
        saved()
        victims = rank_processes(server)
        victims[-1].kill()
        assert not survivors(victims)
        until(lambda: len(rank_processes(server)) == 2)
        victims = family(server)
        victims[0].kill()
        assert not survivors(victims)
        victims = until(lambda: len(rank_processes(server)) == 2 and family(server))
        server.kill()
        assert not survivors(victims)
    with serving(tmp_path, ranks=3), wa.Client(tmp_path) as client:
        client.stop()
    with pytest.raises(wa.ServiceError, match="no service is running"):
        client.jobs()
    with serving(tmp_path, ranks=1), client:
        assert client.result(job).iterations == 4000
        assert l1(client.result(job).mass, EXACT) + l1(client.result(behind).mass, EXACT) < 1e-5


def test_a_job_that_keeps_killing_the_pool_fails(tmp_path):
    with serving(
        tmp_path, ranks=1, prelude="from wadmm.service import worker; worker.MOST_DEATHS = 2"
    ) as server:
        client = wa.Client(tmp_path)
        job = client.submit(ENDLESS)
        while client.status(job)["state"] != "failed":
            if client.status(job).get("progress"):
                for rank in rank_processes(server):
                    rank.kill()
        assert "killed the ranks 2 times" in client.status(job)["error"]
        assert l1(client.result(client.submit(GIBBS)).mass, EXACT) < 1e-5
        client.close()


def test_a_store_of_format_version_1_still_opens(tmp_path):
    shutil.copytree(Path(__file__).parent / "stored" / "service-1", tmp_path / "kept")
    (tmp_path / "kept").chmod(0o700)
    with serving(tmp_path / "kept", ranks=1), wa.Client(tmp_path / "kept") as client:
        (job,) = client.jobs()
        assert client.result(job["id"]).mean == pytest.approx(17.5, abs=0.02)


def has_ipv6():
    with suppress(OSError), socket.socket(socket.AF_INET6) as probe:
        probe.bind(("::1", 0))
        return True
    return False


def test_volumes_and_their_mask_keep_their_place(client):
    affine, scans = np.diag([2.0, -2, 3, 1]), np.random.default_rng(0).random((3, 6, 5, 4))
    for name, values in zip(("a", "b", "mask"), [*scans[:2], 1.0 * (scans[2] > 0.1)], strict=True):
        nibabel.save(nibabel.Nifti1Image(values, affine + np.eye(4, k=3) * 40), f"{name}.nii")
    served = client.result(client.submit({"barycenter": {"inputs": ["a.nii", "b.nii"], "mask": "mask.nii"}}))
    direct = wa.barycenter(["a.nii", "b.nii"], mask="mask.nii")
    assert l1(served.mass, direct.mass) < 1e-4
    assert np.array_equal(served.to_nifti().affine, nibabel.load("a.nii").affine)
    assert not served.mass[scans[2] <= 0.1].any()


@pytest.mark.parametrize(
    "host", ["127.0.0.1", pytest.param("[::1]", marks=pytest.mark.skipif(not has_ipv6(), reason="no IPv6"))]
)
def test_tcp_admits_only_listed_keys(host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    listen = "--listen", f"tcp://{host}:*"
    assert "needs a client's key" in python("-m", "wadmm", "serve", "--dir", "s", *listen).stderr
    assert (main(["keys", "listed"]), main(["keys", "unlisted"]), main(["keys", "listed"])) == (0, 0, 2)
    assert stat.S_IMODE(Path("listed.key_secret").stat().st_mode) == 0o600
    shutil.copy("listed.key", "s/clients")
    with serving("s", *listen, ranks=1) as server:
        address = server.greeting.split()[-1]
        with pytest.raises(wa.ServiceError, match="does not list this key"):
            wa.Client(address, "unlisted.key_secret", "s/server.key", timeout=1).submit(GIBBS)
        with zmq.Context() as context, context.socket(zmq.DEALER) as unencrypted:
            unencrypted.linger, unencrypted.ipv6 = 0, True
            unencrypted.connect(address)
            unencrypted.send_multipart(protocol.encode({"do": "stop"}))
            assert not unencrypted.poll(500)
        with wa.Client(address, "listed.key_secret", "s/server.key") as client:
            assert l1(client.result(client.submit(GIBBS)).mass, EXACT) < 1e-5
            assert len(client.jobs()) == 1
        listening = [c.laddr.ip for c in psutil.Process(server.pid).net_connections() if c.status == "LISTEN"]
        assert listening == [host.strip("[]")]


def test_a_dead_servers_socket_does_not_hang_a_client(tmp_path):
    with serving(tmp_path, ranks=1) as server:
        server.kill()
    with pytest.raises(wa.ServiceError, match="no service answered"):
        wa.Client(tmp_path, timeout=0.3).jobs()
