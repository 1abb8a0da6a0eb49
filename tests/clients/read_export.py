"""Reads the export in the folder named with each of its real clients, and prints what they saw."""

import json
import os
import re
import sys
from pathlib import Path

os.environ.update(MSWEA_CONFIGURED="true", MSWEA_SILENT_STARTUP="1", LITELLM_LOCAL_MODEL_COST_MAP="True")
os.environ["MSWEA_GLOBAL_CONFIG_DIR"] = os.path.abspath("mini")

import duckdb
from huggingface_hub import DatasetCard
from minisweagent.run.benchmarks import swebench as mini
from swebench.harness.utils import load_swebench_dataset, make_test_spec

folder = Path(sys.argv[1]).resolve()
card = DatasetCard((folder / "README.md").read_text())

load_lines = re.search(r"```python\n(.*?)```", card.text, re.DOTALL).group(1)
loaded = {}
exec(load_lines.replace("OWNER/NAME", str(folder)), loaded)  # noqa: S102

# Its own command loads and filters the rows; only running an agent on each is left out.
given_to_agents = []
mini.process_instance = lambda instance, *_: given_to_agents.append(instance)
for split in ("test", "verified"):
    mini.app(
        ["--subset", str(folder), "--split", split, "--output", "mini/out", "--model", "unused"], standalone_mode=False
    )

specs = [make_test_spec(row) for row in load_swebench_dataset(str(folder), "test")]
count = "SELECT sum(json_array_length(FAIL_TO_PASS))::BIGINT FROM read_parquet(?)"
seen = {
    "license": card.data.license,
    "splits": {split: loaded[split].to_list() for split in ("test", "verified") if split in loaded},
    "mini": [row["instance_id"] for row in given_to_agents],
    "swebench": {spec.instance_id: spec.FAIL_TO_PASS for spec in specs},
    "swebench_verified": [row["instance_id"] for row in load_swebench_dataset(str(folder), "verified")],
    "duckdb": duckdb.execute(count, [f"{folder}/data/*.parquet"]).fetchone()[0],
}
print("\n" + json.dumps(seen))
