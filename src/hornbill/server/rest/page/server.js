// Calling the server that sent this page, under whatever prefix it is mounted.
"use strict";

/** A reply whose status is not 200. The message is the server's own. */
class Refusal extends Error {
  constructor(status, text) {
    super(parseJson(text)?.error ?? text);
    Object.assign(this, { status, text });
  }
}

const server = {
  /** Kept here alone: never in storage, a URL or the lines to copy. */
  key: "",

  url(path) {
    return location.origin + location.pathname.replace(/\/?$/, "/") + path;
  },

  /** The text of the reply to a GET, or to a POST of `body`. */
  async call(path, body) {
    // A header is bytes, which fetch takes as one character each.
    const token = String.fromCharCode(...new TextEncoder().encode(this.key));
    const reply = await fetch(this.url(path), {
      method: body === undefined ? "GET" : "POST",
      headers: token ? { authorization: `Bearer ${token}` } : {},
      body,
      cache: "no-store",
      signal: body === undefined ? AbortSignal.timeout(20_000) : null,
    });
    const text = await reply.text();
    if (!reply.ok) throw new Refusal(reply.status, text);
    return text;
  },
};

/** How a route names a model. With no version, the server chooses. */
function modelPath({ name, version }) {
  return `models/${encodeURIComponent(name)}${version ? `/versions/${version}` : ""}`;
}

/** Undefined if `text` is not JSON. The server's bare NaN and Infinity become null. */
function parseJson(text) {
  const stringOrOddFloat = /("[^"\\]*(?:\\.[^"\\]*)*")|NaN|-?Infinity/g;
  try {
    return JSON.parse(text.replace(stringOrOddFloat, (_, string) => string ?? "null"));
  } catch {
    return undefined;
  }
}
