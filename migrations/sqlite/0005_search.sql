-- Each server keeps the search index in memory, and builds it from this table. A row is never
-- deleted, and gets the next revision at each change, so a server reads only what is new.
CREATE TABLE search_documents (
    repository TEXT   NOT NULL PRIMARY KEY REFERENCES repositories,
    revision   BIGINT NOT NULL, -- 0 until the indexer has written the row
    document   TEXT,            -- JSON; NULL if the repository is not listed
    withdrawn  BIGINT NOT NULL DEFAULT 0,
    remote     BIGINT NOT NULL DEFAULT 0,
    confined   BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX search_documents_by_revision ON search_documents (revision, repository);
INSERT INTO search_documents (repository, revision) SELECT repository, 0 FROM listings;

-- What each embedding model has made of a document.
CREATE TABLE embeddings (
    repository TEXT NOT NULL REFERENCES search_documents,
    model      TEXT NOT NULL, -- the digest of its files
    vectors    TEXT NOT NULL, -- base64, with one signed byte for each dimension
    PRIMARY KEY (repository, model)
);

DROP TABLE passages;
DROP TABLE passage_words;
DROP INDEX listings_by_namespace;
