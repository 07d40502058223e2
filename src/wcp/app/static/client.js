// Talking to the server. Its replies hold the session's state and the row to label next.

import { warn } from "./dom.js";

const SERVER_GONE =
  "The server has gone. Your answers so far are saved: " +
  "run the command again, and open its new address.";
const FORBIDDEN = 403;
// The page polls more often while it has no row to show.
const POLL_MILLISECONDS = 1000;
const WAITING_POLL_MILLISECONDS = 200;

const listeners = [];
// These are the numbers by which this tab's changes are undone.
const batches = [];
let isSending = false;
let changeCount = 0;
// This says why the last change was refused, until another succeeds.
let refusal = "";

/** Call `listener` with every reply that brings the page up to date. */
export function subscribe(listener) {
  listeners.push(listener);
}

function publish(reply) {
  warn(refusal || reply.state.problem);
  for (const listener of listeners) {
    listener(reply);
  }
}

/** Fetch JSON, or throw an error whose message is for the user. */
export async function request(path, options) {
  const response = await fetch(path, options).catch(() => null);
  if (!response || response.status === FORBIDDEN) {
    throw new Error(SERVER_GONE);
  }
  const reply = await response.json();
  if (!response.ok) {
    throw new Error(reply.error);
  }
  return reply;
}

/** Send one change at a time, and show it only once the server has it on disk. */
export async function sendChange(path, body) {
  if (isSending) {
    return null;
  }
  isSending = true;
  changeCount += 1;
  try {
    const reply = await request(path, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
    });
    refusal = "";
    if (reply.batch) {
      batches.push(reply.batch);
    }
    publish(reply);
    return reply;
  } catch (error) {
    refusal = error.message;
    warn(refusal);
    return null;
  } finally {
    isSending = false;
  }
}

/** Undo this tab's latest change, or else the latest of all. */
export function undo() {
  return sendChange("undo", { batch: batches.pop() ?? null });
}

export async function keepPolling() {
  const changesBefore = changeCount;
  let delay = POLL_MILLISECONDS;
  try {
    const reply = await request("now");
    // A reply that crossed a change may be out of date.
    if (changeCount === changesBefore && !isSending) {
      publish(reply);
    }
    if (!reply.item) {
      delay = WAITING_POLL_MILLISECONDS;
    }
  } catch (error) {
    warn(error.message);
  }
  setTimeout(keepPolling, delay);
}
