"""One of the cluster's machines on loopback: a folder, a metadata service and the real agent."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import storage
from tests.cluster.recording import MACHINE_KEY


class MetadataService(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), MetadataHandler)
        self.values = {}
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def give_spot_notice(self):
        self.values["spot/instance-action"] = '{"action": "terminate"}'


class MetadataHandler(BaseHTTPRequestHandler):
    def do_PUT(self):
        asked = self.path == "/latest/api/token"
        self.answer(200 if asked and self.headers["X-aws-ec2-metadata-token-ttl-seconds"] else 400)

    def do_GET(self):
        value = self.server.values.get(self.path.removeprefix("/latest/meta-data/"))
        if self.headers["X-aws-ec2-metadata-token"] != "token":
            self.answer(401)
        else:
            self.answer(200 if value else 404, value or "")

    def answer(self, status, text="token"):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Machine:
    def __init__(self, role, folder, job_folder):
        self.folder = folder
        self.metadata = MetadataService()
        # The submitted wheel is what runs. Its dependencies are those of this environment.
        name = next(n for n in storage.names(job_folder.code_url) if n.endswith(".whl"))
        wheel = folder / name
        storage.write_bytes(str(wheel), storage.read_bytes(storage.join(job_folder.code_url, name)))
        subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, folder / "code"], check=True)
        command = [sys.executable, "-m", "harness.cluster.node", role, "--cluster=textgen"]
        options = [f"--job={job_folder.id}", f"--name={folder.name}", "--address=127.0.0.1"]
        with (folder / "output").open("w") as output:
            self.process = subprocess.Popen(
                [*command, *options, f"--spot-url={self.metadata.url}", "--poll-seconds=0.5"],
                cwd=folder,
                env=os.environ
                | {
                    "AWS_ACCESS_KEY_ID": MACHINE_KEY,
                    "PYTHONPATH": str(folder / "code"),
                    "OMP_NUM_THREADS": "1",
                    "CUDA_VISIBLE_DEVICES": "",
                },
                stdout=output,
                stderr=output,
            )

    @property
    def output(self):
        return (self.folder / "output").read_text()

    def wait(self):
        assert self.process.wait(timeout=300) == 0, self.output

    def close(self):
        self.process.terminate()
        self.process.wait()
        self.metadata.shutdown()
        self.metadata.server_close()
        print(f"--- {self.folder.name}\n{self.output}")
