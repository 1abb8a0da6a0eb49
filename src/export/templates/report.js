// Builds the report from the JSON beside it. Repository text only ever becomes a text node.
// curation.js comes before this text, in the same script.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const isKnown = (value) => value !== null && value !== undefined;
const unique = (values) => [...new Set(values)];
const sum = (rows) => rows.reduce((total, row) => total + row.chains, 0);
const grouped = (count) => count.toLocaleString("en");

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(Infinity).filter(isKnown)) node.append(child);
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const faint = (...text) => html("span", { class: "faint" }, text);
const note = (...text) => html("p", { class: "faint" }, text);
const prose = (text) => html("pre", { class: "prose" }, text);
const meaningOf = (reason) => (Object.hasOwn(data.reasons, reason) ? `: ${data.reasons[reason]}` : "");

function link(url, text) {
  return /^https?:\/\//.test(url ?? "") ? html("a", { href: url, rel: "noreferrer" }, text) : text;
}

/** `columns` maps each heading to a row's field, or to a function of the row. */
function table(rows, columns, numeric = []) {
  const entries = Object.entries(columns);
  const style = ([heading, field]) =>
    numeric.includes(heading) || rows.some((row) => typeof row[field] === "number") ? { class: "number" } : {};
  const styles = entries.map(style);
  const cell = (row, field) => (typeof field === "function" ? field(row) : row[field]);
  const head = html("tr", {}, entries.map(([heading], at) => html("th", styles[at], heading)));
  const body = rows.map((row) => html("tr", {}, entries.map(([, field], at) => html("td", styles[at], cell(row, field)))));
  return html("div", { class: "scroll" }, html("table", {}, html("thead", {}, head), html("tbody", {}, body)));
}

/** Every column that has a value in some row. */
function wholeTable(rows) {
  const names = unique(rows.flatMap(Object.keys)).filter((name) => rows.some((row) => isKnown(row[name])));
  return rows.length ? table(rows, Object.fromEntries(names.map((name) => [name, name]))) : null;
}

/** Each piece is a class, and where it starts and ends as shares of the whole. */
function bar(...pieces) {
  return html("div", { class: "bar" }, pieces.map(([name, from, to]) => {
    const piece = html("div", { class: name });
    piece.style.left = `${100 * from}%`;
    piece.style.width = `${100 * (to - from)}%`;
    return piece;
  }));
}

function score(metric) {
  return (row) => {
    if (!isKnown(row[metric])) return "–";
    const [low, high] = [row[`${metric}_low`], row[`${metric}_high`]];
    return [row[metric].toFixed(1), isKnown(low) ? faint(` [${low.toFixed(1)}, ${high.toFixed(1)}]`) : null];
  };
}

// The summary.

function showAbout() {
  const repos = unique(chains.map((chain) => chain.repo));
  const when = data.created_at.slice(0, 16).replace("T", " ");
  byId("about").textContent = `${data.release ? `Release ${data.release}` : `Snapshot ${data.snapshot}`}, ${when} UTC · ${grouped(chains.length)} chains listed · ` +
    (repos.length > 3 ? `${repos.length} repositories` : repos.join(", "));
  const notice = (text) => byId("about").after(html("p", { class: "notice" }, text));
  if (repos.includes(data.demo)) notice(`${data.demo} is a synthetic history. Its scores say nothing about any agent.`);
  if (data.stale.length) notice(`Older than what they were made from: ${data.stale.join(", ")}. \`foresight run\` brings them up to date.`);
}

function showFunnel() {
  const stages = unique(data.funnel.map((row) => row.stage));
  const rowsOf = (stage) => data.funnel.filter((row) => row.stage === stage);
  const widest = Math.max(...stages.map((stage) => sum(rowsOf(stage))));
  fill(byId("funnel"), {}, stages.length ? stages.map((stage) => {
    const [given, kept] = [sum(rowsOf(stage)), sum(rowsOf(stage).filter((row) => row.kept))];
    const drops = rowsOf(stage).filter((row) => !row.kept).map((row) =>
      html("li", {}, `${row.reason} ${grouped(row.chains)}`, meaningOf(row.reason)));
    return html("div", { class: "stage" },
      html("p", { class: "line" }, html("strong", {}, stage), `${grouped(kept)} of ${grouped(given)} kept`),
      bar(["given", 0, given / widest], ["kept", 0, kept / widest]),
      drops.length ? html("ul", { class: "faint" }, drops) : note("None dropped"));
  }) : [note("No chain was mined in this store.")]);
}

function showGraph() {
  byId("graph").hidden = !data.graph.length;
  const buttons = new Map(data.graph.map(({ table }) => [table, html("button", { type: "button" }, table)]));
  const mark = (chosen) => {
    const [upstream, downstream] = [new Set([chosen]), new Set([chosen])];
    for (const node of [...data.graph].reverse()) if (upstream.has(node.table)) node.reads.forEach((input) => upstream.add(input));
    for (const node of data.graph) if (node.reads.some((input) => downstream.has(input))) downstream.add(node.table);
    for (const [table, button] of buttons) {
      button.className = table === chosen ? "chosen" : upstream.has(table) ? "upstream" : downstream.has(table) ? "downstream" : "";
    }
  };
  for (const [table, button] of buttons) button.onclick = () => mark(table);
  const columns = unique(data.graph.map((node) => node.group)).map((group) =>
    html("div", {}, html("h3", {}, `${group} →`), data.graph.filter((node) => node.group === group).map((node) => buttons.get(node.table))));
  byId("graph").append(note("Choose a table to mark what it is made from in blue, and what is made from it in green."),
    html("div", { class: "graph" }, columns));
}

function showChart() {
  const runs = data.leaderboard.filter((run) => isKnown(run.x) && isKnown(run.y));
  if (!runs.length) return fill(byId("chart"), {}, [note("No run has an X and a Y yet. `foresight eval` makes one.")]);
  const [across, up] = [(x) => 44 + 3.4 * x, (y) => 262 - 2.5 * y];
  const line = (x1, y1, x2, y2, more = {}) => svg("line", { x1: across(x1), y1: up(y1), x2: across(x2), y2: up(y2), ...more });
  const grid = [0, 25, 50, 75, 100].map((at) => [
    line(at, 0, at, 100, { class: "grid" }),
    line(0, at, 100, at, { class: "grid" }),
    svg("text", { x: across(at), y: up(0) + 17, "text-anchor": "middle" }, at),
    svg("text", { x: across(0) - 9, y: up(at) + 4, "text-anchor": "end" }, at),
  ]);
  const points = runs.map((run, at) => svg("g", { class: `run run-${at % 6}` },
    svg("title", {}, `${run.run}: X ${run.x}, Y ${run.y}`),
    line(run.x_low ?? run.x, run.y, run.x_high ?? run.x, run.y),
    line(run.x, run.y_low ?? run.y, run.x, run.y_high ?? run.y),
    svg("circle", { cx: across(run.x), cy: up(run.y), r: 4.5 }),
    at < 16 ? svg("text", { x: across(100) + 16, y: up(100) + 4 + 16 * at }, `● ${run.run.slice(0, 22)}`) : null));
  fill(byId("chart"), {}, [
    svg("svg", { viewBox: "0 0 540 300", role: "img", "aria-label": "Each run's X against its Y" },
      grid, line(0, 0, 100, 100, { class: "diagonal" }), points,
      svg("text", { x: across(50), y: 296, "text-anchor": "middle" }, "X: PR1's own tests passed"),
      svg("text", { transform: `translate(11 ${up(50)}) rotate(-90)`, "text-anchor": "middle" }, "Y: held-out tests passed")),
    note("The gap is the distance below the dashed line. Whiskers are 95% intervals, clustered by PR1."),
  ]);
}

function showLeaderboard() {
  byId("leaderboard").hidden = !data.leaderboard.length;
  const scores = {
    anticipated: score("anticipated"), resolved: score("resolved"), X: score("x"), Y: score("y"), gap: score("gap"),
    "Y of doing nothing": score("do_nothing_y"), "Y when resolved": score("y_resolved"),
  };
  const columns = { run: "run", model: "model", mode: "mode", benchmark: "benchmark", instances: "instances", faults: "faults", ...scores };
  byId("leaderboard").append(table(data.leaderboard, columns, Object.keys(scores)));
}

function showStrata() {
  byId("strata").hidden = !data.gap.length;
  const choice = (values) => html("select", {}, unique(values).map((value) => html("option", { value }, value)));
  const labelled = data.gap.filter((row) => row.level !== "unlabelled").map((row) => row.stratum);
  const runs = data.leaderboard.filter((row) => row.mode === "anticipate").map((row) => row.run);
  const [run, stratum] = [choice(runs), choice(["all", ...labelled])];
  const along = (gap) => (gap + 100) / 200;
  const plot = (row) => !isKnown(row.gap) ? null : bar(
    ["interval", along(row.gap_low ?? row.gap), along(row.gap_high ?? row.gap)],
    ["zero", 0.5, 0.5], ["point", along(row.gap), along(row.gap)]);
  const place = html("div", {});
  const show = () => {
    const isChosen = (row) => stratum.value === "all" ? labelled.includes(row.stratum) : row.stratum === stratum.value;
    const rows = data.gap.filter((row) => row.run === run.value && isChosen(row));
    const heading = (row) => (rows.find((first) => first.stratum === row.stratum) === row ? html("strong", {}, row.stratum) : null);
    const scores = { X: score("x"), Y: score("y"), gap: score("gap") };
    const columns = { by: heading, stratum: "level", instances: "instances", PR1s: "tasks", faults: "faults", ...scores, "−100 to 100": plot };
    place.replaceChildren(table(rows, columns, Object.keys(scores)));
  };
  run.onchange = stratum.onchange = show;
  byId("strata").append(html("p", { class: "controls" }, html("label", {}, "Run ", run), html("label", {}, "By ", stratum)), place);
  show();
}

function showDataset() {
  byId("dataset").hidden = !data.composition.length;
  byId("dataset").append(
    note("The rows that an export would hold, in both splits together."),
    html("div", { class: "columns" },
      html("div", {}, wholeTable(data.overview.filter((row) => row.n))),
      html("div", {}, wholeTable(data.composition), wholeTable(data.labels), wholeTable(data.exclusions))));
}

// The list of chains.

const STANDINGS = ["sampled", "not sampled", "excluded", "dropped"];
const PAGE = 100;
const addressOf = (chain) => `#${encodeURIComponent(chain.instance_id)}`;

const chains = data.chains.map((values, position) => ({
  ...Object.fromEntries(data.columns.map((column, at) => [column, values[at]])),
  position,
  words: values.filter(isKnown).join(" ").toLowerCase(),
})).sort((a, b) => STANDINGS.indexOf(a.standing) - STANDINGS.indexOf(b.standing));

/** The chains that passed the filters when those were last set. A new mark leaves its chain here, to step back to. */
let found = chains;
/** The chain that was opened last, from which a step is taken. */
let opened = null;

function matcher(query) {
  const words = query.toLowerCase().split(/\s+/);
  return (text) => words.every((word) => text.includes(word));
}

function filterList() {
  const matches = matcher(byId("search").value);
  found = withChosenMark(chains.filter((chain) => matches(chain.words)));
  opened = null;
  showList(PAGE);
}

/** The next of the found chains in a direction, also from a chain that is not one of them. */
function neighbour(direction) {
  const from = chains.indexOf(opened);
  const beyond = new Set(direction > 0 ? chains.slice(from + 1) : chains.slice(0, Math.max(from, 0)));
  return found.filter((chain) => beyond.has(chain)).at(direction > 0 ? 0 : -1);
}

async function step(direction) {
  const listed = neighbour(direction) ?? (byId("chain").open ? null : opened);
  if (!listed) return;
  await showChain(listed);
  history.replaceState(null, "", addressOf(listed));
}

function showList(most) {
  byId("count").textContent = `${grouped(found.length)} of ${grouped(chains.length)}`;
  byId("list").replaceChildren(table(found.slice(0, most), {
    chain: (chain) => html("a", { href: addressOf(chain) }, chain.instance_id),
    mark: markCell,
    PR1: (chain) => chain.title?.slice(0, 110),
    standing: (chain) => [html("span", { class: "whole" }, chain.standing), chain.reason ? faint(` ${chain.reason.slice(0, 60)}`) : null],
    attainability: "attainability",
    severity: "severity",
    "found by": "mining_category",
    days: "gap_days",
  }));
  showMarks();
  byId("more").hidden = found.length <= most;
  byId("more").onclick = () => showList(most + 5 * PAGE);
}

// One chain.

const VERDICTS = ["clarity_score", "pr1_code", "pr2_spec_code", "fairness", "severity", "impact", "reach", "failure_mode",
  "mechanism", "pr1_difficulty", "difficulty", "pr1_task_type", "attainability", "unfair_reason", "overlay_form", "provenance"];

async function unpack(position) {
  const text = document.getElementsByClassName("pack")[Math.floor(position / data.pack)].textContent;
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(stream).json())[position % data.pack];
}

function diff(title, text, isOpen, longest = data.longest_text) {
  if (!text) return null;
  const kind = (line) => /^(diff |index |--- (a|\/)|\+\+\+ (b|\/)|@@)/.test(line) ? "header" : { "+": "added", "-": "removed" }[line[0]] ?? "";
  const lines = text.replace(/\n$/, "").split("\n").map((line) => html("span", { class: kind(line) }, `${line}\n`));
  const cut = [...text].length > longest ? note("Cut short here; the store has the rest.") : null;
  return html("details", isOpen ? { open: "" } : {}, html("summary", {}, title), html("pre", {}, lines), cut);
}

function attempt(chain, one) {
  const failures = one.failures ?? [];
  const scores = [["X", one.x], ["Y", one.y]].filter(([, value]) => isKnown(value)).map(([name, value]) => `${name} ${value.toFixed(1)}`);
  const about = [one.status, ...scores, one.failed ? `${one.failed} failed` : null].filter(isKnown).join(" · ");
  const log = ({ title, path, text, is_cut }) => html("details", {}, html("summary", {}, title),
    isKnown(text) ? [is_cut ? note(`Only the end of ${path}.`) : null, html("pre", {}, text)] : note(`The store no longer has ${path}.`));
  const run = /^[\w.+@:=,-]+$/.test(one.run) ? one.run : `'${one.run}'`;
  return html("details", { class: "attempt" },
    html("summary", {}, `${one.run}, attempt ${one.attempt} `, faint(about)),
    one.detail ? prose(one.detail) : null,
    failures.length ? table(failures, {
      "failed test": (test) => html("span", { class: "test" }, test.test_id),
      set: "test_set",
      outcome: (test) => [html("span", { class: "unpassed" }, test.outcome), test.in_doubt ? faint(" flaky") : null],
      message: (test) => html("span", { class: "test message" }, test.message),
    }) : null,
    one.failed > failures.length ? note(`and ${one.failed - failures.length} more tests`) : null,
    diff("Its patch", one.patch, true, data.longest_attempt),
    one.logs.map(log),
    note(`All of it: foresight show ${chain.instance_id} --run ${run} --attempt ${one.attempt} --all`));
}

function matrix(chain, change, title) {
  const tests = chain.tests.filter((test) => test.change === change);
  const states = chain.states.filter((state) => state.change === change);
  if (!tests.length && !states.length) return null;
  const cell = (state) => (test) => {
    if (state.status !== "ran") return test.test_id ? "–" : html("span", { class: "unpassed", title: state.detail ?? "" }, state.status);
    if (!test.test_id) return faint(`${state.passed ?? 0} of ${state.tests ?? 0} pass`);
    const outcome = test.outcomes?.find(([name]) => name === state.state)?.[1] ?? "not collected";
    return html("span", { class: outcome === "passed" ? "passed" : "unpassed" }, outcome);
  };
  const name = (test) => (test.test_id ? html("span", { class: "test" }, test.test_id) : faint("all in the chosen files"));
  const columns = { test: name, ...Object.fromEntries(states.map((state) => [state.state, cell(state)])) };
  const unshown = tests.length ? tests[0].out_of - tests.length : 0;
  return [html("h3", {}, title), table(states.length ? [...tests, {}] : tests, columns), unshown ? note(`and ${unshown} more tests`) : null];
}

function verdicts(chain) {
  const judged = (verdict, judge) => (isKnown(verdict) ? [verdict, judge ? faint(` by ${judge}`) : null] : null);
  const rows = [
    ["found by", judged(chain.mining_category) && [chain.mining_category, faint(" ", chain.mining_evidence)]],
    ["eligibility", judged(chain.quality, chain.eligibility_judge)],
    ["attribution", judged(chain.attribution, chain.attribution_judge)],
    ...VERDICTS.map((name) => [name, judged(chain[name])]),
    ...chain.rationales.map((why) => [`${why.verdict}, ${why.judge}`, faint(why.rationale)]),
  ];
  return table(rows.filter(([, value]) => value), { verdict: (row) => html("span", { class: "whole" }, row[0]), value: (row) => row[1] });
}

function discussion(chain) {
  const remark = (one, about) => [note(link(one.url, one.author ?? "unknown"), about, ` · ${one.created_at?.slice(0, 10) ?? ""}`), prose(one.body)];
  const issues = (chain.linked_issues ?? []).map((issue) => [
    html("h3", {}, `#${issue.number} ${issue.title ?? ""} `, faint(issue.ref_type)),
    remark(issue), (issue.comments ?? []).map((comment) => remark(comment)),
  ]);
  const comments = (chain.pr_comments ?? []).map((comment) => remark(comment, ` on #${comment.number} (${comment.role})`));
  if (!issues.length && !comments.length) return [html("h3", {}, "Discussion"), note(chain.pr_comments ? "There was none." : "None was fetched.")];
  return html("details", {}, html("summary", {}, `Discussion: ${comments.length} comments, ${issues.length} issues`), comments, issues);
}

async function showChain(listed) {
  const dialog = byId("chain");
  if (!listed) return dialog.close();
  const chain = await unpack(listed.position);
  opened = listed;
  const curation = curate(chain);
  const close = html("button", { type: "button" }, "Close");
  close.onclick = () => dialog.close();
  const commit = (sha) => link(sha && chain.repo_url && `${chain.repo_url.replace(/\.git$/, "")}/commit/${sha}`, sha?.slice(0, 10) ?? "?");
  dialog.replaceChildren(html("div", {},
    html("div", { class: "top" }, html("h2", {}, chain.instance_id, close), curation.controls),
    note(`${chain.repo} · ${chain.standing}${chain.reason ? ` (${chain.reason}${meaningOf(chain.reason)})` : ""} · PR1 `, commit(chain.pr1_head_sha), " · PR2 ", commit(chain.pr2_head_sha)),
    curation.statements,
    matrix(chain, "pr1", "PR1's tests, for X"),
    matrix(chain, "pr2", "PR2's tests, for Y"),
    chain.removed_tests?.length ? [html("h3", {}, chain.fair ? "Removed tests" : "Unfair tests"), wholeTable(chain.removed_tests)] : null,
    curation.tests, curation.corrections,
    chain.scores.length ? [html("h3", {}, "Scores"), wholeTable(chain.scores)] : null,
    chain.attempts.map((one) => attempt(chain, one)),
    html("h3", {}, "Verdicts"), verdicts(chain),
    diff("PR1's patch", chain.patch, true), diff("PR1's test patch", chain.test_patch, false),
    diff("PR2's patch", chain.anticipation_patch, true), diff("PR2's test patch", chain.anticipation_test_patch, false),
    discussion(chain)));
  if (!dialog.open) dialog.showModal();
  // Not its first button, so that Space and the arrows scroll.
  dialog.focus();
  dialog.scrollTop = 0;
}

function followAddress() {
  const listed = chains.find((chain) => addressOf(chain) === location.hash);
  inTurn(() => showChain(listed));
}

startCuration();
byId("search").oninput = byId("marked").onchange = filterList;
byId("chain").onclose = () => byId("chain").open || history.replaceState(null, "", location.href.split("#")[0]);
window.onhashchange = followAddress;
for (const show of [showAbout, showFunnel, showChart, showLeaderboard, showStrata, showDataset, showGraph, filterList, followAddress]) show();
