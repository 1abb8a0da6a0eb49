// Runs each test file in a process of its own, and passes on what its adapter writes to the channel
// as events on standard output. The job comes on standard input. Works from Node.js 14 on.
'use strict';
const { spawn } = require('child_process');
const fs = require('fs');
const os = require('os');
const path = require('path');
const project = require('./project.cjs');

const POLL_MILLISECONDS = 50;
const job = JSON.parse(fs.readFileSync(0, 'utf8'));

function send(event, fields) {
  process.stdout.write(`\n${job.token}${JSON.stringify({ event, ...fields })}\n`);
}

// Tests can see `NO_COLOR`, so colours are removed afterwards instead.
const uncoloured = (text) => text.replace(/\x1b\[[\d;]*m/g, '');
const log = (chunk) => process.stderr.write(uncoloured(chunk.toString('latin1')), 'latin1');

function tidy(message) {
  const plain = uncoloured(message).replace(/\n\s+at .*/g, '');
  // Through a buffer, so that half of a surrogate pair cannot spoil the JSON.
  return Buffer.from(plain.trim().slice(0, 2000)).toString();
}

// Turns one file's notes into events. Tests may overlap, but the harness knows of one at a time.
class Relay {
  constructor(file) {
    Object.assign(this, { file, running: [], began: false, done: false });
  }

  take({ note, key, name, outcome, message = '' }) {
    if (note === 'began' || note === 'done') {
      this[note] = true;
    } else if (note === 'uncollected') {
      send('uncollected', { path: this.file, message: tidy(message) });
    } else if (note === 'left_out') {
      this.began = true;
      send('left_out', { key, test_id: `${this.file}::${name}`, file: this.file });
    } else {
      this.began = true;
      this.testedSince = this.testedSince || process.uptime();
      send('found', { key, test_id: `${this.file}::${name}`, file: this.file });
      send('started', { key });
      this.running = this.running.filter((other) => other !== key);
      if (note === 'started') {
        this.running.push(key);
        return;
      }
      send('finished', { key, outcome, message: tidy(message) });
      if (this.running.length) send('started', { key: this.running[this.running.length - 1] });
    }
  }
}

// Gives a function that reads the lines added to a file since it was last called.
function follow(file) {
  const descriptor = fs.openSync(file, 'a+');
  let offset = 0;
  return () => {
    const fresh = Buffer.alloc(Math.max(0, fs.fstatSync(descriptor).size - offset));
    fs.readSync(descriptor, fresh, 0, fresh.length, offset);
    const whole = fresh.lastIndexOf('\n') + 1;
    offset += whole;
    return fresh.toString('utf8', 0, whole).split('\n').filter(Boolean);
  };
}

// Gives 0 if the file came to its end, and otherwise the status to exit with.
async function run(relay, spent) {
  const task = { ...job, token: undefined, file: relay.file, path: path.resolve(relay.file), spent };
  let first;
  for (const command of project.commands(task)) {
    const { status, complaint } = await attempt(task, command, relay);
    if (status !== undefined) return status;
    first = first || complaint;
  }
  relay.take({ note: 'uncollected', message: first || 'the runner did not load this file' });
  return 0;
}

// Gives no status if the configuration is broken, or does not take this file for a test.
async function attempt(task, { cwd, args, variables, preload }, relay) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'run-'));
  task.channel = path.join(folder, 'channel');
  fs.writeFileSync(path.join(folder, 'task'), JSON.stringify(task));
  const env = { CI: 'true', ...variables, ...process.env };
  env.FORESIGHT_TASK = path.join(folder, 'task');
  if (preload) env.NODE_OPTIONS = `--require ${JSON.stringify(preload)} ${env.NODE_OPTIONS || ''}`;

  const lines = follow(task.channel);
  const drain = () => lines().forEach((line) => relay.take(JSON.parse(line)));
  const child = spawn(process.execPath, args, { cwd, env, stdio: ['ignore', 'pipe', 'pipe'] });
  let complaint = '';
  child.stdout.on('data', log);
  child.stderr.on('data', (chunk) => {
    complaint = (complaint + chunk).slice(0, 2000);
    log(chunk);
  });
  const timer = setInterval(() => {
    drain();
    // Servers and timers that tests left behind would keep it alive.
    if (relay.done) setTimeout(() => child.kill('SIGKILL'), 1000).unref();
  }, POLL_MILLISECONDS);
  const [code, signal] = await new Promise((resolve) => child.on('exit', (...end) => resolve(end)));
  clearInterval(timer);
  drain();
  if (relay.done) return { status: 0 };
  if (relay.began || signal) return { status: signal ? 128 + os.constants.signals[signal] : code || 1 };
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  return { complaint };
}

async function main() {
  send('launched');
  let [status, spent] = [0, 0];
  for (const file of job.files) {
    const relay = new Relay(file);
    status = status || (await run(relay, spent));
    if (relay.testedSince) spent += process.uptime() - relay.testedSince;
  }
  if (!status) {
    send('collected', { tests: [] });
    send('ended');
  }
  process.stdout.write('', () => process.exit(status));
}

main();
