"""Runs one row's `eval_script` in a checkout, and prints whether SWE-bench's grader calls it resolved."""

import json
import shlex
import subprocess
import sys

from swebench.harness.grading import get_eval_report
from swebench.harness.utils import load_swebench_dataset, make_test_spec

dataset, instance_id, checkout = sys.argv[1:]
(row,) = load_swebench_dataset(dataset, "test", [instance_id])
spec = make_test_spec(row)
script = spec.eval_script.replace("cd /testbed", "cd " + shlex.quote(checkout), 1)
prediction = {"instance_id": instance_id, "model_patch": row["patch"], "model_name_or_path": "gold"}


def is_resolved():
    with open("eval.log", "w") as log:
        subprocess.run(["bash", "-c", script], stdout=log, check=False)
    return get_eval_report(spec, prediction, "eval.log", True)[instance_id]["resolved"]


before = is_resolved()
subprocess.run(["git", "apply"], input=row["patch"].encode(), cwd=checkout, check=True)
print(json.dumps({"without_patch": before, "with_patch": is_resolved()}))
