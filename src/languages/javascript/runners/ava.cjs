// Starts AVA's command line, with our own entry to its worker. Arguments: its program, and those for it.
'use strict';
const childProcess = require('child_process');
const { syncBuiltinESMExports } = require('module');
const path = require('path');
const { pathToFileURL } = require('url');
const threads = require('worker_threads');
const channel = require('./channel.cjs');

const ENTRY = path.join(__dirname, 'ava-worker.cjs');
const isWorker = (file) => /\/lib\/worker\/(base|subprocess)\.js$/.test(String(file));
const through = (file, options) => ({ ...options, env: { ...options.env, FORESIGHT_WORKER: String(file) } });

// The worker catches what its file throws, and tells only this process.
function watch(worker) {
  let hasTests = false;
  return worker.on('message', ({ ava: { type, err } = {} }) => {
    hasTests = hasTests || type === 'selected-test';
    if (hasTests || (type !== 'uncaught-exception' && type !== 'missing-ava-import')) return;
    channel.uncollected(err ? err.message || err.formatted || err.formattedError : 'it does not import AVA');
    channel.done();
  });
}

const { fork } = childProcess;
childProcess.fork = (file, ...rest) =>
  isWorker(file) ? watch(fork(ENTRY, rest[0], through(file, rest[1]))) : fork(file, ...rest);
threads.Worker = new Proxy(threads.Worker, {
  construct: (Worker, [file, options]) =>
    isWorker(file) ? watch(new Worker(ENTRY, through(file, options))) : new Worker(file, options),
});
syncBuiltinESMExports();

process.argv.splice(1, 1);
import(pathToFileURL(process.argv[1])).catch((error) => {
  console.error(error);
  process.exit(1);
});
