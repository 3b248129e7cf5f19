-- The same change as in ../postgres, where it is explained.

ALTER TABLE attempt_index ADD COLUMN fingerprint BIGINT NOT NULL DEFAULT 0;

CREATE INDEX index_of_run_times ON attempt_index (fingerprint, run_ms) WHERE fingerprint <> 0;
CREATE INDEX index_of_memory ON attempt_index (fingerprint, ended_at) WHERE fingerprint <> 0 AND (kind & 4194304) <> 0;
