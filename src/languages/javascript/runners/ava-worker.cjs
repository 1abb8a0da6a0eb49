// Runs in AVA's worker before AVA does, since its reports to the main process stop when a test hangs.
'use strict';
const { existsSync } = require('fs');
const Module = require('module');
const { fileURLToPath, pathToFileURL } = require('url');
const channel = require('./channel.cjs');

// Tests may have it replaced.
const { setImmediate } = globalThis;
const given = process.env.FORESIGHT_WORKER;
const entry = given.startsWith('file:') ? fileURLToPath(given) : given;
let [hasTests, isBroken] = [false, false];

function describe(error) {
  const details = (error.formattedDetails || error.values || []).map((d) => `${d.label}\n${d.formatted}`);
  // As a heading, so that the details count when two failures are compared.
  const message = error.message && details.length ? `${error.message}:` : error.message;
  return [message, error.formatted, error.formattedError, ...details].filter(Boolean).join('\n');
}

// Tests run one at a time, so whatever fails belongs to the one that is running.
function follow(runner) {
  const { emit, runTest } = runner;
  const waiting = new Map();
  let result = [];
  runner.failFast = false;
  runner.emit = (event, change) => {
    const { type, title, err, skip, todo, knownFailing } = change || {};
    if (type === 'selected-test') {
      const test = channel.identify([title]);
      if (skip || todo) channel.finished(test, 'skipped');
      else waiting.set(title, test);
    } else if (type === 'test-passed') {
      result = [knownFailing ? 'xfailed' : 'passed'];
    } else if (type === 'test-failed' || (type === 'hook-failed' && result[0] !== 'failed')) {
      result = [type === 'test-failed' ? 'failed' : 'error', describe(err)];
    } else if (event === 'finish') {
      // A `before` hook failed.
      waiting.forEach((test) => channel.finished(test, 'error', result[1]));
      channel.done();
    }
    return emit.call(runner, event, change);
  };
  runner.runTest = async (task, ...rest) => {
    const test = waiting.get(task.title);
    waiting.delete(task.title);
    if (channel.isSettled(test)) return true;
    result = ['error'];
    channel.started(test);
    const isFine = await runTest.call(runner, task, ...rest);
    channel.finished(test, ...result);
    return isFine;
  };
}

function hook({ prototype }) {
  const { start } = prototype;
  prototype.start = function () {
    hasTests = true;
    follow(this);
    // A file that throws after its first test must not run a part of them.
    setImmediate(() => isBroken || start.call(this));
  };
}

// Before AVA 6, the worker lives on for a while after its file has thrown.
function overhear(ipc) {
  const { send } = ipc;
  ipc.send = (message) => {
    isBroken = isBroken || message.type === 'uncaught-exception';
    return send(message);
  };
}

// Up to AVA 3, the runner cannot be loaded before the worker has its options.
function startOld() {
  const load = Module._load;
  Module._load = function (request, parent, ...rest) {
    const loaded = load.call(this, request, parent, ...rest);
    if (request === '../runner' && parent.filename === entry) {
      Module._load = load;
      hook(loaded);
      overhear(parent.require('./ipc'));
    }
    return loaded;
  };
  require(entry);
}

async function startNew() {
  hook((await import(new URL('../runner.js', pathToFileURL(entry)))).default);
  const ipc = entry.replace(/base\.js$/, 'channel.cjs');
  if (existsSync(ipc)) overhear(require(ipc));
  await import(pathToFileURL(entry));
}

channel.began();
process.on('beforeExit', () => hasTests || channel.done());
process.argv[1] = entry;
if (entry.endsWith('subprocess.js')) startOld();
else startNew();
