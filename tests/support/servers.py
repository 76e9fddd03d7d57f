"""Real servers on loopback, started by the tests. Each can be stopped, frozen and restarted."""

import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from support.processes import descendants, missing, wait_until

# In a URL its last character must be percent-encoded. Tests search for the part before it.
SECRET = "hunter2hunter2"
PASSWORD, _IN_URL = f"{SECRET}@", f"{SECRET}%40"
_handed_out = set()


def free_port():
    """Below the range of outgoing connections, so that it stays free during a restart."""
    # Each of pytest's processes has its own ports, since a server takes a while to bind them.
    own = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    while True:
        port = random.SystemRandom().randrange(15000 + own % 16, 32000, 16)
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            if port not in _handed_out:
                _handed_out.add(port)
                return port


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def send_signal(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


@contextmanager
def frozen(pid):
    """Stops a process and all below it. Their sockets stay open, and nothing answers."""
    os.kill(pid, signal.SIGSTOP)
    family = [pid, *descendants(pid)]
    send_signal(family, signal.SIGSTOP)
    try:
        yield
    finally:
        send_signal(family, signal.SIGCONT)


def write_certificates(folder):
    """Writes ca.pem, and server.pem with server.key, which are good for 127.0.0.1 alone."""
    program = shutil.which("openssl") or missing("openssl", "apt-get install openssl")
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for arguments in (
        "-subj /CN=test-ca -keyout ca.key -out ca.pem -addext keyUsage=critical,keyCertSign",
        "-subj /CN=test -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE",
    ):
        command = [program, *new.split(), *arguments.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return Path(folder) / "ca.pem"


def _quick_folder(prefix):
    """In memory where there is room: deleting a database from a disk takes most of a second."""
    memory = Path("/dev/shm")
    roomy = os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > 3 << 30
    return Path(tempfile.mkdtemp(prefix=prefix, dir=memory if roomy else None))


def _unprivileged(folder):
    """Popen's options for a server that refuses to run as root. It is given the folder."""
    if os.getuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    for path in (folder, *folder.iterdir()):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid}


class Server:
    stop_signal = signal.SIGKILL

    def _launch(self, command, ready, **options):
        log = self.folder / f"{type(self).__name__.lower()}.log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdout=output, stderr=output, **options
            )

        def up():
            assert self.process.poll() is None, log.read_text()[-2000:]
            return ready()

        try:
            wait_until(up, type(self).__name__)
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def frozen(self):
        return frozen(self.process.pid)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Redis(Server):
    """Keeps nothing over a restart. A `secured` one wants a password, and has a TLS port too."""

    def __init__(self, folder=None, secured=False):
        self.program = shutil.which("redis-server") or missing(
            "redis-server", "apt-get install redis-server"
        )
        self.folder = folder or Path(tempfile.mkdtemp(prefix="trtq-redis-"))
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        if secured:
            self.ca, tls_port = write_certificates(self.folder), free_port()
            self.url = f"redis://:{_IN_URL}@127.0.0.1:{self.port}/0"
            self.tls_url = f"rediss://:{_IN_URL}@127.0.0.1:{tls_port}/0?ssl_ca_certs={self.ca}"
            self._options += [
                *("--requirepass", PASSWORD, "--tls-port", str(tls_port)),
                *("--tls-cert-file", "server.pem", "--tls-key-file", "server.key"),
                *("--tls-auth-clients", "no"),
            ]
        self.start()

    def start(self):
        self._launch([self.program, *self._options], lambda: listens(self.port))


class Postgres(Server):
    stop_signal = signal.SIGQUIT  # As abrupt as a crash: the next start replays the log.

    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = debian[-1] if debian else shutil.which("initdb")
        self.programs = Path(initdb or missing("PostgreSQL", "apt-get install postgresql")).parent
        self.folder, self.port = _quick_folder("trtq-postgres-"), free_port()
        self.ca = write_certificates(self.folder)
        (self.folder / "password").write_text(PASSWORD)
        self._as = _unprivileged(self.folder)
        options = "-D data -U trtq -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
        subprocess.run(
            [self.programs / "initdb", *options.split()],
            cwd=self.folder,
            check=True,
            capture_output=True,
            **self._as,
        )
        self.start()

    def start(self):
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "shared_buffers": "16MB",
            "ssl": "on",
            "ssl_cert_file": self.folder / "server.pem",
            "ssl_key_file": self.folder / "server.key",
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        self._launch([self.programs / "postgres", "-D", "data", *options], self._ready, **self._as)

    def _ready(self):
        import psycopg

        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True
        return False

    def _url(self, name):
        return f"postgresql://trtq:{_IN_URL}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        import psycopg

        name = f"test_{os.urandom(6).hex()}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)


class PgBouncer(Server):
    """In transaction mode, with one server session that all its clients take turns in."""

    def __init__(self, postgres):
        found = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        self.program = found or missing("pgbouncer", "apt-get install pgbouncer")
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="trtq-pgbouncer-")), free_port()
        self._postgres = postgres
        (self.folder / "users").write_text(f'"trtq" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )
        self._as = _unprivileged(self.folder)
        self.start()

    def start(self):
        self._launch([self.program, "pgbouncer.ini"], lambda: listens(self.port), **self._as)

    def new_database(self):
        return self._postgres.new_database().replace(f":{self._postgres.port}/", f":{self.port}/")


class S3(Server):
    """SeaweedFS. `environment` has a key and an endpoint, so a client looks nowhere else."""

    def __init__(self):
        self.program = shutil.which("weed") or missing("SeaweedFS", "scripts/get-servers")
        self.folder = Path(tempfile.mkdtemp(prefix="trtq-s3-"))
        self.ca = write_certificates(self.folder)
        parts = ("master", "volume", "filer", "s3")
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        self._ports = {name: free_port() for name in [*names, "s3.port.https"]}
        self.tls_endpoint = f"https://127.0.0.1:{self._ports['s3.port.https']}"
        self.environment = {
            "AWS_ACCESS_KEY_ID": "trtq",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
            "AWS_REGION": "us-east-1",
        }
        self.start()

    def start(self):
        settings = self._ports | {
            "dir": self.folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.raftHashicorp": "true",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 64,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": self.folder / "filer.sock",
            "s3": "true",
            "s3.ip.bind": "127.0.0.1",
            "s3.port.iceberg": 0,
            "s3.localSocket": self.folder / "s3.sock",
            "s3.cert.file": "server.pem",
            "s3.key.file": "server.key",
        }
        options = [f"-{name}={value}" for name, value in settings.items()]
        command = [self.program, "server", *options]
        self._launch(command, self._ready, env=os.environ | self.environment)

    def _ready(self):
        """The first upload makes the bucket. A new server stalls on the second for some 13 s."""
        from obstore.exceptions import BaseError
        from obstore.store import S3Store

        if listens(self._ports["s3.port"]) and listens(self._ports["s3.port.https"]):
            config = {name.lower(): value for name, value in self.environment.items()}
            bucket = S3Store("trtq", config=config, client_options={"allow_http": True})
            with suppress(BaseError, FileNotFoundError):
                return all(bucket.put(name, bytes(4096)) for name in ("one", "two"))
        return False

    def new_prefix(self):
        return f"s3://trtq/{os.urandom(6).hex()}"

    def close(self):
        super().close()
        for port in self._ports.values():  # No option moves these.
            for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                path.unlink(missing_ok=True)


def shared(config, kind, **options):
    """One server of a kind for each pytest process. A test that harms it must restore it."""
    servers = vars(config).setdefault("trtq_servers", {})
    if kind not in servers:
        servers[kind] = kind(**options)
        config.add_cleanup(servers[kind].close)
    return servers[kind]
