"""Runs a shell on a terminal, uses Ctrl-C, Ctrl-Z and a resize in it, and prints all that it showed."""

import os
import pty
import select
import sys
import termios

pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
shown = b""


def press(keys: str, awaited: str) -> None:
    global shown
    start = len(shown)
    os.write(terminal, keys.encode())
    while awaited.encode() not in shown[start:]:
        if not select.select([terminal], [], [], 120)[0]:
            sys.exit(f"no {awaited!r} after {keys!r} in {shown!r}")
        shown += os.read(terminal, 4096)


SLEEPER = "sh -c 'echo $((6 * 7))nd; exec sleep 600'\n"
press("", "sandbox:")
press(SLEEPER, "42nd")
press("\x03", "sandbox:")
press("echo interrupted=$?\n", "interrupted=130")
press(SLEEPER, "42nd")
press("\x1a", "Stopped")
termios.tcsetwinsize(terminal, (31, 101))
press("until [ \"$(stty size)\" = '31 101' ]; do sleep 0.1; done; echo resized=$?\n", "resized=0")
press("kill -9 %1; wait; echo ended=$?\n", "ended=0")
# A plain `exit` is refused while the shell still counts the killed job as stopped.
os.write(terminal, b"exec sh -c 'exit 7'\n")
status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
echoes = bool(termios.tcgetattr(terminal)[3] & termios.ECHO)
print(f"{shown.decode()}\nstatus={status} echoes={echoes}")
