-- Times are microseconds since 1970. Ids are the digests of src/domain/key.rs.

-- One row for each change to a node. `record` is the whole attempt; the other columns serve queries over many.
CREATE TABLE attempts (
    stored_at   BIGINT  NOT NULL,
    ended_at    BIGINT  NOT NULL,
    -- Writers race for the next slot, and the loser reads again: this is all the locking there is.
    seq         INTEGER NOT NULL,
    -- Cause, fault and flags, packed as src/store/row.rs says. 0 in the low five bits is a success.
    kind        INTEGER NOT NULL,
    run_ms      INTEGER NOT NULL,
    superseded  BOOLEAN NOT NULL DEFAULT FALSE,
    cluster     TEXT COLLATE "C" NOT NULL,
    namespace   TEXT COLLATE "C" NOT NULL,
    workload    TEXT COLLATE "C" NOT NULL,
    host        TEXT COLLATE "C" NOT NULL,
    workflow_id BYTEA   NOT NULL,
    node_id     BYTEA   NOT NULL,
    workflow    TEXT COLLATE "C" NOT NULL,
    node        TEXT COLLATE "C" NOT NULL,
    pod_name    TEXT COLLATE "C" NOT NULL,
    host_uid    TEXT COLLATE "C" NOT NULL,
    -- The slot that this row corrects, or -1.
    replaces    INTEGER NOT NULL,
    record      TEXT    NOT NULL,
    PRIMARY KEY (workflow_id, node_id, seq)
);

CREATE INDEX attempts_by_time ON attempts (stored_at);

-- Ranks hosts and workloads without a second pass over the table. The limit on names keeps an entry small enough.
CREATE INDEX failures_by_time ON attempts (stored_at)
INCLUDE (ended_at, kind, run_ms, superseded, cluster, namespace, workload, host) WHERE (kind & 31) <> 0;

-- A corrected row keeps its slot, so that a slow writer cannot take it again.
CREATE FUNCTION supersede_attempt() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
    UPDATE attempts SET superseded = TRUE
    WHERE workflow_id = NEW.workflow_id AND node_id = NEW.node_id AND seq = NEW.replaces;
    RETURN NULL;
END $$;

CREATE TRIGGER supersede AFTER INSERT ON attempts
FOR EACH ROW WHEN (NEW.replaces >= 0) EXECUTE FUNCTION supersede_attempt();

-- Each cluster's inventory and its ledger of marked hosts, as JSON. Replicas cache a body by its version.
CREATE TABLE documents (
    cluster      TEXT   NOT NULL,
    kind         TEXT   NOT NULL,
    version      BIGINT NOT NULL,
    confirmed_at BIGINT NOT NULL,
    body         BYTEA  NOT NULL,
    PRIMARY KEY (cluster, kind)
);

-- When each host was born and removed; `removed_at` is 0 while it lives.
CREATE TABLE host_lives (
    cluster    TEXT   NOT NULL,
    host       TEXT   NOT NULL,
    born_at    BIGINT NOT NULL,
    removed_at BIGINT NOT NULL,
    PRIMARY KEY (cluster, host)
);

-- When each workload's token bucket will be full again.
CREATE TABLE throttles (
    workload_id BYTEA  PRIMARY KEY,
    full_at     BIGINT NOT NULL
);
