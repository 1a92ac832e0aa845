-- The changes of ../sqlite/0005_search.sql, which says what they are for.
CREATE TABLE search_documents (
    repository TEXT COLLATE "C" NOT NULL PRIMARY KEY REFERENCES repositories,
    revision   BIGINT NOT NULL,
    document   TEXT COLLATE "C",
    withdrawn  BIGINT NOT NULL DEFAULT 0,
    remote     BIGINT NOT NULL DEFAULT 0,
    confined   BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX search_documents_by_revision ON search_documents (revision, repository);
INSERT INTO search_documents (repository, revision) SELECT repository, 0 FROM listings;

CREATE TABLE embeddings (
    repository TEXT COLLATE "C" NOT NULL REFERENCES search_documents,
    model      TEXT COLLATE "C" NOT NULL,
    vectors    TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (repository, model)
);

DROP TABLE passages;
DROP FUNCTION plain, wanted;
DROP TEXT SEARCH CONFIGURATION stems;
DROP TEXT SEARCH DICTIONARY stems;
DROP INDEX listings_by_namespace;
