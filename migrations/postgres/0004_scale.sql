-- The changes of ../sqlite/0004_scale.sql, which says what they are for.
ALTER TABLE releases ADD COLUMN stable_rank TEXT COLLATE "C" NOT NULL DEFAULT '';
UPDATE releases SET stable_rank = v.stable_rank FROM versions v
WHERE v.repository = releases.repository AND v.tag = releases.tag AND v.stable_rank IS NOT NULL;
CREATE INDEX releases_by_rank ON releases (repository, stable_rank, published_at);
DROP INDEX releases_by_manifest;
CREATE INDEX releases_by_manifest ON releases (repository, digest, stable_rank, published_at);

-- The number of the next row of `changes`. The lock lasts until the commit, so rows become visible
-- in the order of their numbers, and a reader of the change feed never skips one. The function is
-- volatile so that its second statement sees what was committed while the first one waited.
CREATE FUNCTION next_change() RETURNS BIGINT VOLATILE LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('mcpdepot changes'), hashtext(current_schema()));
    RETURN (SELECT COALESCE(MAX(sequence), 0) + 1 FROM changes);
END
$$;
