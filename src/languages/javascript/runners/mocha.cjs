// Loaded into Mocha's command line, where it narrows the run to one file and listens to the runner.
'use strict';
const { createRequire } = require('module');
const fs = require('fs');
const path = require('path');
const channel = require('./channel.cjs');

const Mocha = createRequire(fs.realpathSync(process.argv[1]))('..');
const { task } = channel;

function giveUp(error) {
  console.error(error);
  channel.uncollected(error);
  channel.done();
  process.exit(1);
}

// The configuration's `spec` would add every other test file.
for (const method of ['loadFiles', 'loadFilesAsync'].filter((name) => Mocha.prototype[name])) {
  const load = Mocha.prototype[method];
  Mocha.prototype[method] = function (...args) {
    channel.began();
    const setUp = [this.options.file || []].flat().map((file) => path.resolve(file));
    this.files = [...setUp, task.path];
    if (this.suite.timeout()) this.suite.timeout(Math.max(this.suite.timeout(), task.patience));
    try {
      return load.apply(this, args)?.catch(giveUp);
    } catch (error) {
      return giveUp(error);
    }
  };
}

if (Mocha.prototype.parallelMode) {
  Mocha.prototype.parallelMode = function () {
    return this;
  };
}

const run = Mocha.Runner.prototype.run;
Mocha.Runner.prototype.run = function (...args) {
  // A project's tests may start a runner of their own.
  Mocha.Runner.prototype.run = run;
  const waiting = new Map();
  const visit = (suite, titles) => {
    suite.bail(false);
    suite.tests = suite.tests.filter((test) => {
      test.foresight = channel.identify([...titles, test.title]);
      const isDecided = !task.selection.survey || task.finished.includes(test.foresight.key);
      if (isDecided) return !channel.isSettled(test.foresight) && waiting.set(test.foresight, test);
      // Mocha asks this when the test's turn has come.
      const { isPending = () => test.pending } = test;
      test.isPending = () => isPending.call(test) || channel.isSettled(test.foresight);
      return waiting.set(test.foresight, test);
    });
    suite.suites.forEach((inner) => visit(inner, [...titles, inner.title]));
  };
  visit(this.suite, []);
  // A retry is a copy of its test.
  const identity = (test) => test.foresight || test.parent?.tests.find((t) => t.title === test.title)?.foresight || current;
  let [current, hookError] = [];
  const finish = (test, outcome, error) => {
    const found = identity(test);
    // A test can fail after it has passed, and the worse outcome must count.
    const isFirst = waiting.delete(found);
    channel.finished(isFirst ? found : { ...found, key: `${found.key} again` }, outcome, error);
  };
  this.on('test', (test) => channel.started((current = identity(test))));
  this.on('pass', (test) => finish(test, 'passed'));
  this.on('pending', (test) => finish(test, 'skipped'));
  this.on('fail', (test, error) => {
    if (test.type === 'test') return finish(test, 'failed', error);
    hookError = error;
    if (waiting.has(current)) finish(waiting.get(current), 'error', error);
  });
  this.on('end', () => {
    waiting.forEach((test) => finish(test, hookError ? 'error' : 'skipped', hookError));
    channel.done();
  });
  return run.apply(this, args);
};
