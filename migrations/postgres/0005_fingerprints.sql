-- What a spec's earlier runs tell of its next: how long it takes, and how much memory it needs.

-- Of a success's workload and spec; 0 for a failure, and for an attempt that was stored without one.
ALTER TABLE attempt_index ADD COLUMN fingerprint BIGINT NOT NULL DEFAULT 0;

CREATE INDEX index_of_run_times ON attempt_index (fingerprint, run_ms) WHERE fingerprint <> 0;
CREATE INDEX index_of_memory ON attempt_index (fingerprint, ended_at) WHERE fingerprint <> 0 AND (kind & 4194304) <> 0;
