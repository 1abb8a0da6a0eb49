-- The states, in the order in which `show` has them.
{% import "queries/macros/states.sql" as m %}
SELECT unnest({{ m.STATES | map(attribute="name") | list }}) AS state
