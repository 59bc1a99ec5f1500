"""The commit, as PostgreSQL runs it. It is a part of the schema's version 2."""

from guard.store.databases import OTHER_STORE, STAMP

LOCK = """
-- Locks each [key, version read, step] in the order given, and returns the keys that have moved.
-- A step of 1 writes the key, 0 only keeps everyone else out, and null keeps writers out.
CREATE FUNCTION sealguard_lock(keys jsonb) RETURNS text[]
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
  wanted text; seen bigint; step int; today bigint; moved text[] := '{}';
BEGIN
  FOR wanted, seen, step IN SELECT it->>0, it->>1, it->>2 FROM jsonb_array_elements(keys) it LOOP
    today := NULL;
    IF step IS NULL THEN
      SELECT version INTO today FROM versions WHERE key = wanted FOR SHARE;
    END IF;
    IF today IS NULL THEN
      INSERT INTO versions VALUES (wanted, coalesce(step, 0))
        ON CONFLICT (key) DO UPDATE SET version = versions.version + excluded.version
        RETURNING version - coalesce(step, 0) INTO today;
    END IF;
    IF today <> seen THEN
      moved := moved || wanted;
    END IF;
  END LOOP;
  RETURN moved;
END $$
"""

COMMIT = f"""
-- Returns a row for each member: nulls if it is committed, or else its error. That is SG001, with
-- the keys, for a conflict. A member that fails leaves nothing behind, and harms no other.
CREATE FUNCTION sealguard_commit(stamp text, members jsonb)
RETURNS TABLE (code text, detail text) LANGUAGE plpgsql AS $$
DECLARE
  member jsonb; moved text[]; drawn bigint; change text;
BEGIN
  IF stamp <> ({STAMP}) THEN
    RAISE '{OTHER_STORE}';
  END IF;
  FOR member IN SELECT jsonb_array_elements(members) LOOP
    code := NULL; detail := NULL;
    BEGIN
      -- This fails if the sender has given up on the answer, and taken the token itself.
      INSERT INTO commits VALUES (member->>'token', TRUE);
      moved := sealguard_lock(member->'keys');
      IF cardinality(moved) > 0 THEN
        RAISE SQLSTATE 'SG001' USING MESSAGE = array_to_string(moved, ' ');
      END IF;
      drawn := nextval('numbers');
      FOR change IN SELECT jsonb_array_elements_text(member->'statements') LOOP
        EXECUTE change USING drawn;
      END LOOP;
      INSERT INTO pending
        SELECT drawn, place, it->>0, it->>1, it->>2, it->>3, it->>4, it->>5, it->>6
        FROM jsonb_array_elements(member->'entries') WITH ORDINALITY AS entries (it, place);
    EXCEPTION WHEN OTHERS THEN
      code := SQLSTATE; detail := SQLERRM;
    END;
    RETURN NEXT;
  END LOOP;
END $$
"""
