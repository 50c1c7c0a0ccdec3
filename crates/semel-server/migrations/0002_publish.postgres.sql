-- Publishes an event inside the caller's transaction, and returns its id. It only stores the event
-- and a job: the fan-out is the server's. `data` is json, jsonb or text.
CREATE FUNCTION publish(workspace text, type text, data anycompatible) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    digits  CONSTANT text := '0123456789abcdefghjkmnpqrstvwxyz';
    now     CONSTANT timestamptz := clock_timestamp();
    micros  CONSTANT bigint := extract(epoch FROM now) * 1000000;
    stamp   CONSTANT text := to_char(now AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"');
    -- A UUIDv7: the time, the version, a fraction of the millisecond, and a random rest.
    event   CONSTANT bytea := substring(int8send(micros / 1000) FROM 3) || int2send((28672 + micros % 1000 * 4)::int2)
                              || substring(uuid_send(gen_random_uuid()) FROM 9);
    named   CONSTANT text := btrim(workspace);
    bits    varbit;
    matches bytea[];
    payload text;
BEGIN
    -- Checked before any cast, which for a type of the caller's own would run with our rights.
    IF pg_typeof(data) NOT IN ('json'::regtype, 'jsonb'::regtype, 'text'::regtype, 'varchar'::regtype) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'semel.publish: data must be json, jsonb or text';
    END IF;
    payload := data::text::json::text;
    IF payload IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'semel.publish: data must not be NULL';
    ELSIF octet_length(payload) > 1048576 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'semel.publish: data is over the limit of 1048576 bytes';
    ELSIF (btrim(type) ~ '^[^[:space:][:cntrl:]*]{1,255}$') IS NOT TRUE THEN
        RAISE invalid_parameter_value
            USING MESSAGE = 'semel.publish: type must be 1 to 255 characters, without spaces or *';
    END IF;

    IF named ~* '^ws_[0-7][0-9a-hjkmnp-tv-z]{25}$' THEN
        SELECT string_agg((strpos(digits, substr(lower(named), 3 + place, 1)) - 1)::bit(5)::text, '' ORDER BY place)
            INTO bits FROM generate_series(1, 26) AS place;
        matches := ARRAY(SELECT id FROM semel.workspaces WHERE id = int8send(substring(bits FROM 3 FOR 64)::bit(64)::int8)
                                                                    || int8send(substring(bits FROM 67)::bit(64)::int8));
    ELSE
        -- As for staff keys: the first organization's, or else the only one.
        matches := ARRAY(SELECT workspaces.id FROM semel.workspaces JOIN semel.organizations ON organizations.id = organization_id
                         WHERE external_id = named AND is_first = 1);
        IF cardinality(matches) = 0 THEN
            matches := ARRAY(SELECT id FROM semel.workspaces WHERE external_id = named LIMIT 2);
        END IF;
    END IF;
    IF cardinality(matches) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('semel.publish: there is no workspace %L', workspace);
    ELSIF cardinality(matches) > 1 THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('semel.publish: several organizations have a workspace %L; use its id', workspace);
    END IF;

    INSERT INTO semel.events (id, workspace_id, type, occurred_at, created_at, body)
    VALUES (event, matches[1], btrim(publish.type), stamp, micros, convert_to(
        format('{"type":%s,"timestamp":"%s","data":%s}', to_json(btrim(publish.type)), stamp, payload), 'UTF8'));
    INSERT INTO semel.jobs (id, lane, rank, state, wake_at, due_since)
    VALUES (event, 'fan-out', micros * 1000, 'ready', micros, micros);

    bits := B'00' || ('x' || encode(event, 'hex'))::bit(128);
    RETURN 'whe_' || (SELECT string_agg(substr(digits, substring(bits FROM place * 5 + 1 FOR 5)::bit(5)::int + 1, 1), '' ORDER BY place)
                      FROM generate_series(0, 25) AS place);
END $$;

-- Being able to read the schema must not be enough to publish.
REVOKE ALL ON FUNCTION publish FROM PUBLIC;
