"""Start the real commands from a process that has already imported torch and fairseq.

That import takes 8 seconds, and the tests start over a hundred commands. Run as `warm.py SOCKET`, this file is the
server, which forks for each command. Run as `warm.py SOCKET TOOL ARGS...`, it is a client that stands in for the tool.
The command gets the client's streams, environment, signals and limit on file size. The plugin itself is never imported
ahead.
"""

import atexit
import json
import os
import resource
import signal
import socket
import sys
import threading
from contextlib import suppress

BIN = os.path.dirname(sys.executable)
TOOLS = ["python", "laddernmt", "torchrun", "sacrebleu"]
TOOLS += [f"fairseq-{name}" for name in ("preprocess", "train", "hydra-train", "validate", "generate", "interactive")]
SIGNALS = signal.SIGINT, signal.SIGHUP, signal.SIGTERM
MAX_FILES = 200


def call(address, tool, args):
    args = args[1:] if args[:1] == ["-u"] else args
    # A child of multiprocessing finds its pipes by their numbers, which only 0, 1 and 2 keep.
    is_script = args[:1] == ["-c"] and not args[1].startswith("from multiprocessing")
    if tool == "python" and not (is_script or args[:1] == ["-m"]):
        os.execv(sys.executable, [sys.executable, *args])
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"."], list(inherited_files()))
        command = [tool, args, dict(os.environ), os.getcwd(), resource.getrlimit(resource.RLIMIT_FSIZE)]
        connection.sendall(json.dumps(command).encode() + b"\n")
        connection.recv(1)  # It has started.
        for number in SIGNALS:
            signal.signal(number, lambda number, _: connection.send(bytes([number])))
        sys.exit(int(connection.recv(16)))


def inherited_files():
    """Beside the streams there may be a lock, which must last as long as the command."""
    for number in range(MAX_FILES):
        with suppress(OSError):
            if os.get_inheritable(number):
                yield number


def serve(address):
    """Returns only in a forked process, with the command that it is to run."""
    import gc
    import logging
    import select

    with socket.create_server(address, family=socket.AF_UNIX) as server:
        print("listening", flush=True)
        gc.disable()
        import fairseq  # noqa: F401
        import torch._dynamo  # noqa: F401  (optimisers import it)

        speed_up_hydra()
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


def speed_up_hydra():
    """Spare each of fairseq's commands a second: Hydra copies all its configs, and parses 300 flags anew."""
    from copy import copy

    from fairseq import options
    from fairseq.dataclass.utils import convert_namespace_to_omegaconf
    from hydra.core.config_store import ConfigStore
    from hydra.core.global_hydra import GlobalHydra
    from hydra.core.override_parser.overrides_parser import OverridesParser

    parse, parsed = OverridesParser.parse_rule, {}

    def parse_once(parser, *words):
        if words not in parsed:
            parsed[words] = parse(parser, *words)
        return copy(parsed[words])

    OverridesParser.parse_rule = parse_once
    ConfigStore.__deepcopy__ = lambda store, _: store  # It copies each config that it hands out anyway.
    convert_namespace_to_omegaconf(options.parse_args_and_arch(options.get_training_parser(), ["data", "-a=lstm"]))
    GlobalHydra.instance().clear()


def supervise(connection):
    """Fork the command, pass signals on to it, report how it ends, and end it if its client dies."""
    streams = socket.recv_fds(connection, 1, MAX_FILES)[1][:3]
    command = json.loads(connection.makefile().readline())
    # In a background job or under nohup, the tests find these ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    if (worker := os.fork()) == 0:
        connection.close()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        return command

    def follow_client():
        with suppress(OSError):
            while numbers := connection.recv(1):
                os.kill(worker, numbers[0])
        with suppress(OSError):
            os.kill(worker, signal.SIGKILL)

    with suppress(OSError):
        connection.sendall(b".")
    threading.Thread(target=follow_client, daemon=True).start()
    try:
        connection.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))
    finally:
        os._exit(0)


def become(tool, args, env, cwd, max_file_size):
    import runpy
    import tempfile

    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    resource.setrlimit(resource.RLIMIT_FSIZE, max_file_size)
    tempfile.tempdir = None  # The server has looked it up.
    sys.executable = os.path.join(os.path.dirname(sys.argv[1]), "python")
    if tool == "python" and args[0] == "-c":
        sys.argv = ["-c", *args[2:]]
        exec(args[1], {"__name__": "__main__"})
    elif tool == "python":
        sys.argv = args[1:]
        runpy.run_module(args[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = [tool, *args]
        runpy.run_path(os.path.join(BIN, tool), run_name="__main__")


def serve_and_run(address):
    """A command ends as in any Python, but without taking torch's modules apart, which takes half a second."""
    status = 1

    @atexit.register  # Handlers run in reverse order, so this is the last.
    def leave():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    try:
        become(*serve(address))
        status = 0
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            status = stop.code or 0
        raise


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
        serve_and_run(sys.argv[1])
