// Tests that declare subtests while they run, as those of tap and tape do. A test fails with its subtests.
'use strict';
const { inspect } = require('util');
const channel = require('./channel.cjs');

// Those that have no outcome yet.
const open = new Set();
let isSilent = false;

class Test {
  // The one without a parent stands for the file.
  constructor(parent, title) {
    Object.assign(this, { parent, titles: [], place: '', counts: new Map() });
    if (!parent) return;
    parent.counts.set(title, (parent.counts.get(title) || 0) + 1);
    this.titles = [...parent.titles, title];
    this.place = `${parent.place}.${parent.counts.get(title)}`;
    this.identity = channel.identify(this.titles, this.place);
    this.isSettled = channel.isSettled(this.identity);
    if (!this.isSettled) open.add(this);
    // The last start of the runner got this far, and never came to the parent's end.
    else if (parent.parent) parent.fail('a subtest stopped the runner');
  }

  begin() {
    if (this.isRunning || isSilent || !open.has(this)) return;
    this.isRunning = true;
    channel.started(this.identity);
  }

  fail(message) {
    if (this.failure !== undefined) return;
    this.failure = message;
    if (!this.parent || this.isSettled || isSilent) return;
    // A test can fail after it has passed, and the worse outcome must count.
    if (!open.has(this)) channel.finished({ ...this.identity, key: `${this.identity.key} again` }, 'failed', message);
    if (this.parent.parent) this.parent.fail(message);
    else this.parent.hasFailedTests = true;
  }

  end(outcome) {
    if (isSilent || !open.delete(this)) return;
    channel.finished(this.identity, this.failure === undefined ? outcome : 'failed', this.failure);
  }
}

module.exports = {
  Test,
  open,
  isInTest: () => [...open].some((test) => test.isRunning),
  // The process is on its way out. What the framework makes of that is no outcome.
  silence: () => (isSilent = true),
  isSilent: () => isSilent,
  // Under a heading, so that the values count when two failures are compared.
  compared: (name, found, wanted) => `${name}:\nfound ${inspect(found)}\nwanted ${inspect(wanted)}`,
  // For when servers and timers that tests left behind keep the process alive.
  quit: process.kill.bind(process, process.pid, 'SIGKILL'),
};
