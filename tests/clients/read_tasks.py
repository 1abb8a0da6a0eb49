"""Loads each Harbor task in the folder named, and prints what Harbor saw."""

import json
import sys
from pathlib import Path

from harbor.models.task.task import Task

tasks = [Task(folder) for folder in Path(sys.argv[1]).iterdir() if Task.is_valid_dir(folder)]
print(json.dumps({task.name: [task.instruction.strip(), task.config.environment.workdir] for task in tasks}))
