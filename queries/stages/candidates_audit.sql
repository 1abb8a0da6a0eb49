-- Every id given to --only must name a chain that can be validated.
{% if only %}
SELECT
  '--only ' || id || ': ' || CASE
    WHEN c.reason = 'out_of_order' THEN 'the first change landed after the second'
    WHEN c.reason = 'root_commit' THEN 'one of its changes is the first commit, which has no base'
    ELSE 'no such chain'
  END AS problem,
  'an id is NAME__EARLIER-LATER, with a `name` from the table `repositories` and two `label`s from `changes`' AS hint
FROM (SELECT unnest({{ only }}) AS id)
LEFT JOIN candidates c ON c.instance_id = id
WHERE c.kept IS NOT TRUE
{% else %}
SELECT '' AS problem WHERE false
{% endif %}
