"""Builds a wheel with the backend that is named first, and puts its compiled modules beside their sources."""

import importlib
import os
import sys
import tempfile
import zipfile

module, _, attribute = sys.argv[1].partition(":")
backend = importlib.import_module(module)
if attribute:
    backend = getattr(backend, attribute)
with (
    tempfile.TemporaryDirectory() as folder,
    zipfile.ZipFile(os.path.join(folder, backend.build_wheel(folder))) as wheel,
):
    for name in wheel.namelist():
        if name.endswith(".so") or ".so." in name:
            roots = [root for root in sys.argv[2:] if os.path.isdir(os.path.join(root, os.path.dirname(name)))]
            wheel.extract(name, (roots or sys.argv[2:])[0])
