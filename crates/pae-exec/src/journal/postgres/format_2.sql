-- The first format of the Postgres store. `{s}` stands for its schema.

CREATE TABLE {s}.runs (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    scope text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    goal text,
    status text NOT NULL DEFAULT 'created',
    created timestamptz NOT NULL DEFAULT now(),
    updated timestamptz NOT NULL DEFAULT now(),
    usage text,
    memo text,
    chunks integer NOT NULL DEFAULT 0,
    -- The fencing token: a random number for each claim. A write that does not bear it is refused.
    owner bigint NOT NULL,
    -- The serial number of the owner's last write, so that a write can be sent again but not out of order.
    serial bigint NOT NULL DEFAULT 0,
    lease interval NOT NULL,
    -- When the owner last wrote. Null once it has given the run up.
    renewed timestamptz,
    -- An advisory lock that the owner's connection holds. Null behind a connection pooler.
    session_lock bigint,
    cancel_requested boolean NOT NULL DEFAULT false,
    UNIQUE (scope, id)
) WITH (fillfactor = 70);
CREATE INDEX runs_by_age ON {s}.runs (scope, number);
CREATE INDEX runs_by_owner ON {s}.runs (owner);
CREATE INDEX runs_at_work ON {s}.runs (scope) WHERE status IN ('created', 'executing', 'replanning');
CREATE INDEX runs_to_cancel ON {s}.runs (owner) WHERE cancel_requested;

-- Records as JSON lines. `jsonb` would refuse `\u0000` and reorder keys.
CREATE TABLE {s}.chunks (
    run bigint NOT NULL REFERENCES {s}.runs ON DELETE CASCADE,
    place integer NOT NULL,
    checksum bigint NOT NULL,
    records bytea NOT NULL,
    PRIMARY KEY (run, place)
);
-- Compressing a large result would hold up every run that shares its commit.
ALTER TABLE {s}.chunks ALTER records SET STORAGE EXTERNAL;

CREATE TABLE {s}.answers (
    run bigint NOT NULL REFERENCES {s}.runs ON DELETE CASCADE,
    request text COLLATE "C" NOT NULL,
    number bigint GENERATED ALWAYS AS IDENTITY,
    answer text NOT NULL,
    PRIMARY KEY (run, request)
);

-- A copy of each request that the records leave open.
CREATE TABLE {s}.requests (
    run bigint NOT NULL REFERENCES {s}.runs ON DELETE CASCADE,
    request text COLLATE "C" NOT NULL,
    answered boolean NOT NULL DEFAULT false,
    body text NOT NULL,
    PRIMARY KEY (run, request)
);
CREATE INDEX requests_answered ON {s}.requests (run) WHERE answered;

CREATE TABLE {s}.seen_results (
    scope text COLLATE "C" NOT NULL,
    tool text COLLATE "C" NOT NULL,
    spec_hash text NOT NULL,
    schema text NOT NULL,
    PRIMARY KEY (scope, tool)
);

-- Only the database's clock is asked. A free lock shows that the owner is dead without a wait for its lease. After a
-- restart of the database all locks are free and no lease could be renewed, so each owner gets a full lease to return.
-- A connection can always take its own lock, and so must name it.
CREATE FUNCTION {s}.is_owned(run {s}.runs, own_lock bigint) RETURNS boolean LANGUAGE sql AS $$
    SELECT CASE
        WHEN run.renewed IS NULL THEN false
        WHEN run.renewed < pg_postmaster_start_time() THEN clock_timestamp() < pg_postmaster_start_time() + run.lease
        WHEN run.renewed + run.lease < clock_timestamp() THEN false
        WHEN run.session_lock IS NULL OR run.session_lock = own_lock THEN true
        ELSE NOT pg_try_advisory_xact_lock_shared(run.session_lock)
    END
$$;

-- Makes this transaction wait for the disk even where the default is not to. Stricter settings stay.
CREATE FUNCTION {s}.commit_durably() RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', true) END
$$;

-- Takes one write from each of many owners, renews their leases, and gives the owners whose writes it took.
--
-- It is a function so that its plans are kept without a prepared statement, which not every pooler passes on. They are
-- made while the tables may still be empty, hence the settings: every row must be found through an index.
CREATE FUNCTION {s}.append(
    own_lock bigint, lease_seconds float8,
    new_owners bigint[], new_scopes text[], new_ids text[], new_goals text[],
    owners bigint[], serials bigint[], bodies bytea[], checksums bigint[], statuses text[], usages text[],
    releases boolean[],
    request_owners bigint[], request_ids text[], request_bodies text[]
) RETURNS bigint[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
AS $$
DECLARE
    taken bigint[];
    change record;
BEGIN
    IF cardinality(new_owners) > 0 THEN
        INSERT INTO {s}.runs (owner, scope, id, goal, lease)
        SELECT *, make_interval(secs => lease_seconds) FROM unnest(new_owners, new_scopes, new_ids, new_goals)
        ON CONFLICT (scope, id) DO NOTHING;
    END IF;

    WITH fenced AS (
        UPDATE {s}.runs r SET
            serial = w.serial,
            chunks = r.chunks + (r.serial < w.serial AND octet_length(w.body) > 0)::integer,
            status = coalesce(w.status, r.status),
            updated = CASE WHEN w.status <> r.status THEN now() ELSE r.updated END,
            usage = coalesce(w.usage, r.usage),
            renewed = CASE WHEN NOT w.releases THEN clock_timestamp() END,
            session_lock = own_lock,
            cancel_requested = r.cancel_requested AND NOT w.releases
        FROM unnest(owners, serials, bodies, checksums, statuses, usages, releases)
            AS w (owner, serial, body, checksum, status, usage, releases)
        -- With `=`, a plan made for a small table reads the whole index for each write, however the table grows.
        WHERE r.owner BETWEEN w.owner AND w.owner AND w.serial - r.serial IN (0, 1)
        RETURNING r.owner, r.number, r.chunks, w.checksum, w.body
    ), stored AS (
        INSERT INTO {s}.chunks
        SELECT number, chunks - 1, checksum, body FROM fenced WHERE octet_length(body) > 0
        ON CONFLICT DO NOTHING
    )
    SELECT coalesce(array_agg(owner), '{}') INTO taken FROM fenced;

    FOR change IN
        SELECT * FROM unnest(request_owners, request_ids, request_bodies) AS c (owner, id, body)
        WHERE owner = ANY (taken)
    LOOP
        IF change.body IS NULL THEN
            DELETE FROM {s}.requests
            WHERE run = (SELECT number FROM {s}.runs WHERE owner = change.owner) AND request = change.id;
        ELSE
            INSERT INTO {s}.requests (run, request, body)
            SELECT number, change.id, change.body FROM {s}.runs WHERE owner = change.owner
            ON CONFLICT DO NOTHING;
        END IF;
    END LOOP;
    RETURN taken;
END
$$;
