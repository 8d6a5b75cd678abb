"""Runs its arguments on a real terminal, types at them, and prints what happened as JSON."""

import fcntl
import json
import os
import select
import struct
import subprocess
import sys
import termios

master, slave = os.openpty()
screen = b""


def resize(rows, cols):
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, cols, 0, 0))


def shows(text, seconds):
    global screen
    while text not in screen and select.select([master], [], [], seconds)[0]:
        screen += os.read(master, 65536)
    return text in screen


def type_until(keys, text, tries=1):
    for _ in range(tries):
        os.write(master, keys)
        if shows(text, 30 / tries):
            return
    child.terminate()
    sys.exit(f"no {text!r} in {screen!r}")


resize(31, 101)
before = termios.tcgetattr(slave)
child = subprocess.Popen(
    sys.argv[1:],
    stdin=slave,
    stdout=slave,
    stderr=slave,
    start_new_session=True,
    preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
)
type_until(b"", b"# ")
during = termios.tcgetattr(slave)
type_until(b"stty size\r", b"31 101")
resize(42, 132)
type_until(b"stty size\r", b"42 132", tries=30)
type_until(b"sh -c 'echo $((6*7))-asleep; exec sleep 99'\r", b"42-asleep")
type_until(b"\x03", b"^C")
type_until(b"echo status-$?\r", b"status-130")
os.write(master, b"exit 7\r")
print(
    json.dumps(
        {
            "code": child.wait(30),
            "wasRaw": not during[3] & termios.ICANON and not during[1] & termios.OPOST,
            "isRestored": termios.tcgetattr(slave) == before,
        }
    )
)
