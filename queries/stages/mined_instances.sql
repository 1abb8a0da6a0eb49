-- Every gradeable chain, in the dataset's columns.
{% import "queries/macros/curation.sql" as curated %}
SELECT
  e.instance_id, e.repo, e.pr1_base_sha AS base_commit, e.pr1_base_sha AS environment_setup_commit,
  s.problem_statement, s.problem_statement_raw, pr1.patch, pr1.test_patch, f.FAIL_TO_PASS, f.PASS_TO_PASS,
  pr2.patch AS anticipation_patch, pr2.test_patch AS anticipation_test_patch, f.ANTICIPATION_FAIL_TO_PASS,
  s.pr2_problem_statement, s.pr2_problem_statement_raw,
  {{ curated.kept("e.PR2_FAIL_TO_PASS") }} AS PR2_FAIL_TO_PASS, {{ curated.kept("e.PR2_PASS_TO_PASS") }} AS PR2_PASS_TO_PASS,
  e.pr1_test_files, e.anticipation_test_files,
  e.pr1_selected_tests, e.pr2_selected_tests, e.anticipation_selected_tests, e.overlay_form,
  f.attainability, f.attainable_tests, f.regression_tests, e.flaky_tests, e.p2p_excluded_gold_fail, e.ported_patch,
  f.fair, f.reason AS unfair_reason, f.removed_tests, f.reworded_patch,
  m.mutants, m.mutants_caught, CASE WHEN m.mutants > 0 THEN m.mutants_caught = 0 END AS weak_held_out,
  c.earlier_pr, c.later_pr, e.pr1_base_sha, e.pr1_head_sha, e.pr2_base_sha, e.pr2_head_sha,
  c.created_at, c.pr2_created_at, one.created_at AS pr1_opened_at, two.created_at AS pr2_opened_at,
  CAST(c.gap_days AS BIGINT) AS gap_days,
  coalesce(e.language, c.language) AS language, e.runner, e.install_cmd, e.test_cmd, e.platform,
  e.pr1_environment, e.pr2_environment, e.test_timeout, e.timeout, e.memory_mb, '/testbed' AS repo_path,
  true AS gradeable, true AS fully_gradeable, false AS excluded,
  c.eligibility_judge, c.attribution_judge, k.reviewers,
  s.statement_writer, s.clarity_score, s.pr1_code, s.pr1_code_original, s.pr1_spec_repaired,
  s.pr2_spec_code, s.pr2_spec_repaired, s.fairness, s.fairness_judges, s.leaked_names,
  l.* EXCLUDE (instance_id, reach_evidence, verified, verified_reason),
  c.mining_category, c.mining_evidence, t.pr_comments, t.linked_issues, t.cve_ids, t.ghsa_ids,
  r.license, CASE WHEN r.url LIKE 'http%' THEN r.url END AS repo_url, 'mined' AS provenance, sample.stratum,
  r.clone_path, r.synthetic, false AS imported,
  coalesce(sample.kept, false) AS in_sample, coalesce(sample.kept AND l.verified, false) AS verified
FROM executable e
JOIN chains c ON c.instance_id = e.instance_id
JOIN graded_sets f ON f.instance_id = e.instance_id
JOIN repositories r ON r.repo = e.repo
JOIN pr1_diffs pr1 ON pr1.instance_id = e.instance_id
JOIN pr2_diffs pr2 ON pr2.instance_id = e.instance_id
LEFT JOIN changes one ON one.repo = e.repo AND one.head_sha = e.pr1_head_sha
LEFT JOIN changes two ON two.repo = e.repo AND two.head_sha = e.pr2_head_sha
LEFT JOIN statement s ON s.instance_id = e.instance_id
LEFT JOIN labels l ON l.instance_id = e.instance_id
LEFT JOIN threads t ON t.instance_id = e.instance_id
LEFT JOIN sample ON sample.instance_id = e.instance_id
LEFT JOIN fix_mutants m ON m.instance_id = e.instance_id
LEFT JOIN curation k ON k.instance_id = e.instance_id
WHERE e.gradeable
ORDER BY e.instance_id
