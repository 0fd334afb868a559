// Runs before a host's page. It notes each call of a tool, and has faults that a test switches on.

const wire = { calls: [], loseAnswers: false, holdAnswers: null, holdReads: null };
window.wire = wire;

const realFetch = window.fetch;
window.fetch = async (url, options) => {
  const isCall = typeof options?.body === "string" && options.body.includes('"tools/call"');
  if (!isCall) {
    return realFetch(url, options);
  }
  const { name, arguments: args } = JSON.parse(options.body).params;
  const isWrite = name === "shadowclone_clone";
  const call = { ...args, data: undefined, began: performance.now() };
  wire.calls.push(call);
  try {
    const response = await realFetch(url, options);
    if (isWrite && wire.loseAnswers) {
      await response.text();
      throw new TypeError("The answer was lost.");
    }
    // Whole, or an answer whose head came before a hold would slip past it.
    await Promise.allSettled([response.clone().text()]);
    await (isWrite ? wire.holdAnswers : wire.holdReads);
    return response;
  } finally {
    call.ended = performance.now();
  }
};
