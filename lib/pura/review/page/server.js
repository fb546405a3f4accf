// Requests to the server, one at a time. An edit waits here until the server has confirmed it.

const RETRY_AFTER = 1000;  // milliseconds

export class Unreachable extends Error {}

export async function ask(path, options) {
  const answer = await fetch(path, options).catch(() => null);
  if (!answer || answer.status === 404) {
    throw new Unreachable("The server has stopped. Start pura review again; if it prints another address, open that one.");
  }
  if (!answer.ok) {
    const refusal = await answer.json().catch(() => ({}));
    throw Error(refusal.error ?? `The server answered ${answer.status}.`);
  }
  return answer;
}

// Sends the operations until the server answers. `onWaiting` hears of each failure.
export async function sendEdit(operations, onWaiting) {
  const body = JSON.stringify({key: crypto.randomUUID(), operations});
  for (;;) {
    try {
      return await (await ask("edits", {method: "POST", body})).json();
    } catch (failure) {
      if (!(failure instanceof Unreachable)) throw failure;
      onWaiting(failure);
      await pause(RETRY_AFTER);
    }
  }
}

export function pause(milliseconds) {
  return new Promise(resume => setTimeout(resume, milliseconds));
}
