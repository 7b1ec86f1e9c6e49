// Prints a user's top ten with the stock Redis client.
//   npm install && node recommend.mjs redis://HOST:PORT USER [NAMESPACE]
import { createClient } from "redis";

const [url, user, namespace = "recsys"] = process.argv.slice(2);
const redis = await createClient({ url, socket: { reconnectStrategy: false } }).connect();

// Filters and paging are further pairs, such as "category", "Comedy", "offset", "10".
const reply = await redis.fCallRo(`${namespace}_recommend`, { arguments: [user, "10"] });
for (const { item, score } of JSON.parse(reply).items) {
  console.log(`${item}\t${score}`);
}
await redis.close();
