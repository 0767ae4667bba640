// The jobs of restart.py for BullMQ. Each adds its number to the set `done`.
const { Queue, Worker } = require("bullmq");
const Redis = require("ioredis");

const connection = { host: "127.0.0.1", port: Number(process.env.PORT) };
const [mode, count] = process.argv.slice(2);

async function add() {
  const queue = new Queue("mail", { connection });
  for (let number = 0; number < Number(count); number++) {
    await queue.add("send", { number }, { delay: number % 2 ? 100 : 0, priority: number % 3, attempts: 2 });
  }
  await queue.close();
}

function work() {
  const client = new Redis(connection).on("error", () => {});
  const send = async (job) => {
    await new Promise((resolve) => setTimeout(resolve, 20));
    await client.sadd("done", job.data.number);
  };
  new Worker("mail", send, { connection }).on("error", () => {});
}

mode === "add" ? add() : work();
