-- The same tables as in ../postgres, where they are explained.

CREATE TABLE attempts (
    stored_at   BIGINT  NOT NULL,
    ended_at    BIGINT  NOT NULL,
    seq         INTEGER NOT NULL,
    kind        INTEGER NOT NULL,
    run_ms      INTEGER NOT NULL,
    superseded  BOOLEAN NOT NULL DEFAULT FALSE,
    cluster     TEXT    NOT NULL,
    namespace   TEXT    NOT NULL,
    workload    TEXT    NOT NULL,
    host        TEXT    NOT NULL,
    workflow_id BLOB    NOT NULL,
    node_id     BLOB    NOT NULL,
    workflow    TEXT    NOT NULL,
    node        TEXT    NOT NULL,
    pod_name    TEXT    NOT NULL,
    host_uid    TEXT    NOT NULL,
    replaces    INTEGER NOT NULL,
    record      TEXT    NOT NULL,
    PRIMARY KEY (workflow_id, node_id, seq)
);

CREATE INDEX attempts_by_time ON attempts (stored_at);

CREATE TRIGGER supersede AFTER INSERT ON attempts WHEN NEW.replaces >= 0
BEGIN
    UPDATE attempts SET superseded = TRUE
    WHERE workflow_id = NEW.workflow_id AND node_id = NEW.node_id AND seq = NEW.replaces;
END;

CREATE TABLE documents (
    cluster      TEXT   NOT NULL,
    kind         TEXT   NOT NULL,
    version      BIGINT NOT NULL,
    confirmed_at BIGINT NOT NULL,
    body         BLOB   NOT NULL,
    PRIMARY KEY (cluster, kind)
);

CREATE TABLE host_lives (
    cluster    TEXT   NOT NULL,
    host       TEXT   NOT NULL,
    born_at    BIGINT NOT NULL,
    removed_at BIGINT NOT NULL,
    PRIMARY KEY (cluster, host)
);

CREATE TABLE throttles (
    workload_id BLOB   PRIMARY KEY,
    full_at     BIGINT NOT NULL
);
