-- More names that a search finds at once, and word of final failures on its way out.

-- A hash of its step's path in lower case; 0 for an attempt that was indexed without one.
ALTER TABLE attempt_index ADD COLUMN node_hash BIGINT NOT NULL DEFAULT 0;
-- Empty for a lone pod. For a gang a space, and then each blamed host besides `host`, with a space after it.
ALTER TABLE attempt_index ADD COLUMN gang_hosts TEXT COLLATE "C" NOT NULL DEFAULT '';

CREATE INDEX index_by_node ON attempt_index (cluster, node_hash, ended_at) WHERE node_hash <> 0;
CREATE INDEX index_of_gangs ON attempt_index (cluster, ended_at) WHERE gang_hosts <> '';

INSERT INTO index_queue (workflow_id, node_id, seq)
SELECT workflow_id, node_id, seq FROM attempts WHERE NOT superseded AND observation LIKE '%"other_pods":%';

-- One for each step that has finally failed, and each destination that is to hear of it. A row outlives its message, so
-- that indexing the attempt again tells nobody twice.
CREATE TABLE notices (
    created_at  BIGINT  NOT NULL,
    is_gathered BOOLEAN NOT NULL DEFAULT FALSE,
    id          BYTEA   PRIMARY KEY,
    destination TEXT    NOT NULL,
    body        TEXT    NOT NULL
);

CREATE INDEX notices_waiting ON notices (destination, created_at) WHERE NOT is_gathered;

-- The notices that are sent together.
CREATE TABLE messages (
    created_at  BIGINT NOT NULL,
    -- When a replica may next try to send it; 0 once one has.
    due_at      BIGINT NOT NULL,
    tries       BIGINT NOT NULL,
    id          TEXT   PRIMARY KEY,
    destination TEXT   NOT NULL,
    body        TEXT   NOT NULL
);

CREATE INDEX messages_by_destination ON messages (destination, created_at);
