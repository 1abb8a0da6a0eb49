// Loaded before a file of node-tap's tests, in the process that tap's command line starts for it.
// If the file throws before tap is in use, the launcher takes the error from its output.
'use strict';
const { AsyncResource } = require('async_hooks');
const { existsSync } = require('fs');
const { createRequire } = require('module');
const channel = require('./channel.cjs');
const nested = require('./nested.cjs');

// Tests may have it replaced.
const { setTimeout } = globalThis;
const file = new nested.Test();
// By their options, since plugins wrap tap's own objects.
const tests = new WeakMap();
let [root, idle] = [];
let [hasAssertions, isDrained, isCutShort] = [false, false, false];

const testOf = (t) => (t.options === root.options ? file : tests.get(t.options));

// Assertions outside any test count as one more.
function finish(isWhole) {
  if (nested.isSilent() || nested.isInTest() || (nested.open.size && !isWhole)) return;
  nested.open.forEach((test) => test.end('error'));
  if (hasAssertions) {
    const broken = root.results?.failures?.find((failure) => failure.tapError)?.tapError;
    if (broken || (!root.passing() && !file.hasFailedTests)) file.fail(broken || 'the file failed');
    if (!isWhole) file.fail('the file did not come to its end');
    channel.finished(channel.identify(['(top level)']), file.failure === undefined ? 'passed' : 'failed', file.failure);
  }
  channel.done();
  nested.silence();
}

// A failed test may leave a server behind, and tap cannot know that no test is to come.
function noteActivity() {
  const giveUp = () => {
    if (nested.open.size) return;
    finish(root.ended);
    nested.quit();
  };
  if (idle) return idle.refresh();
  channel.began();
  idle = setTimeout(giveUp, channel.task.patience).unref();
}

function begin(t) {
  const test = tests.get(t.options);
  if (!test || test.isRunning) return;
  test.begin();
  t.parser.prependListener('complete', ({ ok, failures }) => {
    if (!ok || !t.passing()) test.fail(failures[0]?.tapError || failures[0]?.name || 'the test failed');
    test.end(t.options.skip || t.options.todo ? 'skipped' : 'passed');
    noteActivity();
  });
}

const hooks = {
  sub(original, Class, given, ...rest) {
    const parent = testOf(this);
    if (!parent) return original(Class, given, ...rest);
    noteActivity();
    if (!given.cb && !given.skip && !given.todo) {
      // Another process, or a stream.
      hasAssertions = hasAssertions || parent === file;
      return original(Class, given, ...rest);
    }
    const test = new nested.Test(parent, String(given.name || '(unnamed test)'));
    const options = { ...given, ...(test.isSettled && { skip: true }) };
    tests.set(options, test);
    // That event comes before the `beforeEach` hooks, but not from every release.
    if (!this.listeners('subtestStart').includes(begin)) this.on('subtestStart', begin);
    options.cb = function (t, ...args) {
      begin(t);
      return given.cb.call(this, t, ...args);
    };
    const result = original(Class, options, ...rest);
    if (!test.isRunning && (options.skip || options.todo)) test.end('skipped');
    return result;
  },
  pass(original, ...args) {
    if (testOf(this) === file && !args[1]?.skip && !args[1]?.todo) {
      hasAssertions = true;
      noteActivity();
    }
    return original(...args);
  },
  fail(original, ...args) {
    const [test, name] = [testOf(this), typeof args[0] === 'string' ? args[0] : 'failed'];
    const extra = args.find((arg) => arg && typeof arg === 'object') || {};
    if (test && !extra.skip && !extra.todo && !extra.expectFail && !(test === file && file.hasThrown)) {
      hasAssertions = hasAssertions || test === file;
      noteActivity();
      const plain = extra.diff ? `${name}:\n${extra.diff}` : name;
      test.fail('found' in extra && !extra.diff ? nested.compared(name, extra.found, extra.wanted) : plain);
    }
    return original(...args);
  },
  threw(original, error, extra, isPassedUp) {
    const [test, message] = [testOf(this), String(error?.message ?? error?.error ?? error)];
    if (test === file) {
      file.hasThrown = true;
      if (!isPassedUp) {
        noteActivity();
        channel.uncollected(message);
        file.fail(message);
      }
    } else if (test && this.results) {
      test.fail(message);
    }
    return original(error, extra, isPassedUp);
  },
  // How tap answers the end of the process.
  endAll(original, ...args) {
    if (testOf(this) === file) {
      isCutShort = isCutShort || (!isDrained && !root.ended);
      if (nested.isInTest() || (isCutShort && nested.open.size)) nested.silence();
    }
    return original(...args);
  },
};

function wrap(owner, name) {
  const method = owner[name];
  const value = function (...args) {
    return hooks[name].call(this ?? owner, method.bind(this), ...args);
  };
  Object.defineProperty(owner, name, { value, writable: true, configurable: true });
}

const { runInAsyncScope } = AsyncResource.prototype;

function adopt(t) {
  root = t;
  AsyncResource.prototype.runInAsyncScope = runInAsyncScope;
  const owns = (object, name) => Object.prototype.hasOwnProperty.call(object, name);
  let shared = Object.getPrototypeOf(t);
  while (!owns(shared, 'sub')) shared = Object.getPrototypeOf(shared);
  for (const name of Object.keys(hooks)) {
    wrap(shared, name);
    if (!owns(t, name)) continue;
    // An old release has bound its methods by now.
    t[name] = shared[name].bind(t);
  }
}

// tap has a build for `import` and one for `require`. This sees the root of either being made.
AsyncResource.prototype.runInAsyncScope = function (...args) {
  if (this.test?.constructor?.name === 'TAP') adopt(this.test);
  return runInAsyncScope.apply(this, args);
};

// Before 13 it has no such scope, and only one build.
const fromTest = createRequire(channel.task.path);
const manifest = fromTest.resolve.paths('tap').map((folder) => `${folder}/tap/package.json`).find(existsSync);
if (parseInt(require(manifest).version, 10) < 13) adopt(fromTest('tap'));

process.on('beforeExit', () => (isDrained = true));
process.on('exit', () => {
  if (idle || isDrained) finish(!isCutShort && (isDrained || root.ended));
  nested.silence();
});
