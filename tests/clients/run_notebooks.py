"""Executes each notebook named, and prints the text and the number of plots that each gave."""

import json
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

results = {}
for path in map(Path, sys.argv[1:]):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    NotebookClient(notebook, timeout=900, startup_timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    results[path.stem] = {
        "text": "".join(output.get("text", "") for output in outputs),
        "plots": sum("image/png" in output.get("data", {}) for output in outputs),
    }
print(json.dumps(results))
