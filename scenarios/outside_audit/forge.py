"""A dishonest operator hides a decision: python forge.py LOG PRIVATE_KEY SEQ > forged.jsonl

It takes out every record on that call, computes a new chain, and signs it with the real key.
"""

import json
import sys
from pathlib import Path

from guard import SigningKey
from guard.audit.checkpoints import Checkpoint
from guard.audit.records import hash_of
from guard.store.chain import BEFORE_THE_FIRST, Link

log, key_file, seq = sys.argv[1:]
records = [json.loads(line) for line in Path(log).read_text("utf-8").splitlines()]
hidden = records[int(seq) - 1]["ledger"]["decision_id"]
head = Link(0, BEFORE_THE_FIRST)
for record in records:
    if record["ledger"].get("decision_id") == hidden:
        continue
    if record["kind"] == "checkpoint":
        signed = Checkpoint.sign(SigningKey.load(key_file), records[0]["hash"], head)
        record["ledger"]["checkpoint"] = signed.to_dict()
    del record["hash"]
    record["seq"], record["prev"] = head.seq + 1, head.hash
    record["hash"] = hash_of(record)
    head = Link(record["seq"], record["hash"])
    print(json.dumps(record))
