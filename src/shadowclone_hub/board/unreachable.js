// How a host says that a call got no result.

const SILENCES = {
  locked: "The hub is locked. To open it, run `shadowclone-hub unlock` on its machine.",
  signed_out: "You are signed out of the hub. Sign in again.",
  turned_away: "The hub turned this request away. Wait a minute, and try again.",
  no_answer:
    "The hub did not answer. If this lasts, check that its machine is awake, and run " +
    "`shadowclone-hub doctor` there.",
};

class Unreachable extends Error {
  /** @param {Silence} why @param {string} [message] if the host knows better words */
  constructor(why, message) {
    super(message ?? SILENCES[why]);
    this.why = why;
  }
}
