"""Downloads a revision of a dataset from the Hub at HF_ENDPOINT, and prints where to."""

import json
import sys

from huggingface_hub import snapshot_download

print(json.dumps(snapshot_download(sys.argv[1], repo_type="dataset", revision=sys.argv[2])))
