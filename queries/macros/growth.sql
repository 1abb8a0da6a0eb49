{# Whether a PR1 that landed at `column` is within --since. #}
{% macro is_new(column, since) -%}
{% if since %}{{ column | safe }} >= CAST({{ since }} AS TIMESTAMP){% else %}true{% endif %}
{%- endmacro %}
