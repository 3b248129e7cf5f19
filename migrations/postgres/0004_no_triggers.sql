-- Citus cannot distribute a table that has triggers, and each costs every statement on it some time. The statements
-- that write `attempts` now do this work themselves.

DROP FUNCTION supersede_attempt CASCADE;
DROP FUNCTION queue_attempt CASCADE;
