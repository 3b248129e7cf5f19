-- The same change as in ../postgres, where it is explained.

ALTER TABLE attempt_index ADD COLUMN node_hash BIGINT NOT NULL DEFAULT 0;
ALTER TABLE attempt_index ADD COLUMN gang_hosts TEXT NOT NULL DEFAULT '';

CREATE INDEX index_by_node ON attempt_index (cluster, node_hash, ended_at) WHERE node_hash <> 0;
CREATE INDEX index_of_gangs ON attempt_index (cluster, ended_at) WHERE gang_hosts <> '';

INSERT INTO index_queue (workflow_id, node_id, seq)
SELECT workflow_id, node_id, seq FROM attempts WHERE NOT superseded AND observation LIKE '%"other_pods":%';

CREATE TABLE notices (
    created_at  BIGINT  NOT NULL,
    is_gathered BOOLEAN NOT NULL DEFAULT FALSE,
    id          BLOB    PRIMARY KEY,
    destination TEXT    NOT NULL,
    body        TEXT    NOT NULL
);

CREATE INDEX notices_waiting ON notices (destination, created_at) WHERE NOT is_gathered;

CREATE TABLE messages (
    created_at  BIGINT NOT NULL,
    due_at      BIGINT NOT NULL,
    tries       BIGINT NOT NULL,
    id          TEXT   PRIMARY KEY,
    destination TEXT   NOT NULL,
    body        TEXT   NOT NULL
);

CREATE INDEX messages_by_destination ON messages (destination, created_at);
