// Runs an application through a failover. Needs `lastwrite` in PATH, and ioredis.
const assert = require("node:assert");
const { spawnSync } = require("node:child_process");
const { mkdtempSync } = require("node:fs");
const { tmpdir } = require("node:os");
const { test } = require("node:test");
const Redis = require("ioredis");

const folder = mkdtempSync(`${tmpdir()}/cluster-`);

function cluster(...words) {
  const done = spawnSync("lastwrite", ["cluster", "--dir", folder, ...words], { maxBuffer: Infinity });
  assert.ok(done.status === 0 || done.status === 1, String(done.error ?? done.stderr));
  return words.includes("--json") ? JSON.parse(done.stdout) : undefined;
}

test("orders go on after the master is killed, and none is lost", async (t) => {
  const status = cluster("up", "--port", "7500", "--json");
  const sentinels = status.sentinels.map((it) => it.address.split(":"));
  const client = new Redis({
    name: "mymaster",
    sentinels: sentinels.map(([host, port]) => ({ host, port: Number(port) })),
    maxRetriesPerRequest: null,
  }).on("error", () => {});
  t.after(() => {
    client.disconnect();
    cluster("down", "--delete");
  });

  await client.rpush("orders", "before");
  await client.wait(2, 0);
  cluster("kill", "a");
  await client.rpush("orders", "after");

  const audit = cluster("audit", "--json");
  assert.deepEqual([audit.passed, audit.writes.acknowledged], [true, 2]);
  assert.ok(audit.outage.longest_ms < 30000);
});
