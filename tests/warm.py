"""Start the real commands from a process that has already imported torch and fairseq.

That import takes 8 seconds, and the tests start over a hundred commands. Run as `warm.py SOCKET`, this file is the
server, which forks for each command. Run as `warm.py SOCKET TOOL ARGS...`, it is a client that stands in for the tool.
The plugin itself is never imported ahead.
"""

import json
import os
import socket
import sys
import threading
from contextlib import suppress

BIN = os.path.dirname(sys.executable)
TOOLS = ["python", "laddernmt", "torchrun", "sacrebleu"]
TOOLS += [f"fairseq-{name}" for name in ("preprocess", "train", "hydra-train", "validate", "generate", "interactive")]


def call(address, tool, args):
    args = args[1:] if args[:1] == ["-u"] else args
    if tool == "python" and args[:1] != ["-m"]:
        os.execv(sys.executable, [sys.executable, *args])
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"."], [0, 1, 2])
        connection.sendall(json.dumps([tool, args, dict(os.environ), os.getcwd()]).encode() + b"\n")
        sys.exit(int(connection.recv(16)))


def serve(address):
    """Returns only in a forked process, with the command that it is to run."""
    import gc
    import logging
    import select
    import signal

    with socket.create_server(address, family=socket.AF_UNIX) as server:
        print("listening", flush=True)
        gc.disable()
        import fairseq  # noqa: F401
        import torch._dynamo  # noqa: F401  (optimisers import it)

        gc.freeze()
        gc.enable()
        logging.root.handlers.clear()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        # Standard input ends when the tests do.
        while sys.stdin not in select.select([server, sys.stdin], [], [])[0]:
            connection, _ = server.accept()
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return supervise(connection)
            connection.close()
    os._exit(0)


def supervise(connection):
    """Fork the command, report how it ends, and end it if its client dies."""
    streams = socket.recv_fds(connection, 1, 3)[1]
    command = json.loads(connection.makefile().readline())
    if (worker := os.fork()) == 0:
        connection.close()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        return command

    def end_with_client():
        with suppress(OSError):
            connection.recv(1)
            os.kill(worker, 9)

    threading.Thread(target=end_with_client, daemon=True).start()
    try:
        connection.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))
    finally:
        os._exit(0)


def become(tool, args, env, cwd):
    import runpy

    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.executable = os.path.join(os.path.dirname(sys.argv[1]), "python")
    if tool == "python":
        sys.argv = args[1:]
        runpy.run_module(args[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = [tool, *args]
        runpy.run_path(os.path.join(BIN, tool), run_name="__main__")


def start(folder):
    """Start the server, and fill `folder` with the stand-ins."""
    import shlex
    import subprocess

    address = str(folder / "socket")
    for tool in TOOLS:
        (folder / tool).write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, __file__, address, tool])} "$@"\n')
        (folder / tool).chmod(0o755)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("TORCH_", "PYTHONPATH"))}
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    server = subprocess.Popen([sys.executable, "-u", __file__, address], env=env, **pipes)
    assert server.stdout.readline()
    return server


if __name__ == "__main__":
    if len(sys.argv) > 2:
        call(sys.argv[1], sys.argv[2], sys.argv[3:])
    else:
        become(*serve(sys.argv[1]))
