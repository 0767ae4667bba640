// Adds BullMQ jobs and works on them until its input ends. Then it prints the jobs that were accepted.
// With "jobs", it prints those that the queue has instead.
//
// Usage: node queue.js run|jobs HOST:PORT...
const { Queue, Worker } = require("bullmq");

const [mode, ...addresses] = process.argv.slice(2);
const sentinels = addresses.map((it) => ({ host: it.split(":")[0], port: Number(it.split(":")[1]) }));
const connection = { sentinels, name: "mymaster" };
const finish = (tokens) => process.stdout.write(JSON.stringify(tokens), () => process.exit(0));

async function main() {
  const queue = new Queue("mail", { connection }).on("error", () => {});
  if (mode === "jobs") {
    return finish((await queue.getJobs()).map((job) => job.data.token));
  }
  new Worker("mail", async () => {}, { connection, concurrency: 2 }).on("error", () => {});
  await queue.waitUntilReady();
  const [accepted, pending] = [[], []];
  const timer = setInterval(() => {
    const token = `job:${pending.length}`;
    pending.push(queue.add("send", { token }).then(() => accepted.push(token), () => {}));
  }, 10);
  console.log("ready");
  await new Promise((resolve) => process.stdin.on("end", resolve).resume());
  clearInterval(timer);
  await Promise.race([Promise.all(pending), new Promise((resolve) => setTimeout(resolve, 10000))]);
  finish(accepted);
}

main();
