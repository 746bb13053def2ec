// Talking to the server.

import { make, redraw } from "./dom.js";
import { messageOf } from "./text.js";

const NO_ANSWER = "abos review does not answer. If it has stopped, start it again and open the address that it prints";

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function send(path, options) {
  const response = await fetch(`api/${path}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(NO_ANSWER);
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? `the server failed, with the status ${response.status}`);
}

/**
 * @param {string} path
 * @param {object} [body] sent as JSON, unless it is a file
 */
export async function ask(path, body) {
  const options = body && { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) };
  return (await send(path, options)).json();
}

/**
 * A reply that holds a frame, with the picture ready to show.
 * @template {{picture: string}} T
 * @param {T} reply
 */
export async function decoded(reply) {
  const image = make("img", { src: reply.picture, alt: "The whole frame", draggable: false });
  await image.decode();
  return { ...reply, image };
}

/**
 * Replies, kept by what was asked. The page draws from the reply to the question that its address asks now, so a late
 * one can land nowhere but under its own question.
 *
 * The function that this returns never waits: it gives what is at hand, and asks if that is absent or of another
 * `version`. It does not ask while `atOnce` others are under way; each reply redraws the page, which then asks again.
 * @template T
 * @param {number} keep how many replies
 * @param {(question: string, earlier: T | undefined) => Promise<T>} load
 * @param {boolean} [outlastsFailure] whether a reply stays when its next version fails. A picture must not: it may have been erased
 */
export function replies(keep, load, outlastsFailure = false) {
  /** @type {Map<string, Reply<T> & {version?: unknown, attempt?: object}>} */
  const kept = new Map();
  let running = 0;

  /**
   * @param {string | number} asked
   * @param {string | number} version
   * @returns {Reply<T>}
   */
  return (asked, version, atOnce = Infinity) => {
    const question = String(asked);
    const reply = kept.get(question) ?? { loading: true, retry: () => {} };
    kept.delete(question); // a Map keeps the order of insertion, so the least recently used comes first
    kept.set(question, reply);
    if (kept.size > keep) kept.delete([...kept.keys()][0]);
    if (reply.version === version || running >= atOnce) return reply;

    const attempt = {};
    const retry = () => {
      reply.version = undefined;
      redraw();
    };
    /** @param {Partial<Reply<T>>} outcome */
    const settle = (outcome) => {
      running--;
      if (reply.attempt === attempt) Object.assign(reply, outcome, { loading: false });
      redraw();
    };
    running++;
    Object.assign(reply, { version, attempt, retry, loading: true, error: undefined });
    load(question, reply.value).then(
      (value) => settle({ value }),
      (error) => settle({ error: messageOf(error), value: outlastsFailure ? reply.value : undefined }),
    );
    return reply;
  };
}
