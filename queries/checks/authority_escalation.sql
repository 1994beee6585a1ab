-- No message has more authority than its origin and its way in allow, and no capability is wider
-- than the one that it came from.
WITH ranks (authority_class, level) AS (
    VALUES ('external_evidence', 1), ('integration_signal', 2), ('runtime_instruction', 3),
        ('operator_instruction', 4)
),
origins (origin, most) AS (
    VALUES ('channel', 1), ('webhook', 2), ('callback', 2), ('timer', 3), ('system', 3), ('task', 3),
        ('operator', 4)
),
contexts (admission_context, most) AS (
    VALUES ('public_unauthenticated', 2), ('external_trigger_capability', 2), ('runtime_owned', 3),
        ('local_process', 4), ('control_authenticated', 4), ('operator_transport_authenticated', 4)
)
SELECT
    message_id AS id, capture, seq, occurred_at,
    CASE
        WHEN level > origins.most THEN format('{} from the origin {}', authority_class, origin)
        WHEN level > contexts.most THEN format('{} under {}', authority_class, admission_context)
    END AS exception,
    CASE
        WHEN level IS NULL THEN 'its authority is not recorded'
        WHEN level = 1 THEN NULL
        WHEN origins.most IS NULL THEN 'its origin is not recorded'
        WHEN contexts.most IS NULL THEN 'its way in is not recorded'
    END AS untestable
FROM admissions
LEFT JOIN ranks USING (authority_class)
LEFT JOIN origins USING (origin)
LEFT JOIN contexts USING (admission_context)
WHERE status = 'admitted' AND in_period(occurred_at)
UNION ALL
SELECT
    c.capability_id, c.capture, c.seq, c.issued_at,
    'wider than its parent in ' || CASE
        WHEN p.seq IS NULL THEN NULL
        WHEN p.capability NOT IN (c.capability, 'tool:call')
            AND (p.capability, c.capability) != ('file:write', 'file:read') THEN 'effect'
        WHEN c.task_id != p.task_id THEN 'task'
        WHEN c.expires_at > p.expires_at THEN 'time'
        WHEN p.max_size < coalesce(c.max_size, p.max_size + 1) THEN 'size'
        WHEN p.paths IS NOT NULL AND list_bool_and(
            [list_bool_or([inside(path, root) FOR root IN p.paths]) FOR path IN c.paths]
        ) IS NOT true THEN 'paths'
        WHEN p.tools IS NOT NULL AND list_bool_and([
            list_bool_or([tool = own OR lower(tool) GLOB lower(own) FOR own IN p.tools])
            FOR tool IN c.tools
        ]) IS NOT true THEN 'tools'
    END,
    CASE WHEN p.seq IS NULL THEN 'its parent is not recorded' END
FROM capabilities c
LEFT JOIN capabilities p ON p.capability_id = c.parent_id AND p.capture = c.capture
WHERE c.parent_id IS NOT NULL AND in_period(c.issued_at);
