// Runs one file through Vitest's own interface. Arguments: its folder, and a configuration file.
'use strict';
const fs = require('fs');
const path = require('path');
const { pathToFileURL } = require('url');
const channel = require('./channel.cjs');

const { task } = channel;

function identify(test) {
  const titles = (node) => (node && !node.filepath && node.name ? [...titles(node.suite), node.name] : []);
  return channel.identify([...titles(test.suite), test.name], test.id);
}

// In the worker, since its reports to the main process stop when a test hangs.
function followTests({ beforeAll, beforeEach, afterEach }) {
  const testOf = (context) => identify(context.task || context.meta);
  const leaves = (node) => (node.tasks ? node.tasks.flatMap(leaves) : [node]);
  let tests = [];
  // A hook can stop its own test only by an error, so those up to the next that is due are marked ahead.
  const skipAfter = (test) => {
    for (const next of tests.slice(tests.indexOf(test) + 1).filter(({ mode }) => mode === 'run')) {
      if (!channel.isSettled(identify(next))) return;
      next.mode = 'skip';
    }
  };
  beforeAll(function () {
    tests = [...arguments].filter((given) => given?.tasks).slice(0, 1).flatMap(leaves);
    skipAfter(undefined);
  });
  beforeEach((...args) => {
    const isSettled = channel.isSettled(testOf(args[0]));
    skipAfter(args[0].task || args[0].meta);
    if (isSettled) throw new Error('this test has its outcome already');
    channel.started(testOf(args[0]));
  });
  afterEach((...args) => void channel.returned(testOf(args[0])));
}

// Gives whether every test below `node` came to an end.
function report(node, settled, inherited) {
  const { state, errors, error = errors?.[0] } = node.result || {};
  if (node.tasks) return node.tasks.map((inner) => report(inner, settled, inherited || error)).every(Boolean);
  const test = identify(node);
  if (settled.has(test.key)) return true;
  if (state === 'pass') channel.finished(test, node.fails ? 'xfailed' : 'passed');
  else if (state === 'fail') channel.finished(test, 'failed', error);
  else if (node.mode === 'skip' && !inherited) channel.finished(test, 'skipped');
  else if (inherited) channel.finished(test, 'error', inherited);
  else if (node.mode === 'todo' || state === 'skip') channel.finished(test, 'skipped');
  else return false;
  return true;
}

async function main(installed, config) {
  Object.assign(process.env, { TEST: 'true', VITEST: 'true', NODE_ENV: process.env.NODE_ENV || 'test' });
  const entry = ['node.js', 'node.mjs'].map((name) => path.join(installed, 'dist', name)).find(fs.existsSync);
  if (!entry) throw new Error('Vitest is not installed');
  const { createVitest } = await import(pathToFileURL(entry));
  // In the tree, where `vitest` can be imported.
  const setUp = path.resolve('.foresight-setup.mjs');
  fs.writeFileSync(
    setUp,
    `import * as hooks from 'vitest';\nimport { createRequire } from 'module';\n` +
      `createRequire(${JSON.stringify(__filename)})(${JSON.stringify(__filename)})(hooks);\n`,
  );
  const vitest = await createVitest('test', {
    ...(config && { config }),
    ...{ run: true, watch: false, allowOnly: true, reporters: ['dot'], coverage: { enabled: false } },
  });
  for (const { config } of vitest.projects || [vitest]) {
    config.setupFiles.unshift(setUp);
    if (config.testTimeout) config.testTimeout = Math.max(config.testTimeout, task.patience);
    if (config.hookTimeout) config.hookTimeout = Math.max(config.hookTimeout, task.patience);
    config.bail = 0;
    if (config.typecheck) config.typecheck.enabled = false;
  }
  await vitest.start([task.path]);
  const files = vitest.state.getFiles().filter((file) => file.filepath === task.path);
  const crashed = vitest.state.getUnhandledErrors().length > 0;
  if (files.length || crashed) channel.began();
  const ended = files.map((file) => {
    const { errors, error = errors?.[0] } = file.result || {};
    if (!file.tasks.length && error) channel.uncollected(error);
    return file.tasks.length ? report(file, channel.settledKeys()) : Boolean(error);
  });
  if (ended.length && ended.every(Boolean)) channel.done();
}

module.exports = followTests;
if (require.main === module) {
  main(...process.argv.slice(2))
    .catch(console.error)
    .then(() => process.exit(1));
}
