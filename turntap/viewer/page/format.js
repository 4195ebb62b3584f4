// Formats numbers, times, ids and blame for people to read.

export const formatNumber = (value) => value.toLocaleString("en-US");
export const counted = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
export const shortId = (id) => id.slice(0, 10);
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const blameText = (blame) => (blame === "unknown" ? "blame unknown" : `the ${blame}’s fault`);
export const evidenceText = ({ evidence, guess }) => (guess ? `${evidence} (A guess.)` : evidence);

export function formatDuration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${(seconds / 60).toFixed(1)} min`;
}

/** Formats a Unix time, with the day unless that is today. */
export function formatTime(seconds) {
  const date = new Date(seconds * 1000);
  const time = date.toLocaleTimeString("en-GB");
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${time.slice(0, 5)}`;
}
