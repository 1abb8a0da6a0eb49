// Loaded before a file of tape's tests. If that throws, the launcher takes the error from its output.
'use strict';
const { createRequire } = require('module');
const channel = require('./channel.cjs');
const nested = require('./nested.cjs');

// Tests may have it replaced.
const { setTimeout } = globalThis;
const fromTape = createRequire(createRequire(channel.task.path).resolve('tape'));
const [Test, Results] = [fromTape('./lib/test.js'), fromTape('./lib/results.js')];
const [file, parents] = [new nested.Test(), new WeakMap()];
let isOver = false;

function follow(t, test) {
  t.on('test', (inner) => parents.set(inner, test));
  t.on('result', (result) => {
    if (typeof result === 'string' || result.ok || result.todo) return;
    const name = String(result.name);
    test.fail('expected' in result ? nested.compared(name, result.actual, result.expected) : name);
  });
  // Before the parent's listener, which starts the next test, and before tape looks at the plan.
  t.prependListener('end', () => {
    if (t._plan !== undefined && t._pendingAsserts()) test.fail('plan != count');
    test.end(t._skip || t._todo ? 'skipped' : 'passed');
  });
  // What a test throws would end the process, and there are only so many restarts.
  const body = t._cb;
  if (!body) return;
  t._cb = function (...args) {
    try {
      return body.apply(this, args);
    } catch (error) {
      console.error(error);
      test.fail(String(error?.message ?? error));
      if (!t.calledEnd) t.end();
    }
  };
}

const { run } = Test.prototype;
Test.prototype.run = function () {
  const test = new nested.Test(parents.get(this) || file, this.name);
  if (test.isSettled) this._cb = (t) => t.end();
  else follow(this, test);
  test.begin();
  return run.call(this);
};

const { emit } = Results.prototype;
Results.prototype.emit = function (event, ...args) {
  if (event === 'done' && !nested.isInTest()) {
    isOver = true;
    // Leaves time for assertions that come after their test's end.
    setTimeout(() => (channel.done(), nested.quit()), 1000).unref();
  }
  return emit.call(this, event, ...args);
};

process.on('beforeExit', () => (isOver = isOver || !nested.isInTest()));
process.on('exit', () => (isOver ? channel.done() : nested.silence()));
