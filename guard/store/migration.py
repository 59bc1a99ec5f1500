"""Opens a database as a store: makes the tables, or brings an older store up to date."""

import secrets

from guard.common.errors import StoreError
from guard.store import chain, schema
from guard.store.call_order import note_finishes, note_spellings
from guard.store.databases import STAMP, Database, Sql
from guard.store.keys import Keys
from guard.store.rekey import rekey

_SETTINGS = "SELECT name, value FROM sealguard"


def opened(database: Database, *, create: bool) -> dict[str, str]:
    """The store's settings.

    Opening an up-to-date store takes no lock, and no right but to read. A reader migrates nothing.
    """
    settings = dict[str, str]()
    has_settings = schema.HAS_SETTINGS[database.dialect]
    if database.read([(has_settings, ())])[0]:
        settings = dict(database.read([(_SETTINGS, ())])[0])
    if create:
        refuse_a_backup(settings)
    if create and _version(settings) < len(schema.MIGRATIONS):
        # One transaction, so that a migration that is killed has changed nothing.
        with database.locked(is_migration=True) as sql:
            settings = _migrate(sql, database)
    if not _version(settings):
        raise StoreError("the database holds no Sealguard store")
    [[(database.stamp,)]] = database.read([(STAMP, ())])
    return settings


def keys_of(settings: dict[str, str], database: Database) -> Keys:
    return Keys(bytes.fromhex(settings["salt"]), database.key_file)


def refuse_a_backup(settings: dict[str, str]) -> None:
    """Deciding on one would silently forget all that was spent since."""
    if "backup_time" in settings:
        raise StoreError("this is a backup; make a store from it with `guard store restore`")


def _version(settings: dict[str, str]) -> int:
    if (version := int(settings.get("schema_version", 0))) > len(schema.MIGRATIONS):
        raise StoreError(f"the store has schema version {version}; upgrade Sealguard to open it")
    return version


def _migrate(sql: Sql, database: Database) -> dict[str, str]:
    sql.run("CREATE TABLE IF NOT EXISTS sealguard (name TEXT PRIMARY KEY, value TEXT)")
    settings = dict(sql.all(_SETTINGS))
    if (version := _version(settings)) == len(schema.MIGRATIONS):
        return settings
    settings = {"salt": secrets.token_hex(32), "store_id": secrets.token_hex(16), **settings}
    for statement in schema.statements(database.dialect, version):
        sql.run(statement)
    if version == 1:
        rekey(sql, keys_of(settings, database))
        note_finishes(sql)
        note_spellings(sql)
        # That release could start a new log, and an auditor must know that it isn't the first.
        if (head := chain.head(sql.log)).seq == 0:
            sql.log.add(chain.place(chain.entry("inherited", {}, {}), head))
    sql.resume_numbers()
    settings["schema_version"] = str(len(schema.MIGRATIONS))
    sql.run("DELETE FROM sealguard")
    sql.run_for_each("INSERT INTO sealguard VALUES (?, ?)", settings.items())
    return settings
