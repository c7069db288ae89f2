-- A store of format 2, from `pg_dump --inserts`. Its run has made one of three writes, and the second is approved.
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA format_2;
CREATE FUNCTION format_2.append(own_lock bigint, lease_seconds double precision, new_owners bigint[], new_scopes text[], new_ids text[], new_goals text[], owners bigint[], serials bigint[], bodies bytea[], checksums bigint[], statuses text[], usages text[], releases boolean[], request_owners bigint[], request_ids text[], request_bodies text[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
DECLARE
    taken bigint[];
    change record;
BEGIN
    IF cardinality(new_owners) > 0 THEN
        INSERT INTO "format_2".runs (owner, scope, id, goal, lease)
        SELECT *, make_interval(secs => lease_seconds) FROM unnest(new_owners, new_scopes, new_ids, new_goals)
        ON CONFLICT (scope, id) DO NOTHING;
    END IF;
    WITH fenced AS (
        UPDATE "format_2".runs r SET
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
        INSERT INTO "format_2".chunks
        SELECT number, chunks - 1, checksum, body FROM fenced WHERE octet_length(body) > 0
        ON CONFLICT DO NOTHING
    )
    SELECT coalesce(array_agg(owner), '{}') INTO taken FROM fenced;
    FOR change IN
        SELECT * FROM unnest(request_owners, request_ids, request_bodies) AS c (owner, id, body)
        WHERE owner = ANY (taken)
    LOOP
        IF change.body IS NULL THEN
            DELETE FROM "format_2".requests
            WHERE run = (SELECT number FROM "format_2".runs WHERE owner = change.owner) AND request = change.id;
        ELSE
            INSERT INTO "format_2".requests (run, request, body)
            SELECT number, change.id, change.body FROM "format_2".runs WHERE owner = change.owner
            ON CONFLICT DO NOTHING;
        END IF;
    END LOOP;
    RETURN taken;
END
$$;
CREATE FUNCTION format_2.commit_durably() RETURNS text
    LANGUAGE sql
    AS $$
    SELECT CASE WHEN current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', true) END
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE format_2.runs (
    number bigint NOT NULL,
    scope text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    goal text,
    status text DEFAULT 'created'::text NOT NULL,
    created timestamp with time zone DEFAULT now() NOT NULL,
    updated timestamp with time zone DEFAULT now() NOT NULL,
    usage text,
    memo text,
    chunks integer DEFAULT 0 NOT NULL,
    owner bigint NOT NULL,
    serial bigint DEFAULT 0 NOT NULL,
    lease interval NOT NULL,
    renewed timestamp with time zone,
    session_lock bigint,
    cancel_requested boolean DEFAULT false NOT NULL
)
WITH (fillfactor='70');
CREATE FUNCTION format_2.is_owned(run format_2.runs, own_lock bigint) RETURNS boolean
    LANGUAGE sql
    AS $$
    SELECT CASE
        WHEN run.renewed IS NULL THEN false
        WHEN run.renewed < pg_postmaster_start_time() THEN clock_timestamp() < pg_postmaster_start_time() + run.lease
        WHEN run.renewed + run.lease < clock_timestamp() THEN false
        WHEN run.session_lock IS NULL OR run.session_lock = own_lock THEN true
        ELSE NOT pg_try_advisory_xact_lock_shared(run.session_lock)
    END
$$;
CREATE TABLE format_2.answers (
    run bigint NOT NULL,
    request text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    answer text NOT NULL
);
ALTER TABLE format_2.answers ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME format_2.answers_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE format_2.chunks (
    run bigint NOT NULL,
    place integer NOT NULL,
    checksum bigint NOT NULL,
    records bytea NOT NULL
);
ALTER TABLE ONLY format_2.chunks ALTER COLUMN records SET STORAGE EXTERNAL;
CREATE TABLE format_2.pae_formats (
    version bigint NOT NULL,
    since timestamp with time zone DEFAULT now()
);
CREATE TABLE format_2.requests (
    run bigint NOT NULL,
    request text NOT NULL COLLATE pg_catalog."C",
    answered boolean DEFAULT false NOT NULL,
    body text NOT NULL
);
ALTER TABLE format_2.runs ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME format_2.runs_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE format_2.seen_results (
    scope text NOT NULL COLLATE pg_catalog."C",
    tool text NOT NULL COLLATE pg_catalog."C",
    spec_hash text NOT NULL,
    schema text NOT NULL
);
INSERT INTO format_2.answers OVERRIDING SYSTEM VALUE VALUES (1, 'q1', 1, '{"detailed":{"answer":"approve","answered_at_ms":1798553704516}}');
INSERT INTO format_2.answers OVERRIDING SYSTEM VALUE VALUES (1, 'q2', 2, '{"detailed":{"answer":"approve","answered_at_ms":1798553704561}}');
INSERT INTO format_2.chunks VALUES (1, 0, 2359185398, '\x7b226174223a302c2265706f6368223a313739383535333730333837333933322c2266616374223a7b2263726561746564223a7b226964223a227231222c2273636f7065223a22222c226e6f6e6365223a223431313065326464633435613465353162323034363161353731646539303831222c22676f616c223a6e756c6c2c226e6f77223a22323032362d31322d32395431343a31353a30332b30303a3030222c22696e70757473223a7b7d2c22616e737765725f736368656d61223a6e756c6c2c2273657474696e6773223a7b22706c616e6e6572223a6e756c6c2c226164617074697665223a66616c73652c22726576696577223a66616c73652c226576616c75617465223a66616c73652c227265706c616e223a66616c73652c22616c6c6f77223a5b5d2c22636f6e63757272656e6379223a6e756c6c2c226e6f746573223a7b7d7d2c2273617665645f706c616e223a7b226672616d65223a302c226b696e64223a227265706c616365222c22706c616e223a7b227374657073223a5b7b226964223a227030222c22746f6f6c223a22706179222c22706172616d73223a7b226e223a302c226d73223a307d7d2c7b226964223a227031222c22746f6f6c223a22706179222c22706172616d73223a7b226e223a312c226d73223a307d2c22646570656e64735f6f6e223a5b227030225d7d2c7b226964223a227032222c22746f6f6c223a22706179222c22706172616d73223a7b226e223a322c226d73223a307d2c22646570656e64735f6f6e223a5b227031225d7d5d7d2c2272656d6f766564223a5b5d2c226d61726b73223a6e756c6c2c227365656e223a302c22726576696577223a66616c73652c227761726e696e6773223a5b5d7d7d7d7d0a');
INSERT INTO format_2.chunks VALUES (1, 1, 1135516036, '\x7b226174223a3631363239332c2266616374223a7b2261736b6564223a7b226279223a7b2273746570223a307d2c2272657175657374223a7b226964223a227131222c226b696e64223a22617070726f76616c222c2273746570223a227030222c22746f6f6c223a22706179222c22706172616d73223a7b226e223a302c226d73223a307d2c226d657373616765223a226974206368616e67657320736f6d657468696e672c20616e642074686520746f6f6c206973206e6f7420616c6c6f776564222c22736368656d61223a7b2274797065223a226f626a656374227d7d7d7d7d0a7b226174223a3631363239332c2266616374223a7b22706175736564223a2277616974696e67227d7d0a');
INSERT INTO format_2.chunks VALUES (1, 2, 3251135858, '\x7b226174223a3631363239332c2265706f6368223a313739383535333730333931363535302c2266616374223a7b22726573756d6564223a7b22706c616e6e6572223a6e756c6c2c226164617074697665223a66616c73652c22726576696577223a66616c73652c226576616c75617465223a66616c73652c227265706c616e223a66616c73652c22616c6c6f77223a5b5d2c22636f6e63757272656e6379223a6e756c6c2c226e6f746573223a7b7d7d7d7d0a7b226174223a3631363239332c2266616374223a7b22616e737765726564223a7b2272657175657374223a227131222c22616e73776572223a7b2264657461696c6564223a7b22616e73776572223a22617070726f7665222c22616e7377657265645f61745f6d73223a313739383535333730343531367d7d7d7d7d0a7b226174223a3631363936312c2266616374223a7b2273746172746564223a7b2273746570223a302c22656666656374223a227772697465222c226b6579223a2234313130653264646334356134653531623230343631613537316465393038312d30227d7d7d0a');
INSERT INTO format_2.chunks VALUES (1, 3, 2238932964, '\x7b226174223a3632393136382c2266616374223a7b2266696e6973686564223a7b2273746570223a302c22726573756c74223a7b226e223a302c226d73223a307d7d7d7d0a7b226174223a3632393136382c2266616374223a7b2261736b6564223a7b226279223a7b2273746570223a317d2c2272657175657374223a7b226964223a227132222c226b696e64223a22617070726f76616c222c2273746570223a227031222c22746f6f6c223a22706179222c22706172616d73223a7b226e223a312c226d73223a307d2c226d657373616765223a226974206368616e67657320736f6d657468696e672c20616e642074686520746f6f6c206973206e6f7420616c6c6f776564222c22736368656d61223a7b2274797065223a226f626a656374227d7d7d7d7d0a7b226174223a3632393136382c2266616374223a7b22706175736564223a2277616974696e67227d7d0a');
INSERT INTO format_2.pae_formats VALUES (2, '2026-12-29 14:15:04.199721+00');
INSERT INTO format_2.requests VALUES (1, 'q2', true, '{"id":"q2","kind":"approval","step":"p1","tool":"pay","params":{"n":1,"ms":0},"message":"it changes something, and the tool is not allowed","schema":{"type":"object"}}');
INSERT INTO format_2.runs OVERRIDING SYSTEM VALUE VALUES (1, '', 'r1', NULL, 'waiting', '2026-12-29 14:15:04.475401+00', '2026-12-29 14:15:04.546508+00', '{"model_calls":0,"input_tokens":0,"output_tokens":0,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":0.0}', NULL, 4, 4070963165285293055, 3, '00:00:10', NULL, 9211625639312339717, false);
INSERT INTO format_2.seen_results VALUES ('', 'pay', '09dd6cc7c55fd3af5003e42b', '{"type":"object","properties":{"n":{"type":"number"},"ms":{"type":"number"}},"required":["n","ms"]}');
SELECT pg_catalog.setval('format_2.answers_number_seq', 2, true);
SELECT pg_catalog.setval('format_2.runs_number_seq', 1, true);
ALTER TABLE ONLY format_2.answers
    ADD CONSTRAINT answers_pkey PRIMARY KEY (run, request);
ALTER TABLE ONLY format_2.chunks
    ADD CONSTRAINT chunks_pkey PRIMARY KEY (run, place);
ALTER TABLE ONLY format_2.pae_formats
    ADD CONSTRAINT pae_formats_pkey PRIMARY KEY (version);
ALTER TABLE ONLY format_2.requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (run, request);
ALTER TABLE ONLY format_2.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (number);
ALTER TABLE ONLY format_2.runs
    ADD CONSTRAINT runs_scope_id_key UNIQUE (scope, id);
ALTER TABLE ONLY format_2.seen_results
    ADD CONSTRAINT seen_results_pkey PRIMARY KEY (scope, tool);
CREATE INDEX requests_answered ON format_2.requests USING btree (run) WHERE answered;
CREATE INDEX runs_at_work ON format_2.runs USING btree (scope) WHERE (status = ANY (ARRAY['created'::text, 'executing'::text, 'replanning'::text]));
CREATE INDEX runs_by_age ON format_2.runs USING btree (scope, number);
CREATE INDEX runs_by_owner ON format_2.runs USING btree (owner);
CREATE INDEX runs_to_cancel ON format_2.runs USING btree (owner) WHERE cancel_requested;
ALTER TABLE ONLY format_2.answers
    ADD CONSTRAINT answers_run_fkey FOREIGN KEY (run) REFERENCES format_2.runs(number) ON DELETE CASCADE;
ALTER TABLE ONLY format_2.chunks
    ADD CONSTRAINT chunks_run_fkey FOREIGN KEY (run) REFERENCES format_2.runs(number) ON DELETE CASCADE;
ALTER TABLE ONLY format_2.requests
    ADD CONSTRAINT requests_run_fkey FOREIGN KEY (run) REFERENCES format_2.runs(number) ON DELETE CASCADE;
