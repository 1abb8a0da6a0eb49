{# What a row of `changes` says that it is for: revert, regression, fix, feature, upkeep, or null.
   Only titles and changelogs count as saying "fix": a squash's body says it of its own review.
   The first test starts with `lower(title)`, so that it is computed once for all the others. #}
{% macro of_change() %}
CASE
  WHEN regexp_like(lower(title), '^(undo|un-?deprecate|roll ?back|bring back) ') OR is_revert THEN 'revert'
  WHEN regexp_like(lower(title), '(^|[^a-z])regress(ion|ed)([^a-z]|$)')
    AND NOT regexp_like(lower(title), 'regression test') THEN 'regression'
  WHEN changelog_kind = 'bugfix'
    OR regexp_like(lower(title), '^(\[[^\]]*\] *)*(bug ?fix|fix|bug|hotfix|security)(e[sd])?[^a-z]')
      AND numbering IS DISTINCT FROM 'ticket' THEN 'fix'
  WHEN regexp_like(lower(title), '^(feat|feature|enh)!?(\([^)]*\))?!?:') THEN 'feature'
  WHEN regexp_like(lower(title), '^(chore|docs?|style|refactor|perf|tests?|tst|ci|build|maint|mnt|cln|typ|types|dep|depr|release)!?(\([^)]*\))?!?:')
    THEN 'upkeep'
  WHEN regexp_like(lower(regexp_replace(title, '^Fixed #[0-9]+', '')),
    '(^|[^a-z])(fix(e[sd]|ing)?|bug|crash(es)?|broken|incorrect(ly)?|wrong|correct(ly|ed)?|prevent(ed|s)?|avoid(ed)?|handle[sd]?|restored?|preserved?|properly|ensured?|don.?t|do not|leak|panic|race|edge case)([^a-z]|$)')
    THEN 'fix'
  WHEN changelog_kind = 'feature' THEN 'feature'
  WHEN changelog_kind = 'removal' THEN 'upkeep'
  WHEN regexp_like(lower(title), '^(fixed #[0-9]+ -- |[a-z0-9_./, -]{1,30}: )?(add(s|ed)?|implement(s|ed)?|introduced?|new|expose[d]?) ')
    THEN 'feature'
  WHEN regexp_like(lower(title), '(^|[^a-z])(refactor(s|ed|ing)?|clean ?up|simplif(y|ied)|renamed?|deprecated?|bump|upgrade|typos?|lint|pre-commit|type (hints?|annotations?)|drop support|speed up|optimi[sz]ed?)([^a-z]|$)')
    THEN 'upkeep'
END
{% endmacro %}

{# Whether a chain's `reference` shows that PR2 blames PR1 or follows it up. #}
{% macro blames_pr1() -%}
coalesce(reference IN ('regression', 'introduced', 'partial', 'followup'), false)
{%- endmacro %}
