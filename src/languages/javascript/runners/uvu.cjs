// Loads a file of uvu's tests, and runs the suites that it queues.
'use strict';
const { pathToFileURL } = require('url');
const channel = require('./channel.cjs');

// Tests may have these replaced.
const { setInterval } = globalThis;
const { bind } = Function.prototype;

// uvu has no reporter, and shows a suite's tests only as it binds its own runner to them.
async function load() {
  const suites = [];
  Object.assign(globalThis, { UVU_DEFER: 1, UVU_QUEUE: [[]] });
  Function.prototype.bind = function (...args) {
    const [, suite, title] = args;
    if (this.name === 'runner' && Array.isArray(suite?.bEach)) suites.push({ ...suite, title });
    return bind.apply(this, args);
  };
  process.argv[1] = channel.task.path;
  // As uvu does, since what `--require` sets up does not see an import.
  if (process.execArgv.some((word) => ['-r', '--require'].includes(word))) require(channel.task.path);
  else await import(pathToFileURL(channel.task.path));
  Function.prototype.bind = bind;
  return suites;
}

// Gives what the first of them threw, if any did.
async function call(steps, state) {
  try {
    for (const step of steps) await step(state);
  } catch (error) {
    console.error(error);
    return { error };
  }
}

async function run({ title, only, tests, before, after, bEach, aEach, state }) {
  const named = (only.length ? only : tests).map((one) => [channel.identify([title, one.name].filter(Boolean)), one]);
  let broken;
  let isSetUp = false;
  for (const [test, { name, handler }] of named) {
    if (channel.isSettled(test)) continue;
    channel.started(test);
    if (!isSetUp) [isSetUp, broken] = [true, await call(before, state)];
    state.__test__ = name;
    const failed = !broken && (await call([...bEach, handler], state));
    const spoilt = broken || (await call(aEach, state));
    channel.finished(test, failed ? 'failed' : spoilt ? 'error' : 'passed', (failed || spoilt)?.error);
  }
  state.__test__ = '';
  if (isSetUp) await call(after, state);
}

async function main() {
  const suites = await load().catch((error) => (console.error(error), channel.uncollected(error), []));
  // Without a timer, a promise that never settles would end the process.
  setInterval(() => {}, 1000);
  for (const suite of suites) await run(suite);
  channel.done();
  process.kill(process.pid, 'SIGKILL');
}

channel.began();
main();
