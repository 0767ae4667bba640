// Writes through Sentinels until its input ends, and then prints what was acknowledged.
//
// Usage: node writer.js ioredis|node-redis HOST:PORT...
const [library, ...addresses] = process.argv.slice(2);
const sentinels = addresses.map((it) => ({ host: it.split(":")[0], port: Number(it.split(":")[1]) }));
const list = `${library}:list`;
const PUSH = "return redis.call('RPUSH', KEYS[1], ARGV[1])";

async function withIoredis() {
  const client = new (require("ioredis"))({ sentinels, name: "mymaster" });
  client.on("error", () => {});
  await client.ping();
  return [
    (token) => client.set(token, "1"),
    (token) => client.rpush(list, token),
    (token) => client.eval(PUSH, 1, list, token),
    (token) => client.multi().incr(`${library}:count`).rpush(list, token).exec(),
    (token) => client.set(token, "1", "EX", 3600),
  ];
}

async function withNodeRedis() {
  const client = require("redis").createSentinel({ name: "mymaster", sentinelRootNodes: sentinels });
  client.on("error", () => {});
  await client.connect();
  return [
    (token) => client.set(token, "1"),
    (token) => client.rPush(list, token),
    (token) => client.eval(PUSH, { keys: [list], arguments: [token] }),
    (token) => client.multi().incr(`${library}:count`).rPush(list, token).exec(),
    (token) => client.setEx(token, 3600, "1"),
  ];
}

async function main() {
  const writes = await (library === "ioredis" ? withIoredis() : withNodeRedis());
  const [acknowledged, pending] = [[], []];
  const timer = setInterval(() => {
    const token = `${library}:${pending.length}`;
    const write = writes[pending.length % writes.length](token);
    pending.push(write.then(() => acknowledged.push(token), () => {}));
  }, 5);
  console.log("ready");
  await new Promise((resolve) => process.stdin.on("end", resolve).resume());
  clearInterval(timer);
  await Promise.race([Promise.all(pending), new Promise((resolve) => setTimeout(resolve, 10000))]);
  process.stdout.write(JSON.stringify(acknowledged), () => process.exit(0));
}

main();
