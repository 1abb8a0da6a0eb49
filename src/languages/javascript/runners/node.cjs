// For `node:test`, both the program that loads a test file and its reporter.
'use strict';
const { afterEach, beforeEach } = require('node:test');
const { pathToFileURL } = require('node:url');
const channel = require('./channel.cjs');

// Tests may have these replaced.
const { setInterval, clearInterval } = globalThis;

function counter() {
  const counts = new Map();
  return (name) => counts.set(name, (counts.get(name) || 0) + 1).get(name);
}

function outcomeOf(type, { skip, todo, details }) {
  if (skip || todo) return 'skipped';
  if (type === 'test:pass') return 'passed';
  return ['hookFailed', 'cancelledByParent'].includes(details.error?.failureType) ? 'error' : 'failed';
}

module.exports = async function* report(events) {
  const [titles, place] = [[], counter()];
  for await (const { type, data } of events) {
    if (type === 'test:start') titles.splice(data.nesting, Infinity, data.name);
    if (type !== 'test:pass' && type !== 'test:fail') continue;
    const name = titles.slice(0, data.nesting + 1).join(' > ');
    const error = data.details.error?.cause ?? data.details.error;
    if (error) yield `${name}\n${error.stack ?? error}\n`;
    if (data.details.type !== 'suite') {
      channel.finished(channel.identify([name], place(name)), outcomeOf(type, data), error);
    } else if (data.details.error?.failureType === 'testCodeFailure') {
      channel.uncollected(error);
    }
  }
  channel.done();
};

// The reporter hears of a test only once the event loop turns, which a hanging test prevents.
function followTests() {
  const [running, place] = [new Map(), counter()];
  beforeEach(({ fullName }) => {
    const test = channel.identify([fullName], place(fullName));
    if (channel.isSettled(test)) throw new Error('this test has its outcome already');
    channel.started(test);
    // Without a timer, a promise that never settles would cancel all later tests.
    running.set(fullName, [...(running.get(fullName) || []), [test, setInterval(() => {}, 1000)]]);
  });
  afterEach(({ fullName }) => {
    const [test, timer] = running.get(fullName)?.shift() || [];
    clearInterval(timer);
    if (test) channel.returned(test);
  });
}

channel.began();
followTests();
process.argv[1] = channel.task.path;
import(pathToFileURL(channel.task.path)).catch((error) => {
  console.error(error);
  channel.uncollected(error);
});
