// Starts Jasmine's command line, narrowed to one file. Arguments: its program, and those for it.
'use strict';
const { createRequire } = require('module');
const fs = require('fs');
const channel = require('./channel.cjs');

const { task } = channel;
process.argv.splice(1, 1);
const program = fs.realpathSync(process.argv[1]);
const Jasmine = createRequire(program)('../lib/jasmine.js');

function giveUp(error) {
  console.error(error);
  channel.uncollected(error);
  channel.done();
  process.exit(1);
}

function follow(env) {
  const [tests, isEmpty] = [new Map(), new Map()];
  const visit = (node, titles) => {
    if (node.children) {
      isEmpty.set(node.id, !node.children.length);
      return node.children.forEach((inner) => visit(inner, [...titles, inner.description]));
    }
    tests.set(node.id, channel.identify(titles));
    if (!env.configure && channel.isSettled(tests.get(node.id))) node.pend();
  };
  visit(env.topSuite(), []);
  if (env.configure) {
    const { specFilter: own, ...settings } = env.configuration();
    env.configure({
      random: false,
      ['stopOnSpecFailure' in settings ? 'stopOnSpecFailure' : 'failFast']: false,
      specFilter: (spec) => own(spec) && !channel.isSettled(tests.get(spec.id)),
    });
  } else {
    env.randomizeTests?.(false);
    env.stopOnSpecFailure?.(false);
  }
  env.addReporter({
    specStarted: ({ id }) => void channel.started(tests.get(id)),
    specDone({ id, status, failedExpectations: [failure] }) {
      const outcome = status === 'passed' || status === 'failed' ? status : 'skipped';
      channel.finished(tests.get(id), outcome, failure);
    },
    // Its `describe` threw.
    suiteDone({ id, failedExpectations: [failure] = [] }) {
      if (failure && isEmpty.get(id)) channel.uncollected(failure);
    },
    jasmineDone: () => void channel.done(),
  });
}

// By now the helpers have run, which may set limits and clear reporters.
const load = Jasmine.prototype.loadSpecs;
Jasmine.prototype.loadSpecs = function () {
  Jasmine.prototype.loadSpecs = load;
  channel.began();
  this.specFiles = [task.path];
  this.jasmine.DEFAULT_TIMEOUT_INTERVAL = Math.max(this.jasmine.DEFAULT_TIMEOUT_INTERVAL, task.patience);
  try {
    const loading = load.call(this);
    return loading ? loading.then(() => follow(this.env)).catch(giveUp) : follow(this.env);
  } catch (error) {
    return giveUp(error);
  }
};

require(program);
