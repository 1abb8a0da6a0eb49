// Curation: a reviewer's marks and edits, and the corrections file that holds them.
// This text runs before report.js, whose helpers it can therefore use only inside functions.
"use strict";

const CSV_COLUMNS = ["instance_id", "verdict", "value", "reviewer", "note"];
const CSV_NAME = "corrections.csv";

/** The leading `'` keeps a spreadsheet from reading a formula. Any separator is quoted, since readers guess theirs. */
function csvCell(text) {
  const cell = (text ?? "").replace(/^[=+\-@\t']/, "'$&");
  return /[",;|\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}

/** A chain has one row for each verdict, and one for each dropped test. */
const keyOf = (id, verdict, value) => JSON.stringify([id, verdict, verdict === "drop_test" ? value : ""]);

/** The store's corrections, and the curator's changes to them. */
class Corrections {
  /** By key, the curator's row, or null for a row of the store that was undone. */
  #changes = new Map();
  /** By key, the changes that the last saved file held, as text. */
  #saved = new Map();
  #name = "";
  #stored;
  #place;
  /** Whether a reload would bring the changes back. */
  isKept = true;
  onchange = () => {};

  constructor(rows, place) {
    const nameOf = (reviewer) => (reviewer ?? "").replace(/^reviewer:/, "").replace(/^unnamed$/, "");
    this.#stored = new Map(rows.map((row) =>
      [keyOf(row.instance_id, row.verdict, row.value), { ...row, reviewer: nameOf(row.reviewer), note: row.note ?? "" }]));
    this.#place = place;
    this.#load();
    // Two tabs of one report would otherwise overwrite each other's work.
    addEventListener("storage", (event) => {
      if (event.key !== place || !this.isKept) return;
      this.#load();
      this.onchange();
    });
  }

  #load() {
    try {
      const draft = JSON.parse(localStorage.getItem(this.#place));
      if (draft) [this.#name, this.#changes, this.#saved] = [draft.name, new Map(draft.changes), new Map(draft.saved)];
    } catch {
      this.isKept = false;
    }
    // A change that a run has brought into the store since is the store's now.
    for (const [key, change] of this.#changes) {
      const stored = this.stored(key);
      if (change ? stored?.value !== change.value || stored.note !== change.note : stored) continue;
      this.#changes.delete(key);
      this.#saved.delete(key);
    }
  }

  #keep() {
    try {
      localStorage.setItem(this.#place, JSON.stringify({ name: this.#name, changes: [...this.#changes], saved: [...this.#saved] }));
      this.isKept = true;
    } catch {
      this.isKept = false;
    }
    this.onchange();
  }

  #written() {
    return new Map([...this.#changes.keys()].map((key) => [key, JSON.stringify(this.row(key))]));
  }

  get name() {
    return this.#name;
  }

  set name(name) {
    this.#name = name.trim();
    this.#keep();
  }

  get lacksName() {
    return !this.#name && [...this.#changes.values()].some(Boolean);
  }

  get unsaved() {
    const written = this.#written();
    return unique([...written.keys(), ...this.#saved.keys()]).filter((key) => written.get(key) !== this.#saved.get(key)).length;
  }

  /** Those of undone rows too. */
  keys() {
    return unique([...this.#stored.keys(), ...this.#changes.keys()]).sort();
  }

  rows() {
    return this.keys().map((key) => this.row(key)).filter(Boolean);
  }

  stored(key) {
    return this.#stored.get(key) ?? null;
  }

  isChanged(key) {
    return this.#changes.has(key);
  }

  row(key) {
    if (!this.isChanged(key)) return this.stored(key);
    const change = this.#changes.get(key);
    return change && { ...change, reviewer: this.#name };
  }

  /** A row that says what the store's says stays its reviewer's. */
  set(id, verdict, value, note = "") {
    const key = keyOf(id, verdict, value);
    const stored = this.stored(key);
    if (stored?.value === value && stored.note === note) return this.restore(key);
    this.#changes.set(key, { instance_id: id, verdict, value, note });
    this.#keep();
  }

  remove(key) {
    if (!this.stored(key)) return this.restore(key);
    this.#changes.set(key, null);
    this.#keep();
  }

  restore(key) {
    this.#changes.delete(key);
    this.#keep();
  }

  /** With the store's rows, because a newly named file replaces them. */
  csv() {
    const lines = [CSV_COLUMNS, ...this.rows().map((row) => CSV_COLUMNS.map((column) => row[column]))];
    return lines.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");
  }

  markSaved() {
    this.#saved = this.#written();
    this.#keep();
  }
}

// What the page and the open chain share.

const DECISIONS = { accept: "accepted", reject: "rejected" };
const STATEMENTS = { problem_statement: ["1", "The task: PR1"], pr2_problem_statement: ["2", "What it missed: PR2"] };
const TEST_SETS = ["FAIL_TO_PASS", "ANTICIPATION_FAIL_TO_PASS", "PASS_TO_PASS"];
const KEYS = [["j k", "next, previous"], ["a", "accept"], ["r", "reject"], ["u", "unmark"], ["n", "note"],
  ["1 2", "edit a statement"], ["t", "drop tests"], ["s", "save"], ["/", "search"], ["Esc", "leave a field, close"]];

let corrections;
/** The list and the open chain each have their keys' actions, and views that redraw after a change. */
const listPane = { actions: {}, views: [] };
let chainPane = { actions: {}, views: [] };
/** Opening a chain takes a moment, and a key that follows is meant for that chain. */
let lastAction = Promise.resolve();

const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const decisionOf = (id) => corrections.row(keyOf(id, "decision"));

function inTurn(action) {
  lastAction = lastAction.then(action).catch(reportError);
}

function watch(pane, view) {
  pane.views.push(view);
  view();
}

function button(label, action) {
  const node = html("button", { type: "button" }, label);
  node.onclick = () => inTurn(action);
  return node;
}

function command(pane, key, label, action) {
  pane.actions[key] = action;
  return fill(button(label, action), { "aria-keyshortcuts": key, title: `Key: ${key}` }, []);
}

function field(label, attributes = {}) {
  return html("input", { type: "text", "aria-label": label, placeholder: label, autocomplete: "off", ...attributes });
}

/** Text is kept trimmed, so a field that is being typed in is left alone. */
function setField(input, text) {
  if (input.value.trim() !== text.trim()) input.value = text;
}

function retype(input) {
  input.focus();
  input.select();
}

function leaveField() {
  if (byId("chain").open) byId("chain").focus({ preventScroll: true });
  else document.activeElement.blur();
}

function legend() {
  return html("p", { class: "keys faint" }, KEYS.map(([keys, what]) =>
    html("span", {}, keys.split(" ").map((key) => html("kbd", {}, key)), what)));
}

function saveControls(pane) {
  const name = field("Your name", { class: "name" });
  const status = html("span", { class: "unsaved", role: "status" });
  let isAsking = false;
  const save = () => {
    isAsking = corrections.lacksName;
    if (isAsking) {
      status.textContent = "Give your name, then press Enter";
      return name.focus();
    }
    const address = URL.createObjectURL(new Blob([corrections.csv()], { type: "text/csv;charset=utf-8" }));
    html("a", { href: address, download: CSV_NAME }).click();
    // The browser may still be asking where to put the file.
    setTimeout(() => URL.revokeObjectURL(address), 600_000);
    corrections.markSaved();
  };
  name.oninput = () => (corrections.name = name.value);
  name.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing && isAsking) inTurn(save);
  };
  watch(pane, () => {
    const count = corrections.unsaved;
    setField(name, corrections.name);
    status.textContent = counted(count, "unsaved change") + (count && !corrections.isKept ? ", which a reload would lose" : "");
    status.classList.toggle("some", count > 0);
  });
  return html("span", { class: "controls saving" }, status, name, command(pane, "s", "Save corrections", save));
}

function correctionsTable(keys, columns = {}) {
  const entries = keys.map((key) => ({ key, isUndone: !corrections.row(key), ...(corrections.row(key) ?? corrections.stored(key)) }));
  const text = (column) => (entry) =>
    html(entry.isUndone ? "del" : "span", {}, entry[column].length > 120 ? `${entry[column].slice(0, 120)}…` : entry[column]);
  const undo = ({ key, isUndone }) => html("span", { class: "whole" },
    isUndone ? null : button("Undo", () => corrections.remove(key)),
    corrections.isChanged(key) && corrections.stored(key) ? button("Restore the store's", () => corrections.restore(key)) : null);
  const texts = Object.fromEntries(CSV_COLUMNS.slice(1).map((column) => [column, text(column)]));
  return html("div", { class: "corrections" }, table(entries, { ...columns, ...texts, "": undo }));
}

// The list.

/** For each corrected chain, what the list shows after its decision. */
function marksByChain() {
  const rowsOf = new Map();
  for (const row of corrections.rows()) rowsOf.set(row.instance_id, [...(rowsOf.get(row.instance_id) ?? []), row]);
  return new Map([...rowsOf].map(([id, rows]) => {
    const verdicts = rows.map((row) => row.verdict);
    const drops = verdicts.filter((verdict) => verdict === "drop_test").length;
    const others = verdicts.filter((verdict) => verdict !== "decision" && verdict !== "drop_test")
      .map((verdict) => (Object.hasOwn(STATEMENTS, verdict) ? `PR${STATEMENTS[verdict][0]} edited` : verdict));
    return [id, [...others, ...(drops ? [`${counted(drops, "test")} dropped`] : [])].join(", ")];
  }));
}

function showMarks() {
  const marks = marksByChain();
  for (const cell of byId("list").querySelectorAll(".mark")) {
    const id = cell.dataset.chain;
    if (!marks.has(id) && !cell.firstChild) continue;
    const decision = decisionOf(id)?.value;
    cell.replaceChildren();
    fill(cell, {}, [decision ? html("strong", { class: decision }, DECISIONS[decision]) : null, marks.get(id) ? faint(" ", marks.get(id)) : null]);
  }
}

const markCell = (chain) => html("span", { class: "mark", "data-chain": chain.instance_id });

function withChosenMark(listed) {
  const [wanted, marks] = [byId("marked").value, marksByChain()];
  if (wanted === "corrected") return listed.filter((chain) => marks.has(chain.instance_id));
  return wanted ? listed.filter((chain) => (decisionOf(chain.instance_id)?.value ?? "unmarked") === wanted) : listed;
}

/** A correction can take its chain off the list, and must still be there to undo. */
function allCorrections() {
  const [summary, place] = [html("summary", {}), html("div", {})];
  const details = html("details", { id: "corrections" }, summary,
    note(`The saved file holds all of these. \`foresight run --set params.corrections=${CSV_NAME}\` applies it.`), place);
  const idOf = (row) => html("span", { class: "whole" }, row.instance_id);
  const show = () => {
    summary.textContent = `All corrections: ${grouped(corrections.rows().length)}`;
    if (details.open) place.replaceChildren(correctionsTable(corrections.keys(), { chain: idOf }));
  };
  details.ontoggle = show;
  watch(listPane, show);
  return details;
}

// One chain.

function decisionControls(pane, chain) {
  const [id, key] = [chain.instance_id, keyOf(chain.instance_id, "decision")];
  const remark = field("Note", { class: "remark" });
  const decide = (value) => () => {
    const [now, stored] = [corrections.row(key), corrections.stored(key)];
    if (chain.standing === "dropped" || now?.value === value) return;
    // The store's note is about the store's decision.
    const ownNote = now && now.note !== stored?.note ? now.note : "";
    if (stored?.value === value && !ownNote) corrections.restore(key);
    else corrections.set(id, "decision", value, ownNote);
  };
  const choices = { accept: command(pane, "a", "Accept", decide("accept")), reject: command(pane, "r", "Reject", decide("reject")) };
  const unmark = command(pane, "u", "Unmark", () => corrections.remove(key));
  pane.actions.n = () => remark.focus();
  remark.oninput = () => corrections.set(id, "decision", corrections.row(key).value, remark.value.trim());
  watch(pane, () => {
    const row = corrections.row(key);
    for (const [value, choice] of Object.entries(choices)) {
      fill(choice, { class: value, "aria-pressed": row?.value === value }, []).disabled = chain.standing === "dropped";
    }
    unmark.disabled = !row;
    // Read-only and not disabled, so that a note typed too early is not taken for keys.
    remark.readOnly = !row;
    remark.placeholder = row ? "Note" : chain.standing === "dropped" ? "Validation dropped this chain" : "Accept or reject, then add a note";
    setField(remark, row?.note ?? "");
  });
  return [choices.accept, choices.reject, unmark, remark];
}

function statementEditor(pane, chain, verdict, fallback) {
  const [[digit, title], key] = [STATEMENTS[verdict], keyOf(chain.instance_id, verdict)];
  const original = chain[verdict] ?? fallback ?? "";
  if (chain.standing === "dropped") return original ? [html("h3", {}, title), prose(original)] : null;
  const current = () => corrections.row(key)?.value ?? original;
  const [shown, state] = [prose(), faint()];
  const editor = html("textarea", { "aria-label": title, hidden: "" });
  const setEditing = (isEditing) => {
    [editor.hidden, done.hidden, shown.hidden, edit.hidden] = [!isEditing, !isEditing, isEditing, isEditing];
    if (!isEditing) return leaveField();
    editor.value = current();
    editor.rows = Math.min(24, Math.max(6, editor.value.split("\n").length + 2));
    editor.focus();
  };
  const [edit, done] = [command(pane, digit, "Edit", () => setEditing(true)), button("Done", () => setEditing(false))];
  const undo = button("Undo", () => corrections.remove(key));
  done.hidden = true;
  editor.oninput = () => {
    // A text area has only line feeds.
    const [text, before] = [editor.value.trim(), (corrections.stored(key)?.value ?? original).replace(/\r\n?/g, "\n").trim()];
    if (!text || text === before) corrections.restore(key);
    else corrections.set(chain.instance_id, verdict, text);
    if (!text) state.textContent = "A statement cannot be empty, so it stays as it was.";
  };
  editor.onkeydown = (event) => {
    if (event.key === "Escape" && !event.isComposing) setEditing(false);
  };
  watch(pane, () => {
    const row = corrections.row(key);
    shown.textContent = current();
    if (editor !== document.activeElement || !document.hasFocus()) setField(editor, current());
    undo.hidden = !row;
    state.textContent = row ? `edited${row.reviewer ? ` by ${row.reviewer}` : ""}`
      : corrections.stored(key) ? "The edit is undone. The next run brings back the text from before it." : "";
  });
  return html("div", { class: "statement" }, html("h3", { class: "controls" }, title, edit, done, undo, state), shown, editor);
}

function testDropper(pane, chain) {
  const setsOf = new Map();
  const add = (test, set) => setsOf.set(test, [...(setsOf.get(test) ?? []), set]);
  for (const test of chain.removed_tests ?? []) if (test.reason === "dropped_by_reviewer") add(test.test_id, test.test_set);
  for (const set of TEST_SETS) for (const test of chain[set] ?? []) add(test, set);
  if (!setsOf.size || chain.standing === "dropped") return null;

  const keyFor = (test) => keyOf(chain.instance_id, "drop_test", test);
  const rows = [...setsOf].map(([test, sets]) => ({ test, sets: unique(sets).join(", ") }));
  const [search, place, warning] = [field("Search the tests", { class: "tests" }), html("div", {}), html("p", { class: "unpassed", role: "status" })];
  const more = button("Show more", () => show(boxes.size + 5 * PAGE));
  const details = html("details", { class: "dropper" }, html("summary", {}, `Drop tests: ${grouped(rows.length)} to choose from`),
    html("p", { class: "controls" }, search, faint("Enter goes to the first test, Tab to the next, and Space drops it or takes it back.")),
    warning, place, more);
  const boxes = new Map();
  const tick = () => {
    for (const [test, box] of boxes) box.checked = Boolean(corrections.row(keyFor(test)));
    const isEmptied = (set) => chain[set]?.length && chain[set].every((test) => corrections.row(keyFor(test)));
    warning.textContent = TEST_SETS.slice(0, 2).filter(isEmptied).map((set) => `No test is left in ${set}.`).join(" ");
  };
  const choice = ({ test }) => {
    const box = html("input", { type: "checkbox" });
    box.onchange = () => {
      if (!box.checked) corrections.remove(keyFor(test));
      else if (corrections.stored(keyFor(test))) corrections.restore(keyFor(test));
      else corrections.set(chain.instance_id, "drop_test", test);
    };
    boxes.set(test, box);
    return html("label", { class: "test" }, box, html("span", {}, test));
  };
  const show = (most) => {
    const matches = matcher(search.value);
    const matching = rows.filter((row) => matches(`${row.test} ${row.sets}`.toLowerCase()));
    boxes.clear();
    place.replaceChildren(table(matching.slice(0, most), { drop: choice, set: "sets" }));
    more.hidden = matching.length <= most;
    tick();
  };
  search.oninput = () => show(PAGE);
  search.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    // With no match the focus stays here, where the next letters are not keys.
    event.stopPropagation();
    place.querySelector("input")?.focus();
  };
  pane.actions.t = () => {
    details.open = true;
    retype(search);
    details.scrollIntoView({ block: "start" });
  };
  show(PAGE);
  watch(pane, tick);
  return details;
}

function ownCorrections(pane, chain) {
  const place = html("div", {});
  watch(pane, () => {
    const keys = corrections.keys().filter((key) => (corrections.row(key) ?? corrections.stored(key))?.instance_id === chain.instance_id);
    place.replaceChildren(...(keys.length ? [html("h3", {}, "Corrections"), correctionsTable(keys)] : []));
  });
  return place;
}

/** The parts of an open chain that change it. They take over the keys from the chain before. */
function curate(chain) {
  const pane = (chainPane = { actions: {}, views: [] });
  const [previous, next] = [command(pane, "k", "Previous", () => step(-1)), command(pane, "j", "Next", () => step(1))];
  [previous.disabled, next.disabled] = [!neighbour(-1), !neighbour(1)];
  const at = found.indexOf(opened);
  pane.actions["/"] = () => {
    byId("chain").close();
    listPane.actions["/"]();
  };
  return {
    controls: [
      html("p", { class: "controls" }, previous, next, at < 0 ? null : faint(`${grouped(at + 1)} of ${grouped(found.length)}`),
        decisionControls(pane, chain), saveControls(pane)),
      legend(),
    ],
    statements: [statementEditor(pane, chain, "problem_statement", chain.title), statementEditor(pane, chain, "pr2_problem_statement")],
    tests: testDropper(pane, chain),
    corrections: ownCorrections(pane, chain),
  };
}

// The keys.

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const isIn = (selector) => event.target.matches?.(selector);
  if ((event.key === "Escape" && isIn("input, textarea")) || (event.key === "Enter" && isIn("input"))) {
    // Escape would also close the chain, or clear the search.
    event.preventDefault();
    return leaveField();
  }
  // The keys work straight after a choice of mark to filter by.
  if (isIn("textarea, select:not(#marked), input:not([type=checkbox])")) return;
  if (event.key.length !== 1 || !KEYS.some(([keys]) => keys.split(" ").includes(event.key))) return;
  event.preventDefault();
  if (event.repeat && !"jk".includes(event.key)) return;
  inTurn(() => (byId("chain").open ? chainPane : listPane).actions[event.key]?.());
}

function startCuration() {
  // All local files can share one storage. The hash of the store's path is the same in all its reports.
  corrections = new Corrections(data.corrections ?? [], `foresight curation ${data.store}`);
  corrections.onchange = () => [...listPane.views, ...chainPane.views].forEach((view) => view());
  Object.assign(listPane.actions, { j: () => step(1), k: () => step(-1), "/": () => retype(byId("search")) });
  listPane.views.push(showMarks);
  byId("count").after(saveControls(listPane));
  byId("list").before(legend());
  byId("chains").append(allCorrections());
  addEventListener("keydown", onKey);
  addEventListener("beforeunload", (event) => {
    if (!corrections.isKept && corrections.unsaved) event.preventDefault();
  });
}
