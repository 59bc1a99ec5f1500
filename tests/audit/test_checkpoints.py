import base64
import json
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from guard import SigningKey
from guard.audit.checkpoints import Checkpoint
from guard.audit.signer import Signer
from guard.common.keys import public_key
from guard.store import SqlStore, chain
from tests.audit.logs import KEY, rechain

TRUSTED = "--key", KEY.public_key


@pytest.fixture
def key_file(tmp_path):
    KEY.save(tmp_path / "audit.pem")
    return tmp_path / "audit.pem"


@pytest.fixture
def signed(audit, export, pay, key_file, tmp_path):
    """Policy, programs, outline, allow, checkpoint, outline, deny, checkpoint."""
    store, kept = f"sqlite:///{tmp_path}/guard.db?synchronous=normal", tmp_path / "kept.jsonl"
    lines = []
    for amount in (1, 200):
        pay(store, amount)
        lines.append(audit("checkpoint", "--store", store, "--key", key_file).stdout)
    kept.write_text("".join(lines))
    return SimpleNamespace(store=store, records=export(store), kept=kept)


def change(store, sql):
    with closing(SqlStore(store)) as opened, opened.locked() as transaction:
        transaction.run(sql)


def fails_with(result, said):
    assert result.exit_code == 1, result.output
    assert said in result.output


def test_a_checkpoint_signs_the_head_as_documented(audit, export, pay, store, key_file):
    [decision] = pay(store, 1)
    [line] = audit("checkpoint", "--store", store, "--key", key_file).stdout.splitlines()
    kept, records = json.loads(line), export(store)
    assert records[-1]["ledger"]["checkpoint"] == kept
    signed = {"log": records[0]["hash"], **decision.audit, "time": kept["time"]}
    text = json.dumps(signed, sort_keys=True, separators=(",", ":"))
    signature = base64.urlsafe_b64decode(kept["signature"] + "==")
    public_key(KEY.public_key).verify(signature, f"sealguard audit checkpoint v1\n{text}".encode())
    result = audit("verify", "--store", store, *TRUSTED, "--strict")
    assert result.exit_code == 0
    assert "signed up to seq 4" in result.stdout


def test_an_unsigned_tail_is_reported_and_fails_if_strict(audit, pay, signed):
    pay(signed.store, 3, 4)
    result = audit("verify", "--store", signed.store, *TRUSTED)
    assert result.exit_code == 0
    assert "no checkpoint covers the last 2 records" in result.stdout
    fails_with(audit("verify", "--store", signed.store, *TRUSTED, "--strict"), "seq 9 to 10: unsi")


def test_a_rewritten_log_is_caught(audit, signed):
    signed.records[6]["ledger"]["decision"] = "allow"
    fails_with(audit("verify", "-", *TRUSTED, input=rechain(signed.records)), "8: rewritten")


def test_a_log_stripped_of_its_checkpoints_fails(audit, signed):
    stripped = rechain([each for each in signed.records if each["kind"] != "checkpoint"])
    assert audit("verify", "-", input=stripped).exit_code == 0
    fails_with(audit("verify", "-", *TRUSTED, input=stripped), "no valid checkpoint")


def test_a_checkpoint_moved_onto_a_rewritten_log_is_forged(audit, signed):
    signed.records[6]["ledger"]["decision"] = "allow"
    signed.records[7]["ledger"]["checkpoint"]["hash"] = rechain(signed.records)[6]["hash"]
    fails_with(audit("verify", "-", *TRUSTED, input=rechain(signed.records)), "8: forged")


def test_another_key_counts_only_if_it_is_given(audit, signed):
    other, head = SigningKey.generate(), chain.Link(7, signed.records[6]["hash"])
    checkpoint = Checkpoint.sign(other, signed.records[0]["hash"], head)
    signed.records[7]["ledger"]["checkpoint"] = checkpoint.to_dict()
    records = rechain(signed.records)
    fails_with(audit("verify", "-", *TRUSTED, input=records), "8: unknown key")
    assert audit("verify", "-", *TRUSTED, "--key", other.public_key, input=records).exit_code == 0


def test_only_a_kept_checkpoint_shows_that_the_end_was_cut(audit, signed):
    with_kept = "verify", "-", *TRUSTED, "--checkpoint", signed.kept
    assert audit(*with_kept, "--strict", input=signed.records).exit_code == 0
    unaided = audit("verify", "-", *TRUSTED, "--strict", input=signed.records[:5])
    assert unaided.exit_code == 0
    assert "records cut from the end can't be noticed" in unaided.stdout
    fails_with(audit(*with_kept, input=signed.records[:5]), "shortened: it ends at seq 5, but had")
    fails_with(audit(*with_kept, input=""), "shortened")


def test_a_kept_checkpoint_shows_a_log_that_was_cut_and_grew_again(audit, pay, signed, key_file):
    change(signed.store, "DELETE FROM audit WHERE seq > 5")
    pay(signed.store, 5, 6, 7)
    assert audit("checkpoint", "--store", signed.store, "--key", key_file).exit_code == 0
    result = audit("verify", "--store", signed.store, *TRUSTED, "--checkpoint", signed.kept)
    fails_with(result, "rewritten: the log up to here is not the one signed")


def test_a_kept_checkpoint_of_another_log(audit, signed, records):
    result = audit("verify", "-", *TRUSTED, "--checkpoint", signed.kept, input=records)
    fails_with(result, "the checkpoint is of another log")


def test_kept_checkpoints_as_people_save_them(audit, signed):
    text = signed.kept.read_text()
    arguments = "verify", "--store", signed.store, *TRUSTED, "--checkpoint", signed.kept
    signed.kept.write_bytes(("\ufeff" + text.replace("\n", "\r\n\r\n")).encode())
    assert audit(*arguments).exit_code == 0
    signed.kept.write_text(text.replace('"seq":7', '"seq":6'))
    fails_with(audit(*arguments), "the kept checkpoint of seq 6: forged")
    for content, said in [("\n", "holds no checkpoint"), (text + "{}", ":3: not a checkpoint")]:
        signed.kept.write_text(content)
        result = audit(*arguments)
        assert (result.exit_code, said in result.stderr) == (2, True)


@pytest.mark.parametrize("seq", [8, 9])
def test_a_broken_chain_is_not_signed(audit, export, pay, signed, key_file, seq):
    pay(signed.store, 3, 4)
    change(signed.store, f"DELETE FROM audit WHERE seq = {seq}")
    result = audit("checkpoint", "--store", signed.store, "--key", key_file)
    fails_with(result, f"seq {seq}: missing")
    assert not result.stdout
    assert export(signed.store)[-1]["seq"] == 10


def test_a_running_signer_skips_an_idle_log_and_refuses_a_shortened_one(pay, store):
    pay(store, 1)
    faults = []
    with closing(SqlStore(store)) as opened:
        signer = Signer(opened, KEY, faults.append)
        assert signer.sign().seq == 4
        assert (signer.sign(), faults) == (None, [])
        change(store, "DELETE FROM audit WHERE seq > 2")
        assert signer.sign() is None
    assert [fault.kind for fault in faults] == ["shortened"]


@pytest.mark.parametrize(
    ("amounts", "said"), [((), "shortened"), ((1, 1, 1), "rewritten"), ((1, 1, 1, 1), "rewritten")]
)
def test_a_signer_that_kept_its_output_signs_no_log_that_was_stripped_of_it(
    audit, pay, signed, key_file, amounts, said
):
    sign = "checkpoint", "--store", signed.store, "--key", key_file, "--checkpoint", signed.kept
    assert json.loads(audit(*sign).stdout)["seq"] == 8
    change(signed.store, "DELETE FROM audit WHERE seq > 4")
    pay(signed.store, *amounts)
    fails_with(refused := audit(*sign), said)
    assert not refused.stdout


def test_every_keeps_signing(audit, pay, signed, key_file):
    arguments = ["checkpoint", "--store", signed.store, "--key", key_file, "--every", "0.05"]
    command = [sys.executable, "-m", "guard", "audit", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as signer:
        try:
            assert json.loads(signer.stdout.readline())["seq"] == 8
            [decision] = pay(signed.store, 3)
            assert json.loads(signer.stdout.readline())["hash"] == decision.audit["hash"]
        finally:
            signer.kill()
    assert audit("verify", "--store", signed.store, *TRUSTED, "--strict").exit_code == 0


def test_mistakes_in_the_options(audit, key_file, tmp_path):
    SqlStore(store := f"sqlite:///{tmp_path}/empty.db").close()
    for arguments, said in [
        (["checkpoint", "--key", key_file], "the log is empty"),
        (["checkpoint", "--key", key_file, "--every", "nan"], "more than 0 seconds"),
        (["checkpoint", "--key", tmp_path / "none.pem"], "can't read the key"),
        (["verify", "--key", key_file], "not a public key"),
        (["verify", "--strict"], "need --key"),
    ]:
        result = audit(*arguments, "--store", store)
        assert (result.exit_code, said in result.stderr) == (2, True)
