// Text for numbers, distances, times and positions.

const MISSING = "–";

export const formatNumber = (number) => number.toLocaleString("en");

export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${formatNumber(count)} ${count === 1 ? singular : plural}`;

export const formatPercent = (fraction) => (fraction == null ? MISSING : `${Math.round(fraction * 100)}\u00a0%`);

/** Format an estimated `probability`, which is never rounded up to 100 %. */
export const formatProbability = (probability) => formatPercent(probability && Math.min(probability, 0.99));

export function formatDistance(km) {
  if (km == null) return MISSING;
  if (km < 0.995) return `${Math.round(km * 100) * 10}\u00a0m`;
  return `${km.toLocaleString("en", { maximumFractionDigits: km < 10 ? 1 : 0 })}\u00a0km`;
}

/** Format the ISO 8601 `time` in the browser's locale and time zone. */
export const formatTime = (time) =>
  new Date(time).toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });

export const formatPosition = (position) => position.map((degrees) => degrees.toFixed(5)).join(", ");
