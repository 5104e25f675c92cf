// Opens what the binary prints in a real browser. DESCHEDULER names the binary.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { MARKUP, largeCluster, node, policy, smallCluster } from "./clusters.js";

/** @typedef {import("playwright-core").Page} Page */

const PAGE_ROWS = 25;
const QUIET_BROWSER = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

const binary = process.env.DESCHEDULER ?? assert.fail("Set DESCHEDULER to the descheduler binary.");
const executablePath =
  process.env.CHROMIUM ??
  process.env.PATH?.split(delimiter).map((folder) => join(folder, "chromium")).find(existsSync) ??
  assert.fail("Put chromium on PATH, or set CHROMIUM.");
const browser = await chromium.launch({ executablePath, args: QUIET_BROWSER });
const scratch = mkdtempSync(join(tmpdir(), "descheduler-page-"));
after(async () => {
  await browser.close();
  rmSync(scratch, { recursive: true });
});

/** @param {string} name @param {string} text */
function save(name, text) {
  writeFileSync(join(scratch, name), text);
  return join(scratch, name);
}

/** @param {string} name @param {object[]} items */
function snapshotFlag(name, items) {
  return `--snapshot=${save(name, JSON.stringify({ apiVersion: "v1", kind: "List", items }))}`;
}

/** @param {string} name @param {object} settings */
function policyFlag(name, settings) {
  return `--policy-config-file=${save(name, JSON.stringify(policy(settings)))}`;
}

const small = snapshotFlag("small.json", smallCluster());
const large = snapshotFlag("large.json", largeCluster(1000));
const idle = snapshotFlag("idle.json", [node("only", undefined)]);
const careful = policyFlag("careful.json", {});
const reckless = policyFlag("reckless.json", { landingCheck: false });
const slow = policyFlag("slow.json", { maxNoOfPodsToEvictTotal: 1 });

/**
 * A test of one page, which also fails if the page logs an error, as for a CSP violation, or requests anything.
 * @param {string} title @param {string[]} args @param {(page: Page, runs: Run[]) => Promise<void>} check
 */
function pageTest(title, args, check) {
  test(title, async (context) => {
    const text = execFileSync(binary, [...args, "-o", "html"], { encoding: "utf8", maxBuffer: Infinity });
    const url = pathToFileURL(save("report.html", text)).href;
    const page = await browser.newPage();
    context.after(() => page.close());
    const seen = { requests: /** @type {string[]} */ ([]), errors: /** @type {string[]} */ ([]) };
    page.on("request", (request) => seen.requests.push(request.url()));
    page.on("pageerror", (error) => seen.errors.push(error.message));
    page.on("console", (message) => message.type() === "error" && seen.errors.push(message.text()));
    await page.goto(url);
    assert.deepEqual(seen.errors, []);
    await check(page, JSON.parse((await page.textContent("#data")) ?? "").runs);
    assert.deepEqual(seen, { requests: [url], errors: [] });
  });
}

const saving = policyFlag("saving.json", {
  nodeCosts: [{ hourly: 1 }],
  profiles: [
    {
      name: "save",
      plugins: { balance: { enabled: ["ConsolidateNodes"] } },
      pluginConfig: [{ name: "ConsolidateNodes" }],
    },
  ],
});

pageTest("freed and kept nodes are shown", ["simulate", "--demo", saving], async (page, [{ savings, keptNodes }]) => {
  assert.ok(keptNodes.length > 0);
  assert.deepEqual(await texts(page, "details b"), keptNodes.map((kept) => `${kept.node}: `));
  assert.equal((await texts(page, ".figures")).join().includes("a month"), savings.nodes > 0);
});

/** @param {Page} page @param {string} selector */
function texts(page, selector) {
  return page.locator(selector).allTextContents();
}

/** @param {Page} page @param {string} list @param {Subject[]} rows */
async function assertListed(page, list, rows) {
  assert.deepEqual(await texts(page, `${list} .pod`), rows.map((row) => `${row.namespace}/${row.pod}`));
}

/** @template {Subject} Row @param {Page} page @param {string} list @param {Row[]} all @param {Row[]} kept */
async function assertNarrowed(page, list, all, kept) {
  assert.ok(kept.length > 0 && kept.length < all.length, `the cluster has both kinds of row for ${list}`);
  await assertListed(page, list, kept);
}

/**
 * @template {Subject} Row
 * @param {Page} page @param {string} list @param {Row[]} rows @param {[string, keyof Row]} filter
 */
async function assertFilters(page, list, rows, [title, key]) {
  const select = page.locator(list).getByLabel(title);
  for (const value of new Set(rows.map((row) => row[key]))) {
    await select.selectOption(String(value));
    await assertNarrowed(page, list, rows, rows.filter((row) => row[key] === value));
  }
  await select.selectOption("");
  await assertListed(page, list, rows);
}

/** @param {Page} page @param {Run[]} runs */
async function assertMapped(page, runs) {
  const states = [runs[0].nodes.map((it) => it.before), ...runs.map((run) => run.nodes.map((it) => it.after))];
  assert.equal(await page.locator(".view").count(), states.length);
  for (const [view, uses] of states.entries()) {
    const cells = page.locator(".view").nth(view).locator(".node");
    const expected = uses.map(({ cpu, memory, closed }, at) => {
      return `${runs[0].nodes[at].name}, ${Math.round(Math.max(cpu, memory))}%${closed ? ", closed" : ""}`;
    });
    assert.deepEqual((await cells.evaluateAll((all) => all.map((it) => it.ariaLabel))).sort(), expected.sort());
  }
}

/** @param {Page} page @param {string} name */
function nodeCell(page, name) {
  return page.locator("#map").getByLabel(`${name},`).first();
}

for (const command of ["plan", "simulate"]) {
  pageTest(`${command}: markup stays text`, [command, small, careful], async (page) => {
    await page.locator(".node", { hasText: MARKUP }).first().click();
    for (const place of ["#tooltip", "#chosen-node"]) assert.ok((await page.innerText(place)).includes(MARKUP), place);
    await page.click("#chosen-node");
    for (const place of [".view h4", "#moves .pod", "#moves [data-title=Why]", "#held .pod"]) {
      assert.ok((await texts(page, place)).some((text) => text.includes(MARKUP)), place);
    }
    assert.equal(await page.locator("img").count(), 0);
    assert.equal(await page.locator("script").count(), 2);
    assert.match(await page.title(), /small\.json/);
  });

  pageTest(`${command}: the page has the verdict, nodes and pods`, [command, small, careful], async (page, [run]) => {
    assert.deepEqual(await texts(page, ".verdict"), [run.verdict]);
    assert.ok((await texts(page, ".value")).includes(`${run.before.duplicates} → ${run.after.duplicates}`));
    assert.equal(await page.isVisible("#cycles"), command === "simulate");
    assert.equal((await texts(page, "#moves th")).includes("Cycle"), command === "simulate");
    assert.equal(await page.locator(".node.closed").count(), 2 * run.nodes.filter((it) => it.before.closed).length);
    await assertMapped(page, [run]);
    await assertListed(page, "#moves", run.moves);
    await assertListed(page, "#held", run.held);
  });
}

pageTest("a warning is shown", ["plan", small, policyFlag("odd.json", { [MARKUP]: 1 })], async (page, [run]) => {
  assert.ok(run.warnings.length > 0);
  assert.deepEqual(await texts(page, ".warnings li"), run.warnings.map((warning) => `Warning: ${warning}`));
});

pageTest("a search needs all its words, in any case", ["plan", small, careful], async (page, [{ moves, held }]) => {
  await page.fill("#moves input", "SHOP/web crowded");
  await assertNarrowed(page, "#moves", moves, moves.filter((move) => move.pod.startsWith("web")));
  await page.fill("#held input", "giant");
  await assertNarrowed(page, "#held", held, held.filter((hold) => hold.pod === "giant"));
  await page.fill("#held input", "giant crowded");
  assert.deepEqual(await texts(page, "#held [role=status]"), ["No pod matches."]);
});

pageTest("each filter narrows the moves", ["simulate", small, reckless], async (page, [{ moves }]) => {
  await assertFilters(page, "#moves", moves, ["Strategy", "strategy"]);
  await assertFilters(page, "#moves", moves, ["Namespace", "namespace"]);
  await assertFilters(page, "#moves", moves, ["Outcome", "outcome"]);
});

pageTest("each filter narrows the held pods", ["plan", small, careful], async (page, [{ held }]) => {
  await assertFilters(page, "#held", held, ["Strategy", "strategy"]);
  await assertFilters(page, "#held", held, ["Namespace", "namespace"]);
  await assertFilters(page, "#held", held, ["Reason", "code"]);
});

pageTest("a click on a node narrows both lists", ["plan", small, careful], async (page, [{ moves, held }]) => {
  await nodeCell(page, "drained").click();
  await assertNarrowed(page, "#moves", moves, moves.filter((move) => move.node === "drained"));
  await assertNarrowed(page, "#held", held, held.filter((hold) => hold.node === "drained"));
  const destination = moves[0].to ?? assert.fail("the first pod is placed");
  await nodeCell(page, destination).click();
  await assertListed(page, "#moves", moves.filter((move) => move.to === destination));
  await assertListed(page, "#held", []);
  await nodeCell(page, destination).click();
  await assertListed(page, "#held", held);
  await assertListed(page, "#moves", moves);
});

pageTest("the keyboard works the map", ["plan", small, careful], async (page) => {
  await nodeCell(page, "crowded").focus();
  assert.match(await page.innerText("#tooltip"), /^crowded.*Before\s+31\.3%/s);
  await page.keyboard.press("ArrowRight");
  await page.keyboard.press("Enter");
  assert.match(await page.innerText("#chosen-node"), /spare/);
});

pageTest("two policies are compared", ["simulate", small, careful, reckless], async (page, runs) => {
  assert.deepEqual(await texts(page, ".verdict"), runs.map((run) => run.verdict));
  await assertMapped(page, runs);
  assert.notDeepEqual(runs[0].moves, runs[1].moves);
  for (const run of [runs[1], runs[0]]) {
    await page.getByRole("button", { name: run.policy }).click();
    await assertListed(page, "#moves", run.moves);
    await assertListed(page, "#held", run.held);
  }
});

pageTest("the charts have every cycle of each policy", ["simulate", small, careful, slow], async (page, runs) => {
  assert.ok(runs[1].cycles.length > runs[0].cycles.length);
  for (const [at, { before, cycles }] of runs.entries()) {
    /** @param {string} title */
    const marks = (title) => texts(page, `figure:has(figcaption:text-is("${title}")) .series-${at} .mark`);
    /** @param {keyof Cycle} key */
    const values = (key) => cycles.map((it) => `Cycle ${it.cycle}: ${it[key]}`);
    assert.deepEqual(await marks("Evictions"), values("evictions"));
    assert.deepEqual(await marks("Futile evictions"), values("futile"));
    assert.deepEqual(await marks("Duplicates"), [`Before: ${before.duplicates}`, ...values("duplicates")]);
  }
});

pageTest("a cluster where nothing moves has no charts", ["simulate", idle, careful], async (page) => {
  assert.equal(await page.isVisible("#cycles"), false);
  assert.deepEqual(await texts(page, "[role=status]"), ["There are none.", "There are none."]);
});

pageTest("a phone does not scroll sideways", ["simulate", small, careful, reckless], async (page) => {
  await page.setViewportSize({ width: 360, height: 740 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
});

pageTest("a large cluster is listed a page at a time", ["plan", large, careful], async (page, [run]) => {
  assert.ok(run.moves.length > 10 * PAGE_ROWS && run.held.length > 10 * PAGE_ROWS);
  await assertMapped(page, [run]);
  await assertListed(page, "#moves", run.moves.slice(0, PAGE_ROWS));
  await assertListed(page, "#held", run.held.slice(0, PAGE_ROWS));
  await page.locator("#moves").getByRole("button", { name: "Next" }).click();
  await assertListed(page, "#moves", run.moves.slice(PAGE_ROWS, 2 * PAGE_ROWS));
  await page.fill("#moves input", "pod-996-");
  await assertNarrowed(page, "#moves", run.moves, run.moves.filter((move) => move.node === "node-996"));
});
