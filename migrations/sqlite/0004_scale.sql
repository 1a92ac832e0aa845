-- The rank of `versions`, or '' for any other tag. With it, the catalogue reads only the highest
-- and the newest few of a repository's tags.
ALTER TABLE releases ADD COLUMN stable_rank TEXT NOT NULL DEFAULT '';
UPDATE releases SET stable_rank = COALESCE((SELECT v.stable_rank FROM versions v
    WHERE v.repository = releases.repository AND v.tag = releases.tag), '');
CREATE INDEX releases_by_rank ON releases (repository, stable_rank, published_at);
DROP INDEX releases_by_manifest;
CREATE INDEX releases_by_manifest ON releases (repository, digest, stable_rank, published_at);
