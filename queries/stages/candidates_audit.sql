-- Every id given to --only or --add must name two changes that can be a chain.
{% if only or add %}
SELECT
  flag || ' ' || id || ': ' || CASE
    WHEN c.reason = 'out_of_order' THEN 'the first change landed after the second'
    WHEN c.reason = 'root_commit' THEN 'one of its changes is the first commit, which has no base'
    ELSE 'no such chain'
  END AS problem,
  'an id is NAME__EARLIER-LATER, with a `name` from the table `repositories` and two `label`s from `changes`' AS hint
FROM (SELECT '--only' AS flag, unnest({{ only }}) AS id UNION ALL SELECT '--add', unnest({{ add }}))
LEFT JOIN candidates c ON c.named_as = id OR c.instance_id = id
WHERE c.instance_id IS NULL OR c.reason IN ('out_of_order', 'root_commit')
{% else %}
SELECT '' AS problem WHERE false
{% endif %}
