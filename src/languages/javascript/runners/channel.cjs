// How an adapter reports. Notes are written at once, so that none is lost if a test hangs or exits.
'use strict';
// Tests may have these replaced when a note is due.
const { openSync, readFileSync, writeSync } = require('fs');
const { stringify } = JSON;

const task = JSON.parse(readFileSync(process.env.FORESIGHT_TASK, 'utf8'));
const descriptor = openSync(task.channel, 'a');
const finished = new Set(task.finished);
const [counts, verdicts] = [new Map(), new Map()];
const wants = require('./selection.cjs')(task);

const write = (note, fields) => writeSync(descriptor, `${stringify({ note, ...fields })}\n`);
const describe = (error) => String(error?.message ?? error ?? '');

// A test by its suites' titles and its own. `place` tells namesakes apart; by default, their order.
function identify(titles, place) {
  const name = Buffer.from(titles.join(' > ')).toString();
  if (place === undefined) counts.set(name, (place = (counts.get(name) || 0) + 1));
  return { name, key: `${task.file}::${name} ${place}` };
}

// Whether the test must not run: an earlier start of the runner gave it its outcome, or it is left out.
function isSettled(test) {
  if (!verdicts.has(test.key)) {
    verdicts.set(test.key, wants(test.name));
    if (!verdicts.get(test.key)) write('left_out', test);
  }
  return finished.has(test.key) || !verdicts.get(test.key);
}

// The keys of those tests, whichever process has met them.
function settledKeys() {
  const notes = readFileSync(task.channel, 'utf8').split('\n').filter(Boolean).map((line) => JSON.parse(line));
  return new Set([...finished, ...notes.filter(({ note }) => note === 'left_out').map(({ key }) => key)]);
}

module.exports = {
  task,
  identify,
  isSettled,
  settledKeys,
  began: () => write('began'),
  uncollected: (error) => write('uncollected', { message: describe(error) }),
  started: (test) => write('started', test),
  // The test's code has returned, and its outcome will follow.
  returned: (test) => write('finished', { ...test, outcome: 'not_run' }),
  finished: (test, outcome, error) => write('finished', { ...test, outcome, message: describe(error) }),
  done: () => write('done'),
};
