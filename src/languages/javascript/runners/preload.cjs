// Every process of a run loads this. Only the one whose program is the test file gets the adapter.
'use strict';
if (process.env.FORESIGHT_TASK && require('worker_threads').isMainThread) {
  const { task } = require('./channel.cjs');
  if (process.argv[1] === task.path) {
    // A test may start its own file again.
    delete process.env.FORESIGHT_TASK;
    process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(/"?--require"?[ =]"?[^"]*?\/preload\.cjs"?/, '');
    require(`./${task.runner}.cjs`);
  }
}
