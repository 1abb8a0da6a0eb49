// Jest's `testRunner`: hands over to jest-circus or, up to Jest 26, jest-jasmine2, and listens in.
'use strict';
const { createRequire } = require('module');
const channel = require('./channel.cjs');

// What Jest's own configuration would load, wherever the package manager has put it.
function defaultRunner() {
  const through = (from, name) => createRequire(from.resolve(`${name}/package.json`));
  const jest = createRequire(require('fs').realpathSync(process.argv[1]));
  const configuration = through(through(jest, 'jest-cli'), 'jest-config');
  const isOld = parseInt(configuration('./package.json').version, 10) < 27;
  const runner = configuration(isOld ? 'jest-jasmine2' : 'jest-circus/runner');
  return { isOld, run: runner.default || runner };
}

function followCircus(environment) {
  const tests = new Map();
  const titles = (block) => (block.parent ? [...titles(block.parent), block.name] : []);
  const own = environment.handleTestEvent?.bind(environment);
  environment.handleTestEvent = (event, state) => {
    const { name, test } = event;
    if (name === 'setup') state.testTimeout = Math.max(state.testTimeout, channel.task.patience);
    if (name === 'test_start') {
      if (!tests.has(test)) tests.set(test, channel.identify(titles(test)));
      if (channel.isSettled(tests.get(test))) test.mode = 'skip';
      else channel.started(tests.get(test));
    } else if (name === 'test_skip' || name === 'test_todo') {
      channel.finished(tests.get(test), 'skipped');
    } else if (name === 'test_done') {
      const [error] = [test.errors[0]].flat();
      const passed = test.failing ? 'xfailed' : 'passed';
      channel.finished(tests.get(test), test.errors.length ? 'failed' : passed, error);
    }
    return own?.(event, state);
  };
}

function followJasmine(jasmine) {
  const [suites, tests] = [[], new Map()];
  // A spec's name has lost the marks between its titles, so one that is not wanted is reported as skipped.
  const flat = (id) => id.replace(/[>\s]+/g, ' ').trim();
  const [settled, only] = [channel.task.finished, channel.task.selection.only].map((ids) => ids && new Set(ids.map(flat)));
  const isDue = (id) => !settled.has(flat(`${id} 1`)) && (!only || only.has(flat(id)));
  jasmine.DEFAULT_TIMEOUT_INTERVAL = Math.max(jasmine.DEFAULT_TIMEOUT_INTERVAL, channel.task.patience);
  const env = jasmine.getEnv();
  const filter = env.specFilter;
  env.specFilter = (spec) => filter(spec) && isDue(`${channel.task.file}::${spec.getFullName()}`);
  env.addReporter({
    suiteStarted: (suite) => suites.push(suite.description),
    suiteDone: () => suites.pop(),
    specStarted(spec) {
      tests.set(spec.id, channel.identify([...suites, spec.description]));
      channel.started(tests.get(spec.id));
    },
    specDone({ id, status, failedExpectations: [failure] }) {
      const outcome = status === 'passed' || status === 'failed' ? status : 'skipped';
      channel.finished(tests.get(id), outcome, failure);
    },
  });
}

module.exports = async (globalConfig, config, environment, runtime, file, ...rest) => {
  const { isOld, run } = defaultRunner();
  channel.began();
  if (isOld) {
    const load = runtime.requireModule;
    runtime.requireModule = (...args) => {
      if (args[0] === file && args.length === 1) followJasmine(environment.global.jasmine);
      return load.apply(runtime, args);
    };
  } else {
    followCircus(environment);
  }
  try {
    const result = await run(globalConfig, config, environment, runtime, file, ...rest);
    if (result.testExecError && !result.testResults.length) channel.uncollected(result.testExecError);
    return result;
  } catch (error) {
    channel.uncollected(error);
    throw error;
  } finally {
    channel.done();
  }
};
