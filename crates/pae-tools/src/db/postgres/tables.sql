-- Each table and view that the user may read, with those on the search path first.
SELECT t.oid::regclass::text AS name,
       obj_description(t.oid, 'pg_class') AS comment,
       ARRAY(SELECT quote_ident(a.attname) || ' '
                    || coalesce((SELECT 'enum(' || string_agg(quote_literal(e.enumlabel), ', ' ORDER BY e.enumsortorder) || ')'
                                 FROM pg_enum e WHERE e.enumtypid = a.atttypid),
                                format_type(a.atttypid, a.atttypmod))
                    || CASE WHEN a.attnotnull THEN ' not null' ELSE '' END
                    || CASE WHEN a.atthasdef OR a.attidentity <> '' THEN ' default' ELSE '' END
                    || coalesce(' /* ' || col_description(t.oid, a.attnum) || ' */', '')
             FROM pg_attribute a
             WHERE a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
               AND has_column_privilege(t.oid, a.attnum, 'SELECT')
             ORDER BY a.attnum) AS columns,
       ARRAY(SELECT pg_get_constraintdef(k.oid)
             FROM pg_constraint k
             WHERE k.conrelid = t.oid AND k.contype IN ('p', 'u', 'f') AND k.conparentid = 0
             ORDER BY k.contype = 'p' DESC, k.conname) AS keys
FROM pg_class t
JOIN pg_namespace n ON n.oid = t.relnamespace
WHERE t.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT t.relispartition
  AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
  AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(t.oid, 'SELECT')
ORDER BY NOT pg_table_is_visible(t.oid), n.nspname, t.relname
