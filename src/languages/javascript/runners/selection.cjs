// Decides on each test as its turn comes, by the rule of `model/selection.rs`.
'use strict';
const { createHash } = require('crypto');

// Tests may have it replaced.
const { uptime } = process;

// `spent` is how many seconds the tests of earlier files took.
module.exports = function filter({ file, spent, selection: { only, survey } }) {
  const [listed, entered] = [only && new Set(only), new Set()];
  let started;
  const isDrawn = (id) => {
    started = started || uptime();
    const share = 0.5 ** (4 * ((spent + uptime() - started) / survey.seconds - 1));
    const draw = createHash('sha256').update(id).digest().readUInt32BE(0) / 2 ** 32;
    return draw < share || survey.touched.some((name) => id.includes(name));
  };
  return (name) => {
    const [id, titles] = [`${file}::${name}`, name.split(' > ')];
    // A test fails with its subtests, so it has them all.
    const isSubtest = titles.some((_, depth) => depth && entered.has(titles.slice(0, depth).join(' > ')));
    const isWanted = isSubtest || (survey ? isDrawn(id) : !listed || listed.has(id));
    if (isWanted) entered.add(name);
    return isWanted;
  };
};
