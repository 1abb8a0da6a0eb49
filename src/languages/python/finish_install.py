"""Links a new virtual environment to the checkout, and gives it bytecode.

It is read-only when tests run, so nothing could be compiled then. Bytecode is kept in
the folder named by the argument: a file that many environments share is compiled once.
"""

import hashlib
import importlib.util
import os
import py_compile
import sys
import sysconfig
import warnings
from contextlib import suppress

LINK = "import os, site; site.addsitedir(os.environ.get('FORESIGHT_SITE', '/opt/foresight/site'))\n"


def add_bytecode(source: str, name: str, store: str) -> None:
    with open(source, "rb") as file:
        digest = hashlib.sha256(file.read())
    # Bytecode is valid for one interpreter, and one modification time of its source.
    digest.update(ascii((name, int(os.stat(source).st_mtime), sys.version)).encode())
    stored = os.path.join(store, digest.hexdigest())
    if not os.path.exists(stored):
        py_compile.compile(source, cfile=stored, dfile=name, doraise=True)
    target = importlib.util.cache_from_source(source)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        os.link(stored, target)
    except OSError:
        py_compile.compile(source, dfile=name, doraise=True)


def main() -> None:
    warnings.simplefilter("ignore")
    packages = sysconfig.get_paths()["purelib"]
    with open(os.path.join(packages, "foresight.pth"), "w") as file:
        file.write(LINK)
    # Comes before the checkout on the path, so that a file of this name there never runs.
    with open(os.path.join(packages, "sitecustomize.py"), "a"):
        pass
    for folder, subfolders, names in os.walk(packages):
        subfolders[:] = [name for name in subfolders if name != "tests"]
        for name in names:
            source = os.path.join(folder, name)
            if name.endswith(".py"):
                with suppress(py_compile.PyCompileError):
                    add_bytecode(source, os.path.relpath(source, packages), sys.argv[1])


if __name__ == "__main__":
    main()
