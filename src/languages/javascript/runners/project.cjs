// Works out how the project runs a test file: in which folder, and with which of its options.
'use strict';
const fs = require('fs');
const path = require('path');

// `options` are those that are taken from the project's script, each with its value. `scripts` are more
// names for that script, and `preloads` says that the adapter is loaded before the test file.
const RUNNERS = {
  ava: {
    call: /\bava(?![\w-])/,
    scripts: /^(test[:_-])?ava$/,
    configuration: /^ava\.config\./,
    options: ['--config', '--node-arguments'],
    args: (task, cwd, options) => [
      ...[adapter('ava'), program('ava', cwd), ...joined(options)],
      ...['--serial', '--verbose', '--timeout=24h', path.relative(cwd, task.path)],
    ],
  },
  jasmine: {
    call: /\bjasmine(?![\w-])/,
    scripts: /^(test[:_-])?jasmine$/,
    configuration: /^$/,
    options: ['--config', '--require', '--helper'],
    args: (task, cwd, options) => [
      ...compiler(task, cwd),
      ...[adapter('jasmine'), program('jasmine', cwd), ...joined(options)],
    ],
  },
  jest: {
    call: /\bjest\b/,
    configuration: /^jest\.config\./,
    options: ['--config', '-c', '--env'],
    args: (task, cwd, options) => [
      program('jest', cwd),
      ...options,
      ...['--ci', '--runInBand', '--coverage=false', '--watchman=false', '--runTestsByPath'],
      ...[`--testRunner=${adapter('jest')}`, task.path],
    ],
  },
  mocha: {
    call: /\b_?mocha\b/,
    configuration: /^\.mocharc/,
    options: ['--config', '--opts', '--require', '-r', '--ui', '-u', '--file'],
    args: (task, cwd, options) => [
      program('mocha', cwd),
      ...['--require', adapter('mocha'), ...options, task.path],
    ],
  },
  node: {
    call: /\bnode\b(?=.* --test\b)/,
    configuration: /^$/,
    options: ['--import', '--require', '-r', '--loader', '--conditions'],
    args: (task, cwd, options) => [...options, `--test-reporter=${adapter('node')}`, adapter('node')],
  },
  tap: {
    call: /\btap(?![\w-])/,
    scripts: /^(test[:_-])?tap$/,
    configuration: /^\.taprc$/,
    options: ['--rcfile', '--node-arg', '--test-env', '--before', '--after'],
    preloads: true,
    args(task, cwd, options) {
      const major = parseInt(manifest(installed('tap', cwd)).version, 10);
      const uncovered = major >= 18 ? [] : ['--no-coverage', ...(major >= 14 ? ['--no-check-coverage'] : [])];
      const flags = (script(RUNNERS.tap, cwd) || '').match(/--(no-)?(ts|esm|flow)(?!\S)/g) || [];
      return [
        ...[program('tap', cwd), ...joined(options), ...flags, ...uncovered],
        ...['--no-bail', '--reporter=tap', '--timeout=86400', path.relative(cwd, task.path)],
      ];
    },
    variables: { TAP_DISABLE_COVERAGE: '1' },
  },
  tape: {
    call: /\btape(?![\w-])/,
    scripts: /^(tests-only|(test[:_-])?tape)$/,
    configuration: /^$/,
    options: ['--require', '-r', '--import', '--loader'],
    preloads: true,
    args: (task, cwd, options) => [...compiler(task, cwd), ...options, task.path],
  },
  uvu: {
    call: /\buvu\b/,
    configuration: /^$/,
    options: ['--require', '-r', '--import', '--loader'],
    args: (task, cwd, options) => [...compiler(task, cwd), ...options, adapter('uvu')],
  },
  vitest: {
    call: /\bvitest\b/,
    configuration: /^vitest\.(config|workspace)\./,
    options: ['--config', '-c'],
    args: (task, cwd, options) => [adapter('vitest'), installed('vitest', cwd), ...options.slice(1, 2)],
  },
};

const adapter = (name) => path.join(__dirname, `${name}.cjs`);
const joined = (options) => options.flatMap((word, index) => (index % 2 ? [] : `${word}=${options[index + 1]}`));

// For a runner that compiles nothing, what stands in for Node.js in the project's script.
function compiler(task, cwd) {
  const hooks = { 'ts-node': 'ts-node/register', 'babel-node': '@babel/register', tsx: 'tsx/cjs' };
  const words = (script(RUNNERS[task.runner], cwd) || '').split(/\s+/);
  return Object.entries(hooks).flatMap(([name, hook]) => (words.includes(name) ? ['--require', hook] : []));
}

// `folder` and those above it, up to the tree's root.
function upwards(folder) {
  const isTop = folder === process.cwd() || folder === path.dirname(folder);
  return isTop ? [folder] : [folder, ...upwards(path.dirname(folder))];
}

function manifest(folder) {
  try {
    const text = fs.readFileSync(path.join(folder, 'package.json'), 'utf8');
    return JSON.parse(text.replace(/^\ufeff/, '')) || {};
  } catch {
    return {};
  }
}

function installed(name, cwd) {
  const places = upwards(cwd).map((folder) => path.join(folder, 'node_modules', name));
  return places.find((place) => fs.existsSync(place)) || places[0];
}

function program(name, cwd) {
  const { bin = name } = manifest(installed(name, cwd));
  return path.join(installed(name, cwd), bin[name] || bin);
}

// The command in `folder`'s scripts that runs the unit tests with this runner.
function script(runner, folder) {
  const scripts = manifest(folder).scripts || {};
  const usual = /^(tests?|(test[:_-])?(unit|node|specs?))$/;
  const names = Object.keys(scripts).filter((name) => usual.test(name) || runner.scripts?.test(name));
  const commands = names.sort().flatMap((name) => String(scripts[name]).split('&&'));
  return commands.find((command) => runner.call.test(command));
}

// The ways to run the file, likeliest first. A package's configuration may work only as one project
// of its workspace's.
function commands(task) {
  const runner = RUNNERS[task.runner];
  const folders = upwards(path.dirname(task.path));
  const isConfigured = (folder) => fs.readdirSync(folder).some((name) => runner.configuration.test(name));
  const configured = folders.filter(isConfigured);
  const places = configured.length ? configured : [folders.find((f) => script(runner, f)) || path.resolve(task.project)];
  return places.map((cwd) => command(task, runner, cwd));
}

function command(task, runner, cwd) {
  const words = (script(runner, cwd) || '').match(/(?:[^\s"']|"[^"]*"|'[^']*')+/g) || [];
  const [variables, options, forNode] = [{ ...runner.variables }, [], []];
  words.map((word) => word.replace(/["']/g, '')).forEach((word, index, all) => {
    const [name, ...rest] = word.split('=');
    if (/^[A-Z_]+=/.test(word)) variables[name] = rest.join('=');
    else if (/^--(experimental-(?!test-cov)|expose-)/.test(word)) forNode.push(word);
    else if (runner.options.includes(name)) options.push(name, rest.join('=') || all[index + 1]);
  });
  const preload = runner.preloads && adapter('preload');
  return { cwd, variables, preload, args: [...forNode, ...runner.args(task, cwd, options)] };
}

module.exports = { commands };
