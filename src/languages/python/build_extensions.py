"""Builds a wheel with the backend that is named first, and puts its compiled and generated modules beside their sources."""

import importlib
import os
import sys
import tempfile
import zipfile

module, _, attribute = sys.argv[1].partition(":")
backend = importlib.import_module(module)
if attribute:
    backend = getattr(backend, attribute)
with tempfile.TemporaryDirectory() as folder:
    wheel = zipfile.ZipFile(os.path.join(folder, backend.build_wheel(folder)))
    for name in wheel.namelist():
        roots = [root for root in sys.argv[2:] if os.path.isdir(os.path.join(root, os.path.dirname(name)))]
        is_generated = name.endswith(".py") and not any(os.path.exists(os.path.join(root, name)) for root in roots)
        if name.endswith(".so") or ".so." in name or is_generated:
            wheel.extract(name, (roots or sys.argv[2:])[0])
