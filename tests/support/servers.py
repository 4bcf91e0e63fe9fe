"""Start the real server on a free port of the loopback address, and ask it."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from laddernmt_fairseq.base.installation import LIGHT_EXTRAS, WHOLE_ONLY
from laddernmt_fairseq.store import folders
from tests.support.commands import PYTHON
from tests.support.paths import STORED

MODEL = STORED / "native_model"
JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@dataclass
class Server:
    process: subprocess.Popen
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def send(self, method, path, body=None, headers=JSON):
        """Return the status, the JSON of the answer, and its headers."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, path, body, headers)
            return read_answer(connection.getresponse())

    def post(self, path, **parameters):
        return self.send("POST", path, json.dumps(parameters))[:2]

    def translate(self, q, source="en", target="de", **parameters):
        status, answer = self.post("/translate", q=q, source=source, target=target, **parameters)
        assert status == 200, answer
        return answer

    def connect(self, start=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=120)
        connection.sendall(start)
        return connection


def read_answer(response):
    return response.status, json.loads(response.read() or "null"), response.headers


def receive(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return read_answer(response)


def renamed(tmp_path, *langs):
    """A copy of a stored model, with other names for English and German."""
    copy, names = tmp_path / "-".join(langs), dict(zip(("en", "de"), langs, strict=True))
    copy.mkdir()
    for path in (MODEL.parent / "model").iterdir():
        parts = [("-".join(names.get(lang, lang) for lang in part.split("-"))) for part in path.name.split(".")]
        shutil.copy(path, copy / ".".join(parts))
    folders.write_manifest(replace(folders.describe(copy, "model", list(langs)), version=1), copy)
    return copy


@contextmanager
def serving(*args, **variables):
    """The server runs without the modules that a light install or Windows lacks."""
    without = [*WHOLE_ONLY, *LIGHT_EXTRAS, "fcntl"]
    script = f"import sys; sys.modules.update(dict.fromkeys({without})); from laddernmt_fairseq.cli import main; main()"
    env = {name: value for name, value in os.environ.items() if name != "LADDERNMT_API_KEYS"} | variables
    command = [PYTHON, "-c", script, "serve", *map(str, args), "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            log = ""
            while not (found := re.search(r"http://127\.0\.0\.1:(\d+)\n", log)):
                assert (line := process.stderr.readline()), log
                log += line
            yield Server(process, int(found[1]))
        finally:
            process.kill()
