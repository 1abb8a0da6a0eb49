"""Loads each Harbor task in the folder named, and prints what Harbor saw."""

import json
import sys
from pathlib import Path

from harbor.models.task.task import Task

tasks = [Task(folder) for folder in Path(sys.argv[1]).iterdir() if Task.is_valid_dir(folder)]
seen = {}
for task in tasks:
    agent, verifier = task.config.agent.explicit_phase_policy(), task.config.verifier.explicit_phase_policy()
    network = [agent.network_mode, agent.allowed_hosts, verifier.network_mode]
    seen[task.name] = [task.instruction.strip(), task.config.environment.workdir, *network]
print(json.dumps(seen))
